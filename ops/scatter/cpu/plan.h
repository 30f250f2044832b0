// How the CPU reduces segments. A plan depends on shapes and the number of threads alone, so
// results repeat.
#pragma once

#include "core/scratch.h"
#include "scatter/problems.h"

namespace fastops::scatter {

// Every strategy folds rows into *cells*: the states of a block of columns of one segment.
enum class CpuStrategy {
  // Each task folds a share of the rows into a table of its own, with a cell for each key, and the
  // tables are merged. Wins with many rows for each key, and a table that the caches hold.
  row_shares,
  // Each task owns a range of keys, and picks their rows out of the whole index. Wins unless keys
  // far outnumber rows: it needs no sort, and reads the data in memory order, where a leap to a
  // random row would cost a walk of the page tables.
  key_ranges,
  // Each task takes a share of the rows in the order of their keys. Wins if that order is given or
  // the tables would be large, and keeps any number of threads busy whatever the skew.
  grouped,
};

inline constexpr int kBlockColumns = 256;

// A block is up to kBlockColumns columns of one copy, or all the columns of several narrow copies.
struct Blocking {
  int columns, copies;
  int64_t per_copy, count;

  Blocking(const Layout& layout, int64_t most_copies);
  int size() const { return columns * copies; }
};

// A stable radix sort of the rows by key, with padding last.
struct CpuSort {
  int passes, digit_bits;
  int64_t digits, parts;

  CpuSort(const Layout& layout, int threads);

  struct Buffers {
    uint32_t* counts;  // of each digit in each part
    SortedRows spare;

    Buffers(Arena& arena, const CpuSort& sort, int64_t rows)
        : counts(arena.take<uint32_t>(sort.parts * sort.digits)),
          spare{arena.take<uint32_t>(sort.passes > 1 ? rows : 0),
                arena.take<uint32_t>(sort.passes > 1 ? rows : 0)} {}
  };
  void run(const Membership& members, const SortedRows& sorted, Arena& arena,
           const Threads& threads) const;
};

struct CpuPlan {
  CpuStrategy strategy;
  int threads;
  Blocking blocking;
  int64_t cell_bytes;  // of the largest block
  int64_t parts;       // of each block: shares of the rows, or ranges of the keys
};

// For an output that is not empty.
CpuPlan plan_on_cpu(const Segmented& p, int threads);
// As many as there is work for.
int useful_threads(const Layout& layout, int threads);

// The cells in a task's table, a spare one, and enough that no two tables share a cache line.
inline int64_t table_cells(const Layout& layout, const CpuPlan& plan) {
  const int64_t ranges = plan.strategy == CpuStrategy::key_ranges ? plan.parts : 1;
  return ceil_div(layout.keys, ranges) + 1 + ceil_div<int64_t>(128, plan.cell_bytes);
}

// Where a task of the `grouped` strategy leaves its first or last segment, which its neighbour may
// share. The positions are in the order of the keys.
struct LooseEnd {
  bool exists;
  uint32_t key, begin, end;
};

struct CpuBuffers {
  char* cells;  // the tables, or one for each loose end
  LooseEnd* loose_ends = nullptr;
  SortedRows sorted{};
  bool* has_rows = nullptr;     // for each key
  char* normalisers = nullptr;  // of a softmax by tables, shaped as a reduction's output

  CpuBuffers(Arena& arena, const Segmented& p, const CpuPlan& plan);
};

// A cell holds each field of the State for all its columns in turn, then any count.
template <class Policy>
int64_t cell_bytes_of(const Policy& policy, int columns) {
  return columns * sizeof(typename Policy::State) + 8 * policy.counts_rows();
}

// Filling the whole output first then costs less than filling the gaps between its segments.
inline bool is_mostly_empty(const Layout& layout) { return layout.keys > 4 * layout.rows; }

}  // namespace fastops::scatter
