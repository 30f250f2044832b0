// The kernels that are compiled once for each CPU target.
#pragma once

#include "core/cpu/target.h"
#include "scatter/cpu/plan.h"

namespace fastops::scatter {

// `reduce` and `softmax` need an output that is not empty. They return true if they saw that every
// row has a segment, which spares the check a pass over the index.
struct VectorKernels {
  bool (*reduce)(const Reduction&, Arena&, const Threads&);
  bool (*softmax)(const Softmax&, Arena&, const Threads&);
  void (*edge_dot)(const EdgeDot&, const Threads&);
};

FASTOPS_EACH_TARGET(FASTOPS_DECLARE_IN, extern const VectorKernels kKernels)

}  // namespace fastops::scatter
