// The ops that make a graph from points.
#pragma once

#include "core/op.h"

namespace fastops::neighbours {

std::vector<OpDescription> ops();

}  // namespace fastops::neighbours
