#include "scatter/cpu/kernels.h"

#include "scatter/cpu/softmax.h"

namespace fastops::scatter::FASTOPS_TARGET {
namespace {

bool reduce(const Reduction& p, Arena arena, const Threads& threads) {
  bool clean = false;
  visit_computed(p.dtype, [&]<class Value>(Value) { clean = reduce_as<Value>(p, arena, threads); });
  return clean;
}

template <class Problem>
bool softmax(const Problem& p, Arena arena, const Threads& threads) {
  return (p.dtype == DType::f64 ? softmax_as<double, Problem>
                                : softmax_as<float, Problem>)(p, arena, threads);
}

}  // namespace

const VectorKernels kKernels = {reduce, gather, softmax<Softmax>, softmax<SoftmaxGradient>};

}  // namespace fastops::scatter::FASTOPS_TARGET
