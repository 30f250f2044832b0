// Messages with edge terms, in the edges' own order: two more sources for scatter's `atomics`.
#include "graph/cuda/atomics.h"

#include <numeric>

#include "scatter/cuda/collect.cuh"

namespace fastops::graph {

struct Sent : GatherScatter {};
// What each edge hands back to its source. Reading it also writes the gradients of full terms.
struct SentBack : GatherScatterGradient {};

template <class Group>
__device__ __forceinline__ void load_term(const EdgeTerm& term, int absent, const Group& group,
                                          typename Group::Elements<>& values) {
  using Offset = typename Group::Offset;
  if (!term.values) return group.for_elements([&](int row, int i) { values[row][i] = absent; });
  if (term.is_full()) return group.load(term.values, values);
  typename Group::Offsets at;
  const Offset own = term.repeats == 1 ? 0 : term.own_column(group.column);
#pragma unroll
  for (int i = 0; i < Group::kRows; ++i)
    at[i] = group.rows[i] * Offset(term.edge_stride) + (term.repeats == 1 ? group.columns[i] : own);
  if (Group::kVector == 1 || term.contiguous) return group.look_up(term.values, at, values);
  std::remove_reference_t<decltype(values[0][0])> shared[Group::kRows];
  group.load_each(term.values, [&](int i) { return at[i]; }, shared);
  group.for_elements([&](int row, int i) { values[row][i] = shared[row]; });
}

template <class Group>
__device__ __forceinline__ void read(const Sent& p, const Group& group,
                                     typename Group::Elements<>& values) {
  typename Group::Elements<> weights, bias;
  load_term(p.weights, 1, group, weights);
  load_term(p.bias, 0, group, bias);
  group.look_up(p.values, group.in_nodes, values);
  group.for_elements([&](int row, int i) {
    values[row][i] = message_of(weights[row][i], values[row][i], bias[row][i], p.relu);
  });
}

// The group's key is the source here, and its node the target.
template <class Group>
__device__ __forceinline__ void read(const SentBack& p, const Group& group,
                                     typename Group::Elements<>& passed) {
  using Value = std::remove_reference_t<decltype(passed[0][0])>;
  typename Group::Elements<> values = {}, weights;
  load_term(p.weights, 1, group, weights);
  group.look_up(p.backprop, group.in_nodes, passed);
  if (p.relu || p.full_weights_grad) group.look_up(p.values, group.in_keys, values);
  if (p.relu) {
    typename Group::Elements<> bias;
    load_term(p.bias, 0, group, bias);
    group.for_elements([&](int row, int i) {
      if (!passes_gradient(weights[row][i], values[row][i], bias[row][i], true)) passed[row][i] = 0;
    });
  }
  if (p.winners) {
    typename Group::Elements<uint32_t> winners;
    group.look_up(p.winners, group.in_nodes, winners);
    group.for_elements([&](int row, int i) {
      if (winners[row][i] != group.rows[row]) passed[row][i] = 0;
    });
  }
  if (p.counts) {
    group.for_elements([&](int row, int i) {
      if (group.joins[row]) passed[row][i] *= Value(1) / max_of(p.counts[group.nodes[row]], 1);
    });
  }
  if (!Group::kInWindows && p.full_bias_grad) group.store(p.full_bias_grad, passed);
  group.for_elements([&](int row, int i) {
    values[row][i] = product_or_zero(passed[row][i], values[row][i]);
    passed[row][i] = product_or_zero(passed[row][i], weights[row][i]);
  });
  if (!Group::kInWindows && p.full_weights_grad) group.store(p.full_weights_grad, values);
}

}  // namespace fastops::graph

template <>
inline constexpr bool fastops::scatter::kIsByNode<fastops::graph::Sent> = true;
template <>
inline constexpr bool fastops::scatter::kIsByNode<fastops::graph::SentBack> = true;

namespace fastops::graph {
namespace {

template <class Source>
void add_messages(const Source& source, const Walk& walk, const Reduction& sum,
                  const AtomicBuffers& buffers, bool only_reads, int* alarm, Stream stream) {
  const int64_t run = std::gcd(source.weights.run, source.bias.run);
  const RowOrder order(sum.members, sum.dtype, cut_for_adding(source.width, run, only_reads), true,
                       alarm, walk.other_ends, walk.other_nodes);
  add_up(order, source, begin_collection(sum, buffers, stream), stream);
  finish_collection(sum, buffers, stream);
}

}  // namespace

void send_by_atomics(const GatherScatter& p, const AtomicBuffers& buffers, int* alarm,
                     Stream stream) {
  add_messages(Sent{p}, p.by_target, p.as_reduction(), buffers, true, alarm, stream);
}

void send_by_atomics(const GatherScatterGradient& p, const AtomicBuffers& buffers, int* alarm,
                     Stream stream) {
  const bool only_reads = !p.full_weights_grad && !p.full_bias_grad;
  add_messages(SentBack{p}, p.by_source, p.as_reduction(), buffers, only_reads, alarm, stream);
}

}  // namespace fastops::graph
