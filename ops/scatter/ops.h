// Scatter reductions, softmax, gather and Segments.
#pragma once

#include "core/op.h"

namespace fastops::scatter {

std::vector<OpDescription> ops();
std::vector<OpDescription> stored_ops();

}  // namespace fastops::scatter
