// Visits the rows in their own order, for an op that gives each row something of its key's. The
// output is the large tensor, and so it streams.
#pragma once

#include <atomic>

#include "core/cpu/parallel.h"
#include "core/strategy.h"
#include "scatter/membership.h"

namespace fastops::scatter {

// Consecutive rows of one copy.
struct RowRun {
  static constexpr int kRows = 512, kAhead = 16;
  int64_t first_row;
  int count;
  int64_t in_keys[kRows + kAhead];  // -1 for padding; the last is repeated, for prefetching
  int64_t in_rows[kRows];

  // Returns whether there is padding.
  bool locate(const Membership& members, int64_t first, int64_t end) {
    const Layout& layout = members.layout;
    const int size = count = min_of(end - first, kRows);
    int64_t any = 0;
    first_row = first;
    if (layout.flat) {
      const int64_t keys = layout.keys, key_step = layout.key_offset(1),
                    step = layout.row_offset(1);
      members.index.visit([&](const auto* index) {
        for (int i = 0; i < size; ++i) {
          const int64_t key = index[first + i];
          any |= in_keys[i] = in_range(key, keys) ? key * key_step : -1;
          in_rows[i] = (first + i) * step;
        }
      });
    } else {
      for (int i = 0; i < size; ++i) {
        const uint32_t key = members.key_of(first + i);
        any |= in_keys[i] = key == kNone ? -1 : layout.key_offset(key);
        in_rows[i] = layout.row_offset(first + i);
      }
    }
    std::fill_n(in_keys + size, kAhead, in_keys[size - 1]);
    return any < 0;
  }
};

// Calls `body(run, first_copy, end_copy)` until it has seen every row of every copy. There must be
// some. Returns whether every row has a segment.
template <class Body>
bool spread(const Membership& members, const Threads& threads, Body body) {
  const Layout& layout = members.layout;
  const int64_t grain = part_size(1 << 16, 4);
  const int64_t rows = clamp(grain / (layout.width + 1), 1, layout.rows);
  const int64_t copies = max_of(grain / (rows * layout.width), 1);
  const int64_t row_tasks = ceil_div(layout.rows, rows);
  std::atomic<bool> clean = true;
  parallel_for(threads, row_tasks * ceil_div(layout.copies, copies), [&](int64_t task, int) {
    const int64_t first_copy = task / row_tasks * copies, begin = task % row_tasks * rows;
    const int64_t end = min_of(begin + rows, layout.rows);
    RowRun run;
    for (int64_t first = begin; first < end; first += RowRun::kRows) {
      if (run.locate(members, first, end)) clean = false;
      body(run, first_copy, min_of(first_copy + copies, layout.copies));
    }
  });
  return clean;
}

FASTOPS_INLINE void prefetch(const void* data, int64_t bytes) {
  const char* start = static_cast<const char*>(data);
  for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(start + at);
}

}  // namespace fastops::scatter
