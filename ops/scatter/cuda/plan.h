// How the CUDA kernels cut up a reduction, and the scratch that they need.
#pragma once

#include "core/cuda/sort.h"
#include "scatter/buffers.h"
#include "scatter/reductions.h"

namespace fastops::scatter {

inline constexpr int kThreads = 256;

// A *team* of neighbouring threads reads a row together, each thread `vector` columns of it. Rows
// too wide for a warp, and the copies of a row, are further *slices*.
struct Teams {
  int vector, lane_bits;
  Divisor<int64_t> by_row_slices, by_slices;

  // A vector does not straddle a multiple of `run`.
  Teams(DType dtype, int64_t width, int64_t run, int64_t copies)
      : vector(computed_size_of(dtype) == 4 && run % 4 == 0 ? 4 : 1),
        lane_bits(min_of(ceil_log2(width / vector), 5)),
        by_row_slices(ceil_div(width, vector << lane_bits)),
        by_slices(by_row_slices.value * copies) {}
  explicit Teams(const Problem& p)
      : Teams(p.dtype, p.layout.width, p.head_width, p.layout.copies) {}

  FASTOPS_INLINE int lanes() const { return 1 << lane_bits; }
  FASTOPS_INLINE int per_block() const { return kThreads >> lane_bits; }
  FASTOPS_INLINE int64_t slices() const { return by_slices.value; }
};

// A block reduces a tile of the sorted rows, and each of its teams a chunk of that.
struct Tiling {
  static constexpr int kLeastChunk = 8;
  static constexpr int kScalarChunk = 16;
  Teams teams;
  bool scalars;  // a vector whose index is sorted
  int chunk;
  int64_t tiles;

  // Long chunks leave less to merge, but there must be enough blocks to fill the GPU.
  explicit Tiling(const Problem& p)
      : teams(p),
        scalars(p.layout.flat && p.layout.width * p.layout.copies == 1 && !p.has_source &&
                p.grouping && !p.grouping.order),
        chunk(scalars ? kScalarChunk : kLeastChunk) {
    while (rows() < 1024 && p.layout.rows * teams.slices() > 2048 * rows()) chunk *= 2;
    tiles = ceil_div(p.layout.rows, rows());
  }
  FASTOPS_INLINE int rows() const { return chunk * teams.per_block(); }
};

// Only float32 states come in vectors.
constexpr int partial_bytes(int vector) { return vector > 1 ? 8 * vector + 4 : kPartialBytes; }

struct CudaBuffers {
  Tiling tiling;
  bool atomic, sorts;
  StandIns stand_ins;
  Sorter sorter;
  uint32_t* head_keys;
  uint64_t* cells;  // what the atomics work on
  char* partials;   // a head and a tail for each block and lane

  // Atomics win only on narrow rows, and their sums do not repeat. An extreme and its row must
  // share 64 bits.
  static bool suits_atomics(const Call& call, const Problem& p) {
    const bool sum = (p.reduce == Reduce::sum || p.reduce == Reduce::mean) && !call.deterministic;
    const bool extreme =
        (p.reduce == Reduce::min || p.reduce == Reduce::max) && p.dtype != DType::f64;
    return (sum || extreme) && is_float(p.dtype) && !p.wide() && !p.grouping && !p.has_source &&
           p.reduced_elements() <= kMaxKeys;
  }

  CudaBuffers(Arena& arena, const Call& call, const Problem& p)
      : tiling(p),
        atomic(suits_atomics(call, p)),
        sorts(!atomic && !p.grouping),
        stand_ins(arena, p, sorts),
        sorter(arena, sorts ? p.layout.rows : 0) {
    const Teams& teams = tiling.teams;
    const int64_t blocks = atomic ? 0 : times(tiling.tiles, teams.slices());
    cells = arena.take<uint64_t>(atomic ? p.reduced_elements() : 0);
    head_keys = arena.take<uint32_t>(blocks);
    partials = arena.take<char>(2 * blocks * teams.lanes() * partial_bytes(teams.vector));
  }
};

struct CudaSegmentsBuffers {
  Sorter sorter;

  CudaSegmentsBuffers(Arena& arena, const Call& call, const Problem& p)
      : sorter(arena, call.flag("sorted") ? 0 : p.layout.rows) {}
};

// Fills `order_out` and `keys_out`, with padding last, and makes them the problem's grouping.
void group(Problem& p, const Sorter& sorter, Stream stream);
// Defined in reduce.cuh, and compiled in two files so that they build in parallel.
template <class A, int kVector>
void reduce_grouped(const Problem& p, const CudaBuffers& buffers, Stream stream);
void reduce_atomically(const Problem& p, uint64_t* cells, Stream stream);
// Gives each row its key's entry: a gather, or the second half of a softmax.
void spread(const Problem& p, Stream stream);

}  // namespace fastops::scatter
