// How the CPU kernels cut up a reduction, and the scratch that they need. Tasks depend on shapes
// and the number of threads alone, so results repeat.
#pragma once

#include "core/cpu/parallel.h"
#include "scatter/buffers.h"
#include "scatter/reductions.h"

namespace fastops::scatter {

// A stable counting sort. Each part of the rows counts its keys in a table of its own.
struct CountingSort {
  int64_t parts;
  uint32_t* tables;

  CountingSort(Arena& arena, const Layout& layout, bool needed)
      : parts(clamp(layout.rows / max_of(4 * layout.keys, 1 << 16), 1, 16)),
        tables(arena.take<uint32_t>(needed ? parts * (layout.keys + 1) : 0)) {}

  // Fills `order_out` and `keys_out`, with padding last.
  Grouping run(const Problem& p, const Threads& threads) const;
};

// Columns whose states a task keeps in its first-level cache.
inline constexpr int kBlockColumns = 256;
inline constexpr int kVectorColumns = 16;  // in the widest vector

inline constexpr int kMaxStreamers = 16;

// Whether the rows are better read in their own order: see reduce_streamed.cc.
inline bool streams(const Problem& p) {
  const Layout& l = p.layout;
  const bool in_order = p.grouping && !p.grouping.order;
  const bool large = l.rows >= 1 << 22 || l.rows * l.width * size_of(p.dtype) >= int64_t{1} << 31;
  return large && p.wide() && !p.has_source && !in_order && l.flat && l.copies == 1 &&
         l.width <= kBlockColumns && l.rows >= 4 * l.keys;
}

struct CpuBuffers {
  StandIns stand_ins;
  CountingSort sort;
  int64_t parts;   // of the rows; narrow rows use at most one for each thread
  int64_t blocks;  // of the columns, over all copies
  int64_t block_columns;
  int64_t slice;   // the most keys that a task streams
  char* states;    // of a slice for each worker, if the rows are streamed
  char* partials;  // wide: two for each task and column; narrow: tables

  CpuBuffers(Arena& arena, const Call&, const Problem& p)
      : stand_ins(arena, p, p.wide() && !p.grouping),
        sort(arena, p.layout, p.wide() && !p.grouping) {
    const Layout& l = p.layout;
    blocks = l.copies * ceil_div(l.width, kBlockColumns);
    block_columns = min_of(l.width, kBlockColumns);
    int64_t count;
    if (p.wide()) {
      parts = clamp(l.rows * block_columns >> 16, 1, ceil_div<int64_t>(256, max_of(blocks, 1)));
      count = parts > 1 ? 2 * blocks * parts * block_columns : 0;
    } else {
      parts = l.copies >= 8 ? 1 : clamp(l.rows / max_of(8 * l.keys, 1 << 16), 1, 16);
      count = (parts > 1 ? parts : workers_for(l.copies)) * l.keys * l.width;
    }
    partials = arena.take<char>(count * kPartialBytes);
    const int fields = p.reduce <= Reduce::prod ? 1 : 2;
    const int64_t state =
        fields * round_up(block_columns, kVectorColumns) * computed_size_of(p.dtype);
    // Each slice costs a reading of the index, so there are few.
    slice = min_of(l.keys, max_of(ceil_div(l.keys, 8), (8 << 20) / max_of(state, 1)));
    states = arena.take<char>(streams(p) ? kMaxStreamers * slice * state : 0);
  }
};

struct CpuSegmentsBuffers {
  CountingSort sort;

  CpuSegmentsBuffers(Arena& arena, const Call& call, const Problem& p)
      : sort(arena, p.layout, !call.flag("sorted")) {}
};

}  // namespace fastops::scatter
