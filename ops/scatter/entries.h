// What each device offers for each problem: the bytes of its scratch, and a way to run it.
#pragma once

#include "scatter/problems.h"

#define FASTOPS_ENTRIES(Problem)                                            \
  int64_t cpu_scratch(const Problem& p);                                    \
  int64_t cuda_scratch(const Problem& p);                                   \
  void run_on_cpu(const Problem& p, void* scratch, const Threads& threads); \
  void run_on_cuda(const Problem& p, void* scratch, Stream stream);

namespace fastops::scatter {

FASTOPS_ENTRIES(Reduction)
FASTOPS_ENTRIES(Softmax)
FASTOPS_ENTRIES(SoftmaxGradient)
FASTOPS_ENTRIES(Gather)
FASTOPS_ENTRIES(MakeSegments)
FASTOPS_ENTRIES(ExpandOffsets)

template <class Problem>
int64_t scratch_on(Device device, const Problem& p) {
  return device == Device::cpu ? cpu_scratch(p) : cuda_scratch(p);
}

}  // namespace fastops::scatter
