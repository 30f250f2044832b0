// The kernels that are compiled once for each CPU target.
#pragma once

#include "scatter/cpu/plan.h"

namespace fastops::scatter {

// `reduce` and `softmax` need an output that is not empty. They return true if they saw that every
// row has a segment, which spares the check a pass over the index.
struct VectorKernels {
  bool (*reduce)(const Reduction&, Arena&, const Threads&);
  bool (*softmax)(const Softmax&, Arena&, const Threads&);
  void (*edge_dot)(const EdgeDot&, const Threads&);
};

namespace sse2 {
extern const VectorKernels kKernels;
}
namespace avx2 {
extern const VectorKernels kKernels;
}
namespace avx512 {
extern const VectorKernels kKernels;
}

}  // namespace fastops::scatter
