// Products with a matrix for each segment. The two ops are each other's gradients:
//   segment_matmul: output[i] = x[i] @ kernels[segment of i], and 0 for padding
//   segment_outer: output[s] = the sum over segment s of outer(x[i], y[i])
#pragma once

#include "core/cpu/entry.h"
#include "core/indices.h"
#include "core/scratch.h"

namespace fastops::segment_products {

std::vector<OpDescription> ops();

// Positions [begin, end) in the order by segment: a piece of a run that has [first, last).
struct Piece {
  int64_t segment;  // -1 for padding
  int64_t begin, end, first, last;

  FASTOPS_INLINE bool is_whole() const { return begin == first && end == last; }
};

// The rows by segment. Run 0 is the padding before the segments, and the last run that after them.
// Offsets and order may be forged, and there may be fewer offsets than segments.
struct Runs {
  int64_t rows, segments, offset_count;
  const int64_t* offsets;
  const uint32_t* order;  // null if the rows are in order

  FASTOPS_INLINE int64_t start(int64_t run) const {
    if (run == 0 || run > segments + 1) return run ? rows : 0;
    return clamp(offsets[min_of(run, offset_count) - 1], 0, rows);
  }
  FASTOPS_INLINE int64_t row_at(int64_t position) const {
    return order ? min_of<int64_t>(order[position], rows - 1) : position;
  }

  // Runs are cut into pieces of `length`, and numbered with no pass over them: a run's first piece
  // is its own number plus the whole lengths before it. That leaves some numbers over.
  FASTOPS_INLINE int64_t pieces(int64_t length) const { return rows / length + segments + 2; }
  // False for such a number. An empty run has one piece.
  FASTOPS_INLINE bool find(int64_t number, int64_t length, Piece& piece) const {
    const auto first_piece = [&](int64_t run) {
      return uint32_t(start(run)) / uint32_t(length) + run;
    };
    const int64_t run =
        first_where(segments + 1, [&](int64_t r) { return first_piece(r + 1) > number; });
    const int64_t first = start(run), last = max_of(start(run + 1), first);
    const int64_t begin = first + (number - first_piece(run)) * length;
    piece = {run > segments ? -1 : run - 1, begin, min_of(begin + length, last), first, last};
    return begin == first || (first < begin && begin < last);
  }
};

struct Product {
  DType dtype;
  bool tensor_float;  // a GPU may round float32 factors to TensorFloat-32
  Runs runs;
  int64_t inputs, outputs;  // the rows and columns of a segment's matrix
  const void *x, *other;    // the kernels, or y
  void* output;
};
struct SegmentMatmul : Product {};
struct SegmentOuter : Product {};

// The part of a product that one task or block takes.
struct TileSize {
  int64_t rows, columns, depth;
};
inline constexpr TileSize kCpuTile{384, 256, 128};
inline constexpr int kGpuTile = 128;

// A long segment's outer products are summed in pieces, whose sums are then added in order.
struct PartialSums {
  int64_t length;  // of a piece
  void* sums;      // matrices, in the type that is computed in

  PartialSums(Arena& arena, const SegmentOuter& p, Device device);

  // Within any `length` rows start at most a first piece of such a segment, and one later piece.
  FASTOPS_INLINE int64_t slot(int64_t begin, int64_t first) const {
    return begin / length * 2 + (begin == first);
  }

  // Finishes an element of a long segment.
  template <class A>
  FASTOPS_INLINE void add_up(const SegmentOuter& p, const Piece& piece, int64_t element) const {
    const int64_t size = p.inputs * p.outputs;
    double sum = 0;
    for (int64_t begin = piece.first; begin < piece.last; begin += length) {
      sum += static_cast<const A*>(sums)[slot(begin, piece.first) * size + element];
    }
    Array(p.output, p.dtype).set(piece.segment * size + element, A(sum));
  }

  // The long segment that starts within rows [window, window + 1) * length, if any does.
  FASTOPS_INLINE bool find_long(const Runs& runs, int64_t window, Piece& piece) const {
    const int64_t end = (window + 1) * length;
    const int64_t run =
        first_where(runs.segments + 1, [&](int64_t r) { return runs.start(r + 1) >= end; });
    piece = {run - 1, 0, 0, runs.start(run), runs.start(run + 1)};
    return in_range(piece.segment, runs.segments) && piece.first >= end - length &&
           piece.last - piece.first > length;
  }
};

// Room for each worker's tiles of both factors, and of the sums.
struct CpuTiles {
  static constexpr int64_t kLeft = kCpuTile.rows * kCpuTile.depth;
  static constexpr int64_t kRight = kCpuTile.depth * kCpuTile.columns;
  static constexpr int64_t kEach = kLeft + kRight + kCpuTile.rows * kCpuTile.columns;
  char* memory;

  CpuTiles(Arena& arena, const Product& p);
};

FASTOPS_RUN_ON_CPU(SegmentMatmul)
FASTOPS_RUN_ON_CPU(SegmentOuter)
void run_on_cuda(const SegmentMatmul& p, void* scratch, Stream stream);
void run_on_cuda(const SegmentOuter& p, void* scratch, Stream stream);

}  // namespace fastops::segment_products
