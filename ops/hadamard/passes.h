// Splits a transform into passes over tiles that fit on chip. Both devices use these.
#pragma once

#include "core/divisor.h"
#include "core/scratch.h"
#include "hadamard/hadamard_transform.h"

namespace fastops::hadamard {

// A pass sees the tensor as [rows, width]. A tile is `tile_rows` by 2^column_bits of that, stored
// densely. The pass transforms the low `bits` bits of the row number, and then, if it
// `has_base`, multiplies by the base matrix across the rest.
struct Pass {
  Array from, to;
  Array signs_before, signs_after;  // empty if this pass has none
  bool has_base;
  Real scale;
  int64_t rows, width;
  int bits, column_bits, tile_rows, order;
  Divisor<int64_t> by_column_tiles, by_inner, by_length;

  FASTOPS_INLINE int tile_size() const { return tile_rows << column_bits; }
  // The base matrix combines runs of 2^run_bits positions.
  FASTOPS_INLINE int run_bits() const { return column_bits + bits; }
  FASTOPS_INLINE bool contiguous() const { return width == int64_t{1} << column_bits; }
  int64_t tiles() const { return ceil_div(rows, tile_rows) * by_column_tiles.value; }
  FASTOPS_INLINE int64_t sign_of(int64_t element) const {
    return by_length.remainder(by_inner.quotient(element));
  }
};

// Maps positions in one tile to the tensor.
struct Tile {
  int64_t origin, width;
  int column_bits, columns, limit;

  FASTOPS_INLINE Tile(const Pass& pass, int64_t number)
      : width(pass.width), column_bits(pass.column_bits) {
    const int64_t down = pass.by_column_tiles.quotient(number), row = down * pass.tile_rows;
    const int64_t column = (number - down * pass.by_column_tiles.value) << column_bits;
    origin = row * width + column;
    columns = min_of(width - column, 1 << column_bits);
    limit = min_of(pass.rows - row, pass.tile_rows) << column_bits;
  }

  FASTOPS_INLINE int column(int i) const { return i & ((1 << column_bits) - 1); }
  FASTOPS_INLINE bool holds(int i) const { return i < limit && column(i) < columns; }
  // Additive over positions that have no bit in common.
  FASTOPS_INLINE int64_t offset(int i) const { return (i >> column_bits) * width + column(i); }
};

inline constexpr int kSmallestTileBits = 12, kLargestTileBits = 15;
inline constexpr int kLargestDoubleTileBits = 13;  // on a GPU
// Under a base matrix, butterflies stay within runs of 2^10: the share of one warp.
inline constexpr int kWarpTileBits = 10;

// What a device's tiles can be.
struct Tiling {
  int largest_bits;
  Device device;
};

// Holds 16-bit data as float32 from one pass to the next, so that it is rounded once. If it is
// smaller than the tensor, the passes repeat in rounds.
struct Between {
  float* data;
  int64_t elements;
};

// As much as the scratch limit leaves, or nothing if the passes need none.
Between take_between(const Transform& p, Tiling tiling, Arena& arena);

// The passes of every round. A round's last one has the base matrix, if there is one. Passes
// commute, so they may also run `backwards`.
std::vector<Pass> passes_of(const Transform& p, Tiling tiling, const Between& between,
                            bool backwards = false);

}  // namespace fastops::hadamard
