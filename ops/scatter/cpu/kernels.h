// The kernels that are compiled once for each CPU target.
#pragma once

#include "core/cpu/target.h"
#include "scatter/cpu/plan.h"
#include "scatter/steps.h"

namespace fastops::scatter {

// Each needs an output that is not empty. Those that return true saw that every row has a segment,
// which spares the check a pass over the index.
struct VectorKernels {
  bool (*reduce)(const Reduction&, Arena, const Threads&);
  bool (*gather)(const Gather&, const Threads&);
  bool (*softmax)(const Softmax&, Arena, const Threads&);
  bool (*softmax_gradient)(const SoftmaxGradient&, Arena, const Threads&);
};

FASTOPS_EACH_TARGET(FASTOPS_DECLARE_IN, extern const VectorKernels kKernels)

}  // namespace fastops::scatter
