// Visits the rows in their own order, for an op that gives each row something of its key's. The
// output is the large tensor, and so it streams.
#pragma once

#include <atomic>

#include "core/cpu/parallel.h"
#include "core/strategy.h"
#include "scatter/membership.h"

namespace fastops::scatter {

// Rows [begin, end) of one copy.
struct RowSpan {
  const Membership& members;
  int64_t begin, end;

  // Calls `body(row, its offset, its key's offset or -1, the key's offset of a later row)`. The
  // last is for prefetching, and may be anything. Returns whether every row has a segment.
  template <class Body>
  FASTOPS_INLINE bool for_rows(int ahead, Body body) const {
    const Layout& layout = members.layout;
    int64_t any = 0;
    const auto of_vector = [&](const auto* index) __attribute__((always_inline)) {
      const int64_t keys = layout.keys, step = layout.width, last = end - 1;
      for (int64_t row = begin; row <= last; ++row) {
        const int64_t key = index[row], in_keys = in_range(key, keys) ? key * step : -1;
        any |= in_keys;
        body(row, row * step, in_keys, index[min_of(row + ahead, last)] * step);
      }
    };
    if (layout.flat) {
      members.index.visit(of_vector);
      return any >= 0;
    }
    for (int64_t row = begin; row < end; ++row) {
      const uint32_t key = members.key_of(row);
      const int64_t in_keys = key == kNone ? -1 : layout.key_offset(key);
      any |= in_keys;
      body(row, layout.row_offset(row), in_keys, in_keys);
    }
    return any >= 0;
  }
};

// Calls `body(span, first_copy, end_copy)` until it has seen every row of every copy. There must be
// some. Returns whether every call returned true.
template <class Body>
bool spread(const Membership& members, const Threads& threads, Body body) {
  const Layout& layout = members.layout;
  const int64_t grain = part_size(1 << 17, 4);
  const int64_t rows = clamp(grain / (layout.width + 2), 1, layout.rows);
  const int64_t copies = max_of(grain / (rows * (layout.width + 2)), 1);
  const int64_t row_tasks = ceil_div(layout.rows, rows);
  std::atomic<bool> all = true;
  parallel_for(threads, row_tasks * ceil_div(layout.copies, copies), [&](int64_t task, int) {
    const int64_t first_copy = task / row_tasks * copies, begin = task % row_tasks * rows;
    const RowSpan span{members, begin, min_of(begin + rows, layout.rows)};
    if (!body(span, first_copy, min_of(first_copy + copies, layout.copies))) all = false;
  });
  return all;
}

FASTOPS_INLINE void prefetch(const void* data, int64_t bytes) {
  const char* start = static_cast<const char*>(data);
  for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(start + at);
}

}  // namespace fastops::scatter
