// Splits a transform into passes over tiles that fit on chip. Both devices follow this plan.
#pragma once

#include "core/divisor.h"
#include "core/op.h"
#include "core/scratch.h"

namespace fastops::hadamard {

double parse_scale(const std::string& text);

// A checked call that is not empty. The tensor is [outer, order * 2^bits, inner].
struct Problem {
  Array x, y, signs;
  int64_t elements, length, inner;
  int order, bits;
  bool has_base, transpose;
  double scale;
  std::string given_base;

  explicit Problem(const Call& call);

  int padded_order() const { return round_up(order, 4); }
  // As [i / 4][k][i % 4]: true where output i takes input k with a minus sign.
  std::vector<bool> base_minus_signs() const;
};

// A pass sees the tensor as [rows, width]. A tile is `tile_rows` by 2^column_bits of that, stored
// densely. The pass transforms the low `bits` bits of the row number, and then, if `order` is not
// 0, multiplies by the base matrix across the rest.
struct Pass {
  Array from, to, signs_before, signs_after;
  Real scale;
  int64_t rows, width;
  int bits, column_bits, tile_rows, order;
  Divisor<int64_t> by_column_tiles, by_inner, by_length;

  FASTOPS_INLINE int tile_size() const { return tile_rows << column_bits; }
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
// Under a base matrix, butterflies stay within runs of 2^10: the share of one warp.
inline constexpr int kWarpTileBits = 10;

// On a GPU, a tile fills at most the registers of one block, and this much shared memory.
int cuda_tile_bits(DType dtype, int shared_bytes);

// `between` holds 16-bit data as float32 from one pass to the next, so that it is rounded once.
std::vector<Pass> plan(const Problem& p, int largest_tile_bits, float* between = nullptr);

struct Buffers {
  char* matrix;
  float* between;
  char* workers;  // on the CPU, two tiles for each

  static constexpr int64_t kWorkerElements = 2 << kLargestTileBits;
  Buffers(Arena& arena, const Problem& p, Device device);
};

}  // namespace fastops::hadamard
