// The gradient of a term that is broadcast. Each of its elements is a sum of its own, so this takes
// any shape, and stores nothing as large as the messages.
#pragma once

#include "graph/problems.h"

namespace fastops::graph {

// The sums form a matrix with the term's columns. It has a row for each edge, and is then the
// gradient. For a term that all edges share it has a row for each *share* of them, to be added up.
struct TermGradient {
  bool of_weights;
  int64_t rows = 0, columns = 0, edges_in_row = 1;
  bool is_shared = false;
  Array gradient;

  TermGradient(const GatherScatterGradient& p, bool of_weights)
      : of_weights(of_weights), gradient(of_weights ? p.weights_grad : p.bias_grad) {
    const EdgeTerm& term = term_in(p);
    if (!gradient || term.is_full()) return;
    columns = term.columns, is_shared = !term.per_edge;
    if (is_shared)
      edges_in_row = max_of(ceil_div(p.edges(), ceil_div<int64_t>(1 << 19, columns)), 8);
    rows = ceil_div(p.edges(), edges_in_row);
  }

  FASTOPS_INLINE const EdgeTerm& term_in(const GatherScatter& p) const {
    return of_weights ? p.weights : p.bias;
  }

  // The part of one element that the repeats `first`, `first + step` and so on give.
  template <class Value, class Total>
  FASTOPS_INLINE Total sum(const GatherScatterGradient& p, int64_t element, int first,
                           int step) const {
    const EdgeTerm& term = term_in(p);
    const int64_t row = element / columns, start = term.first_column(element - row * columns);
    Total total = 0;
    for (int64_t edge = row * edges_in_row; edge < min_of((row + 1) * edges_in_row, p.edges());
         ++edge) {
      const int64_t source = p.by_target.other_ends[edge], target = p.by_source.other_ends[edge];
      if (!in_range(source, p.by_source.nodes) || !in_range(target, p.by_target.nodes)) continue;
      const Total count = p.counts ? max_of(p.counts[target], 1) : 1;
      for (int64_t repeat = first; repeat < term.repeats; repeat += step) {
        const int64_t column = start + term.next_column(repeat), at = target * p.width + column;
        const auto read = [&](const EdgeTerm& from, Value absent) {
          return from.values ? from.values.get<Value>(from.row_of(edge) + from.own_column(column))
                             : absent;
        };
        const Value value = p.values.get<Value>(source * p.width + column);
        if (p.winners && p.winners[at] != edge) continue;
        if (p.relu && !passes_gradient(read(p.weights, 1), value, read(p.bias, 0), true)) continue;
        total += product_or_zero(p.backprop.get<Value>(at), of_weights ? value : 1) / count;
      }
    }
    return total;
  }
};

}  // namespace fastops::graph
