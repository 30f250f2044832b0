// Scatter reductions, gather, and message passing.
#pragma once

#include "core/op.h"

namespace fastops::scatter {

std::vector<OpDescription> ops();

}  // namespace fastops::scatter
