#include <algorithm>

#include "core/cpu/check.h"
#include "scatter/cpu/targets.h"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

const VectorKernels& kernels() {
  constexpr const VectorKernels* kByTarget[] = {FASTOPS_EACH_TARGET(FASTOPS_ADDRESS_IN, kKernels)};
  return *kByTarget[cpu_target().number];
}

void return_grouping(const Segmented& p, void* scratch, const Threads& threads) {
  if (!p.returned_grouping) return;
  Arena arena(scratch);
  CpuSort(p.layout(), threads.count).run(p.members, *p.returned_grouping, arena, threads);
}

}  // namespace

void run_on_cpu(const Reduction& p, void* scratch, const Threads& threads) {
  return_grouping(p, scratch, threads);
  Arena arena(scratch);
  if (p.output.values && kernels().reduce(p, arena, threads)) return;
  if (!p.output.values && p.output.counts) std::fill_n(p.output.counts, p.layout().keys, 0);
  for (const auto& [index, rule] : p.checks) check(index, rule, threads);
}

void run_on_cpu(const Softmax& p, void* scratch, const Threads& threads) {
  return_grouping(p, scratch, threads);
  Arena arena(scratch);
  if (p.output && kernels().softmax(p, arena, threads)) return;
  check(p.check.index, p.check.rule, threads);
}

void run_on_cpu(const EdgeDot& p, void*, const Threads& threads) { kernels().edge_dot(p, threads); }

}  // namespace fastops::scatter
