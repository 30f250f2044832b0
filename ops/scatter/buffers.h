// The scratch that a reduction needs on either device.
#pragma once

#include "core/scratch.h"
#include "scatter/problem.h"

namespace fastops::scatter {

// Stands in for the outputs that a call lacks.
struct StandIns {
  uint32_t *counts, *order, *keys;
  char *maxima, *log_sums;

  // `sorts`: whether this device groups the rows itself.
  StandIns(Arena& arena, const Problem& p, bool sorts)
      : counts(arena.take<uint32_t>(p.layout.keys)),
        order(arena.take<uint32_t>(sorts && !p.returns_grouping() ? p.layout.rows : 0)),
        keys(arena.take<uint32_t>(sorts && !p.returns_grouping() ? p.layout.rows : 0)),
        maxima(arena.take<char>(p.is_softmax * p.reduced_elements() * computed_size_of(p.dtype))),
        log_sums(
            arena.take<char>(p.is_softmax * p.reduced_elements() * computed_size_of(p.dtype))) {}

  void complete(Problem& p) const {
    if (!p.counts) p.counts = counts;
    if (!p.order_out) p.order_out = order, p.keys_out = keys;
    if (!p.is_softmax) return;
    const DType wide = p.dtype == DType::f64 ? DType::f64 : DType::f32;
    p.reduced = {maxima, wide}, p.log_sums = {log_sums, wide};
  }
};

}  // namespace fastops::scatter
