#include "core/cpu/check.h"
#include "scatter/cpu/passes.h"
#include "scatter/ops.h"

namespace fastops::scatter::FASTOPS_TARGET {
namespace {

Problem checked(const Call& call, const Threads& threads) {
  const Problem p(call);
  p.check_indices([&](const Indices& indices, auto rule) { check(indices, rule, threads); });
  return p;
}

Problem run_reduction(const Call& call, const Threads& threads) {
  Problem p = checked(call, threads);
  Arena arena(call.scratch);
  CpuBuffers buffers(arena, call, p);
  // Each streaming thread reads the whole index, which pays only beside its share of long rows.
  if (threads.count > clamp(p.layout.width * size_of(p.dtype) / 16, 4, kMaxStreamers))
    buffers.states = nullptr;
  buffers.stand_ins.complete(p);
  if (p.wide() && !p.grouping) p.grouping = buffers.sort.run(p, threads);
  std::fill_n(p.counts, p.layout.keys, 0);
  if (buffers.states) reduce_streamed(p, buffers, threads);
  if (p.reduced) (p.wide() ? reduce_grouped : reduce_tables)(p, buffers, threads);
  return p;
}

}  // namespace

void reduce(const Call& call, const Threads& threads) { run_reduction(call, threads); }

void gather(const Call& call, const Threads& threads) { spread(checked(call, threads), threads); }

void softmax(const Call& call, const Threads& threads) {
  spread(run_reduction(call, threads), threads);
}

}  // namespace fastops::scatter::FASTOPS_TARGET
