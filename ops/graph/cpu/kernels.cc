// This CPU target's entries.
#include "graph/cpu/attention.h"
#include "graph/cpu/messages.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::graph::FASTOPS_TARGET {
namespace {

template <class Value>
void differentiate_term(const EdgeMessagesGradient& p, const EdgeMessagesBuffers::Term& term,
                        const Threads& threads) {
  const TermGradient& sums = term.sums;
  const int64_t grain = part_size(1 << 14, 4) / (sums.edges_in_row * (sums.term_in(p).repeats + 1));
  parallel_ranges(threads, sums.rows * sums.columns, grain, [&](int64_t at, int64_t end) HWY_ATTR {
    for (; at < end; ++at) term.destination().set(at, Value(sums.sum<Value, double>(p, at, 0, 1)));
  });
  add_rows<Value>(term.shares, sums.gradient, threads);
}

}  // namespace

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

void run(const EdgeMessages& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const WalkBuffers buffers(arena, p, Device::cpu);
  visit_value(p.dtype, [&]<class Value>(Value) HWY_ATTR {
    const auto send = [&](const auto& policy) HWY_ATTR {
      walk_edges<Value>(p.by_target, CpuWalkPlan(p), buffers, threads,
                        [&](auto rows) HWY_ATTR { return Send(p, policy, rows); });
    };
    if (p.reducer.is_extreme()) return send(Extreme<Value>::of(p.reducer.reduce));
    send(Sum<Value, double>{{}, p.reducer.reduce == Reduce::mean});
  });
}

void run(const EdgeMessagesGradient& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const EdgeMessagesBuffers buffers(arena, p, Device::cpu);
  clear_padding(p.padded_rows(), threads);
  visit_value(p.dtype, [&]<class Value>(Value) HWY_ATTR {
    walk_edges<Value>(p.by_source, CpuWalkPlan(p), buffers.walk, threads,
                      [&](auto rows) HWY_ATTR { return SendBack<Value>(p, rows); });
    for (const auto& term : buffers.terms) differentiate_term<Value>(p, term, threads);
  });
}

}  // namespace fastops::graph::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
