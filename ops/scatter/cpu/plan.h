// How the CPU reduces segments. A plan depends on shapes and the number of threads alone, so
// results repeat.
#pragma once

#include "core/scratch.h"
#include "scatter/problems.h"

namespace fastops::scatter {

// Every strategy folds rows into a *table*, which has a *cell* for each of some keys: the states of
// a block of its columns.
enum class CpuStrategy {
  // Each task folds a share of the rows into a table of all the keys, and the tables are merged.
  // Wins with many rows for each key, and a table that the caches hold.
  row_shares,
  // Each task owns a range of keys, and picks their rows out of the whole index. Wins on other
  // narrow rows: it needs no sort, and reads the data in memory order.
  key_ranges,
  // The rows come in the order of their keys, into a *window* of cells that stays in the first
  // cache. Wins on wide rows, on few rows, and on an index that is sorted already.
  grouped,
};

// Of a dense matrix that a task keeps in its first cache.
inline constexpr int kMatrixElements = 2048, kMatrixRows = 512;

// A block is some columns of one copy, or all the columns of several short copies.
struct Blocking {
  int64_t per_copy, copies, count;
  int columns;  // the most

  Blocking(const Layout& layout, int64_t most_copies);
};

// The columns that the loops over a cell take at a time. The last of those *chunks* ends with the
// row, and so may overlap the one before.
int lanes_for(const Segmented& p, int columns);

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
  int lanes;
  int64_t cell_bytes;
  int64_t parts;  // of each block: shares of the rows, or ranges of the keys
  int64_t cells;  // of a table, without the spare one that padding joins

  int64_t tasks() const { return blocking.count * parts; }
  bool merges() const { return strategy == CpuStrategy::row_shares && parts > 1; }
};

// For an output that is not empty. Each is a way to run it; `in_groups` also suits a sorted index.
CpuPlan plan_on_cpu(const Segmented& p, int threads);
CpuPlan plan_in_groups(const Segmented& p, int threads);
// Whether to look at the index, in the hope that it is sorted.
bool hopes_for_order(const Segmented& p, const CpuPlan& plan);
// Whether a softmax or its gradient goes by windows of keys even if that takes a sort.
bool softmax_sorts(const Segmented& p);
// As many as there is work for.
int useful_threads(const Layout& layout, int threads);

struct CpuBuffers {
  int64_t table_bytes, count_stride;
  char* tables;  // one for each task if they are merged; else one for each worker, or two windows
  uint32_t* counts;

  CpuBuffers(Arena& arena, const CpuPlan& plan);
};

}  // namespace fastops::scatter
