// How a GPU reduces segments and groups rows, and the scratch that it needs. Plain C++, so that
// scratch can be sized without a device.
#pragma once

#include "core/cuda/sort.h"
#include "scatter/problems.h"

namespace fastops::scatter {

enum class CudaStrategy {
  // No sort: see collect.cuh. Wins on all but large input with wide rows. Its sums do not repeat.
  atomics,
  // A block brings a tile of sorted narrow rows on chip in whole vectors, and its threads take a
  // segment each. Wins where it is possible, if the input is large.
  sorted_tiles,
  // Sums and extremes. A team streams through a piece of the grouped rows, across the
  // ends of segments. Wins on large input, as it keeps the most loads in flight.
  row_streams,
  // As `whole_segments`, for sums and extremes. Wins if segments have only a few rows.
  short_segments,
  // Sums and extremes in one launch, with even work: see even_tiles.cuh. Wins on other small
  // input, and on middling input with narrow rows.
  even_tiles,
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

// Which cells a collection of extremes reads before it sends to them. In a long segment, few rows
// outdo all those before them.
enum class CellReads {
  all,  // wins on narrow rows, where an atomic serves few columns
  // Those of a thread that meets a key twice. On wide rows this spares a hub its queue of atomics,
  // and costs less than a cache.
  of_repeated_keys,
  none,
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

// How the columns of a thread's vector lie: aligned together if `step` is 0; else that far apart,
// with a bit in `columns` for each that exists.
struct Spacing {
  int step = 0;
  unsigned columns = 15;
};

// Cuts a row into vectors, of four columns if they are computed in float32, or of one. At a width
// that leaves them unaligned, a vector's columns lie apart, so that each access of neighbouring
// threads is still contiguous:
//
//   column   0 1 2 3 4 5 6 7 8 9
//   vector   0 1 2 0 1 2 0 1 2 0     and so again for every 128 columns
struct Vectors {
  int vector, step = 0;
  int64_t width, row_vectors;

  FASTOPS_INLINE Vectors(int vector, int64_t width)
      : vector(vector), width(width), row_vectors(width / vector) {}
  static Vectors apart(int64_t width);
  // For plain loads and stores. No vector straddles a multiple of `run`.
  static Vectors for_moving(DType dtype, int64_t width, int64_t run);

  FASTOPS_INLINE int64_t column_of(int64_t number) const {
    return step ? (number >> 5 << 7) + (number & 31) : number * vector;
  }
  FASTOPS_INLINE Spacing spacing_at(int64_t column) const {
    const int room = clamp(width - column, 0, 128);
    return {step, unsigned{room > 0} | (room > step) << 1 | (room > 2 * step) << 2 |
                      (room > 3 * step) << 3};
  }
};

// A *team* is the threads of a warp that take one segment. They form a grid: a *column lane* has a
// vector, and the *row lanes* take turns at the rows. Rows too wide for one team, and the copies of
// a row, are further *slices*.
//
//   thread = (team * row lanes + row lane) * column lanes + column lane
struct Teams : Vectors {
  int column_bits, row_bits = 0;
  Divisor<int64_t> by_row_slices;

  explicit Teams(const Vectors& vectors, int most_column_bits = 5)
      : Vectors(vectors),
        column_bits(min_of(ceil_log2(row_vectors), most_column_bits)),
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

// For an output that is not empty. That of a softmax is {}.
CudaPlan plan_on_gpu(const Segmented& p, const Reduced& output);
// The columns that share a weight.
int64_t run_of(const Segmented& p);

bool must_repeat(const Segmented& p);
// Whether atomics could reduce these rows, and would be faster than a sort.
bool allows_atomics(const Segmented& p);
bool atomics_win(const Segmented& p, const Reduced& output);
// Whether each block of a collection keeps some cells in shared memory.
bool caches_cells(const Layout& layout, CellReads reads);
CellReads cell_reads(const Layout& layout);
// See row_order.cuh. `nodes` are the rows of a table that messages come from.
bool suits_compact_form(const Layout& layout, DType dtype, int64_t nodes);

// Each is the output itself where that can serve.
struct AtomicBuffers {
  void* cells;
  void* sums = nullptr;  // of a softmax, whose cells are the maxima
  int* gate = nullptr;
  uint32_t *winners = nullptr, *counts = nullptr;

  AtomicBuffers(Arena& arena, const Segmented& p, const Reduced& output);
};

// The states of N columns over the same rows.
template <class Policy, int N>
struct Partial {
  typename Policy::State states[N];
  uint32_t count;
};

struct CudaBuffers {
  char* partials = nullptr;    // two for each piece and vector: what precedes it, and its own
  uint32_t* owners = nullptr;  // of the pieces
  uint32_t* nodes = nullptr;   // of lined-up edges
  char* weights = nullptr;
  SortedRows sorted{};
  int64_t* offsets = nullptr;

  CudaBuffers(Arena& arena, const Segmented& p, const CudaPlan& plan);
};

}  // namespace fastops::scatter
