// This CPU target's kernels, for each computed type.
#include "scatter/cpu/edge_dot.h"
#include "scatter/cpu/reduce.h"
#include "scatter/cpu/softmax.h"
#include "scatter/cpu/targets.h"

namespace fastops::scatter::FASTOPS_TARGET {
namespace {

bool reduce(const Reduction& p, Arena& arena, const Threads& threads) {
  bool clean = false;
  visit_computed(p.dtype, [&]<class Value>(Value) { clean = reduce_as<Value>(p, arena, threads); });
  return clean;
}

bool softmax(const Softmax& p, Arena& arena, const Threads& threads) {
  bool clean = false;
  visit_among<float, double>(traits_of(p.dtype).computed_in, [&]<class Value>(Value) {
    clean = softmax_as<Value>(p, arena, threads);
  });
  return clean;
}

void edge_dot(const EdgeDot& p, const Threads& threads) {
  if (!p.dots) return;
  visit_among<float, double>(traits_of(p.dots.dtype).computed_in,
                             [&]<class Value>(Value) { edge_dot_as<Value>(p, threads); });
}

}  // namespace

const VectorKernels kKernels = {reduce, softmax, edge_dot};

}  // namespace fastops::scatter::FASTOPS_TARGET
