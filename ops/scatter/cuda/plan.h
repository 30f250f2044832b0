// How a GPU reduces segments and groups rows, and the scratch that it needs. Plain C++, so that
// scratch can be sized without a device.
#pragma once

#include "core/cuda/sort.h"
#include "scatter/problems.h"

namespace fastops::scatter {

enum class CudaStrategy {
  // No sort: every element is one atomic operation. Wins on narrow rows. Its sums do not repeat.
  atomics,
  // A block brings a tile of sorted narrow rows on chip in whole vectors, and its threads take a
  // segment each. Wins where it is possible, if the input is large.
  sorted_tiles,
  // Sums and extremes of wide rows. A team streams through a piece of the grouped rows, across the
  // ends of segments. Wins on large input, as it keeps the most loads in flight.
  row_streams,
  // As the next, for sums and extremes of wide rows. Wins if segments have only a few rows.
  short_segments,
  // One launch. A team takes a segment, and leaves a long one to its whole block. Wins on small
  // input, where a launch costs as much as the work.
  whole_segments,
  // A long segment is cut into pieces, which other teams take, and a second launch joins. Work is
  // then even, whatever the skew.
  cut_segments,
};

// How a team finds its segment among the grouped rows.
enum class Bounds {
  // A team for each key reads the offsets.
  offsets,
  // A team for each row takes the run of equal keys that starts there, if one does, after the
  // output is filled. Wins if most segments are empty, and needs no memory for each key.
  runs,
};

// How `row_streams` finds the node and the weight of an edge.
enum class EdgeAccess {
  // A first launch copies them into the order of the grouping. Wins if the nodes' values overflow
  // the L2 cache, and so would drive these small tables out of it between their random reads.
  lined_up,
  through_order,
};

enum class SortStrategy {
  // One launch: each block owns a range of keys, and picks its rows out of the whole index. Wins
  // while the index is so small that every block can read it from the L2 cache.
  key_ranges,
  // A radix sort with digits of 9 bits, and two launches for each. Wins on a middling index, where
  // CUB's larger number of launches and passes costs more than its tuning saves.
  digits,
  cub,
};

// A *team* is the threads of a warp that take one segment. They form a grid: a *column lane* has
// `vector` neighbouring columns, and the *row lanes* take turns at the rows. Rows too wide for one
// team, and the copies of a row, are further *slices*.
//
//   thread = (team * row lanes + row lane) * column lanes + column lane
struct Teams {
  int vector, column_bits, row_bits = 0;
  int64_t row_vectors;
  Divisor<int64_t> by_row_slices;

  // Only float32 values come in vectors, and none straddles a multiple of `run`.
  static int vector_for(DType dtype, int64_t run) {
    return traits_of(dtype).computed_in == DType::f32 && run % 4 == 0 ? 4 : 1;
  }
  Teams(int vector, int64_t width, int most_column_bits = 5)
      : vector(vector),
        column_bits(min_of(ceil_log2(width / vector), most_column_bits)),
        row_vectors(width / vector),
        by_row_slices(ceil_div(row_vectors, 1 << column_bits)) {}

  FASTOPS_INLINE int bits() const { return column_bits + row_bits; }
  FASTOPS_INLINE int column_lanes() const { return 1 << column_bits; }
  FASTOPS_INLINE int64_t row_slices() const { return by_row_slices.value; }
};

// With vectors, column lanes look rows up for each other, this many at a time.
inline constexpr int kVectorBatchBits = 2;

struct CudaSort {
  static constexpr int kMostDigitBits = 9;

  SortStrategy strategy;
  int64_t blocks = 0;
  int threads = 0, steps = 0;  // each thread takes one row at each step
  int passes = 0, digit_bits = 0;
  int digits = 0;  // under `key_ranges`, the keys of a block

  explicit CudaSort(const Layout& layout);

  struct Buffers {
    uint16_t* counts;  // of each digit in each block
    SortedRows spare;
    Sorter sorter;

    Buffers(Arena& arena, const CudaSort& sort, int64_t rows);
  };
};

struct CudaPlan {
  static constexpr int kStreamThreads = 128, kMostStreamedRows = 1024;  // of a block

  CudaStrategy strategy;
  Bounds bounds;
  Teams teams;
  EdgeAccess edges = EdgeAccess::through_order;

  int piece_bits = 0;  // pieces start at multiples of this power of two, in the order of the keys
  int64_t pieces = 0;
  uint32_t longest_for_a_team = kNone;
};

// For an output that is not empty.
CudaPlan plan_on_gpu(const Segmented& p);
// Whether atomics can add straight into the output.
bool is_plain_sum(const Segmented& p);

// The states of N columns over the same rows.
template <class Policy, int N>
struct Partial {
  typename Policy::State states[N];
  uint32_t count;
};

struct CudaBuffers {
  char* cells = nullptr;       // for atomics
  uint32_t* counts = nullptr;  // for a mean by atomics
  char* partials = nullptr;    // two for each piece and vector: what precedes it, and its own
  uint32_t* owners = nullptr;  // of the pieces
  uint32_t* nodes = nullptr;   // of lined-up edges
  char* weights = nullptr;
  SortedRows sorted{};
  int64_t* offsets = nullptr;

  CudaBuffers(Arena& arena, const Segmented& p, const CudaPlan& plan);
};

}  // namespace fastops::scatter
