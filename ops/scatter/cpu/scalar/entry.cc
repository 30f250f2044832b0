// Runs each problem on the best compilation of its kernel.
#include <algorithm>

#include "core/cpu/check.h"
#include "core/cpu/target.h"
#include "scatter/cpu/kernels.h"

namespace fastops::scatter {
namespace {

const VectorKernels& kernels() {
  constexpr const VectorKernels* kByTarget[] = {FASTOPS_EACH_TARGET(FASTOPS_ADDRESS_IN, kKernels)};
  return *kByTarget[cpu_target().number];
}

void check_all(const IndexChecks& checks, const Threads& threads) {
  for (const auto& [index, rule] : checks) check(index, rule, threads);
}

}  // namespace

void run_on_cpu(const Reduction& p, void* scratch, const Threads& threads) {
  if (p.output.values && kernels().reduce(p, Arena(scratch), threads)) return;
  if (!p.output.values && p.output.counts) std::fill_n(p.output.counts, p.layout().keys, 0);
  check_all(p.checks, threads);
}

void run_on_cpu(const Softmax& p, void* scratch, const Threads& threads) {
  if (!p.output || !kernels().softmax(p, Arena(scratch), threads)) check_all(p.checks, threads);
}

void run_on_cpu(const SoftmaxGradient& p, void* scratch, const Threads& threads) {
  if (!p.gradient || !kernels().softmax_gradient(p, Arena(scratch), threads))
    check_all(p.checks, threads);
}

void run_on_cpu(const Gather& p, void*, const Threads& threads) {
  if (!p.output || !kernels().gather(p, threads)) check_all(p.checks, threads);
}

}  // namespace fastops::scatter
