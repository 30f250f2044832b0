// This CPU target's entries.
#include "core/cpu/check.h"
#include "graph/cpu/edge_dot.h"
#include "graph/cpu/gather_scatter.h"
#include "graph/cpu/graph_attention.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::graph::FASTOPS_TARGET {
namespace {

template <class Value>
void differentiate_term(const GatherScatterGradient& p, const GatherScatterBuffers::Term& term,
                        const Threads& threads) {
  const TermGradient& sums = term.sums;
  const int64_t grain = part_size(1 << 14, 4) / (sums.edges_in_row * (sums.term_in(p).repeats + 1));
  parallel_ranges(threads, sums.rows * sums.columns, grain, [&](int64_t at, int64_t end) HWY_ATTR {
    for (; at < end; ++at) term.destination().set(at, Value(sums.sum<Value, double>(p, at, 0, 1)));
  });
  add_rows<Value>(term.shares, sums.gradient, threads);
}

Walk checked_and_grouped(const GatherScatter& p, const Walk& walk, const SendingBuffers& buffers,
                         const Threads& threads) {
  for (const auto& [index, rule] : p.checks) check(index, rule, threads);
  if (buffers.sort) run_on_cpu(buffers.sort->problem, buffers.sort->scratch, threads);
  return buffers.grouped(walk);
}

}  // namespace

void run(const EdgeDot& p, void*, const Threads& threads) {
  bool is_clean = false;
  visit_value(p.left.dtype, [&]<class Value>(Value)
                                HWY_ATTR { is_clean = p.dots && edge_dot<Value>(p, threads); });
  if (is_clean) return;
  for (const auto& [index, rule] : p.checks) check(index, rule, threads);
}

void run(const Attention& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const WalkBuffers buffers(arena, p, Device::cpu);
  visit_value(p.dtype, [&]<class Value>(Value) HWY_ATTR {
    walk_edges<Value>(p.by_target, CpuWalkPlan(p), buffers, threads,
                      [&](auto rows) HWY_ATTR { return Attend<Value>(p, rows); });
  });
}

void run(const AttentionGradient& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const AttentionBuffers buffers(arena, p, Device::cpu);
  const CpuWalkPlan plan(p);
  clear_padding(p.padded_rows(nullptr), threads);
  visit_value(p.dtype, [&]<class Value>(Value) HWY_ATTR {
    record_targets(p, static_cast<TargetRecord<Value>*>(buffers.records), threads);
    walk_edges<Value>(p.by_source, plan, buffers.walk, threads, [&](auto rows) HWY_ATTR {
      return DifferentiateSources<Value>(p, buffers, rows);
    });
    walk_edges<Value>(p.by_target, plan, buffers.walk, threads, [&](auto rows) HWY_ATTR {
      return DifferentiateQueries<Value>(p, buffers, rows);
    });
    add_rows<Value>(buffers.attention_terms, p.attention_grad, threads);
  });
}

void run(const GatherScatter& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const SendingBuffers buffers(arena, p, Device::cpu);
  const Walk walk = checked_and_grouped(p, p.by_target, buffers, threads);
  visit_value(p.dtype, [&]<class Value>(Value) HWY_ATTR {
    const auto send = [&](const auto& policy) HWY_ATTR {
      walk_edges<Value>(walk, CpuWalkPlan(p), *buffers.walk, threads,
                        [&](auto rows) HWY_ATTR { return Send(p, policy, rows); });
    };
    if (p.reducer.is_extreme()) return send(Extreme<Value>::of(p.reducer.reduce));
    visit_adding_policy<Value, double>(p.reducer, send);
  });
}

void run(const GatherScatterGradient& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const GatherScatterBuffers buffers(arena, p, Device::cpu);
  const Walk walk = checked_and_grouped(p, p.by_source, buffers.sending, threads);
  clear_padding(p.padded_rows(), threads);
  visit_value(p.dtype, [&]<class Value>(Value) HWY_ATTR {
    walk_edges<Value>(walk, CpuWalkPlan(p), *buffers.sending.walk, threads,
                      [&](auto rows) HWY_ATTR { return SendBack<Value>(p, rows); });
    for (const auto& term : buffers.terms) differentiate_term<Value>(p, term, threads);
  });
}

}  // namespace fastops::graph::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
