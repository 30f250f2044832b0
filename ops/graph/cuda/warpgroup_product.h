#pragma once

#include "graph/segment_matmul.h"

namespace fastops::segment_products {

// For 16-bit floats whose rows are whole chunks, on compute capability 9.0. The build defines
// FASTOPS_WITH_WARPGROUPS if it compiles this.
void multiply_by_warpgroups(const SegmentMatmul& p, Stream stream);

}  // namespace fastops::segment_products
