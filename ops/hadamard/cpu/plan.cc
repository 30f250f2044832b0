#include "hadamard/cpu/plan.h"

#include "core/cpu/parallel.h"
#include "core/strategy.h"

namespace fastops::hadamard {
namespace {

Tiling cpu_tiling() { return {int(part_size(kLargestTileBits, kSmallestTileBits)), Device::cpu}; }

}  // namespace

int64_t cpu_tasks(int64_t elements) { return max_of(elements / part_size(1 << 16, 1 << 10), 1); }

CpuBuffers::CpuBuffers(const Transform& p, void* scratch) {
  Arena arena(scratch);
  const int64_t elements = workers_for(cpu_tasks(p.elements)) * kWorkerElements;
  workers = arena.take<char>(elements * computed_size_of(p.x.dtype));
  between = take_between(p, cpu_tiling(), arena);
  bytes = arena.bytes();
}

CpuPlan plan_on_cpu(const Transform& p, const Between& between) {
  CpuPlan plan{passes_of(p, cpu_tiling(), between), {}, CpuProduct::none, cpu_tasks(p.elements)};
  plan.load = choose<CpuLoad>({
      {CpuLoad::direct, "hadamard.cpu.direct", plan.passes.front().contiguous()},
      {CpuLoad::gathered, "hadamard.cpu.gathered", true},
  });
  if (!p.has_base) return plan;
  const int n = p.order << p.bits;
  plan.product = choose<CpuProduct>({
      {CpuProduct::short_rows, "hadamard.cpu.short_rows",
       p.inner == 1 && n >= kShortestRow && n <= kLongestShortRow},
      {CpuProduct::tables, "hadamard.cpu.tables", true},
  });
  return plan;
}

}  // namespace fastops::hadamard
