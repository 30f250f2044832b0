// The fast Hadamard transform, and rotated quantisation.
#pragma once

#include "core/op.h"

namespace fastops::hadamard {

std::vector<OpDescription> ops();

}  // namespace fastops::hadamard
