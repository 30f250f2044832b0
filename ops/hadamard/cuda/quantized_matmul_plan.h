// How a GPU multiplies by packed weights, and the scratch that it needs.
#pragma once

#include "hadamard/quantized_matmul.h"

namespace fastops::hadamard {

// How tensor cores share out the work. x is held as bfloat16 *terms* that add up to it, each a row
// of its own. A *chunk* is 16 bytes of a row of codes. In each part of a *step*, a warp multiplies
// 4 chunks of 32 such rows by `x_tiles` times 8 rows of terms. A block's warps lie side by side
// across the units and along the rows, and `splits` blocks share the rows' length.
struct MatmulTiling {
  static constexpr int kChunkBytes = 16, kWarpChunks = 4, kWarpUnits = 32;
  static constexpr int kRotationBytes = 21504;  // of shared memory
  int terms, x_tiles, warps_across, warps_along, splits;
  int rows, x_rows;   // of x in a tile, and of terms. Those are stored as [tile][chunk][row]
  int x_chunk_bytes;  // of one row of terms, for one chunk
  bool wide;          // int4 in groups of a multiple of four chunks
  bool rotates;       // each block rotates all of x for itself; it then has 8 warps

  // As many as there are registers for.
  static FASTOPS_INLINE constexpr int parts(int x_tiles) { return x_tiles == 1 ? 2 : 1; }
  FASTOPS_INLINE int units() const { return kWarpUnits * warps_across; }
  FASTOPS_INLINE int chunks() const { return kWarpChunks * parts(x_tiles) * warps_along; }
  FASTOPS_INLINE int threads() const { return 32 * warps_across * warps_along; }
  int64_t tiles(int64_t all_rows, int64_t all_units) const {
    return ceil_div(all_rows, rows) * ceil_div(all_units, units());
  }
  int steps(int row_bytes) const { return ceil_div(row_bytes, kChunkBytes * chunks() * splits); }

  // Shared memory holds the codes that lanes trade, and what a rotation needs; at the end, the
  // sums.
  FASTOPS_INLINE int trade_bytes() const {
    return wide ? 0 : threads() * kWarpChunks * kChunkBytes;
  }
  FASTOPS_INLINE int sum_pitch() const { return (units() + 4) * 4; }  // against bank conflicts
  int shared_bytes(int length) const {
    const int rotation = rotates ? x_rows * length * 2 + kRotationBytes : 0;
    return max_of(trade_bytes() + rotation, warps_along * 8 * x_tiles * sum_pitch());
  }
};

enum class MatmulCores {
  tensor,  // for groups of whole chunks; wins wherever it is possible
  plain,   // serves every group and GPU
};

// What rotates x.
enum class MatmulRotation {
  in_one_launch,  // wins for the blocks that it takes: powers of two, up to 32768
  by_transform,   // the transform's own kernels; serves every block
};

struct CudaMatmulPlan {
  MatmulRotation rotation;
  MatmulTiling tiling{};  // no terms if tensor cores cannot serve
  int64_t round;          // rows

  void* rotated;  // as terms, or as float32
  float *before_transform = nullptr, *after_transform = nullptr;
  void* transform_scratch = nullptr;
  float* partial_sums = nullptr;  // of each split
  uint32_t* arrivals = nullptr;   // for each tile, the splits that have finished
  int64_t bytes;

  // With no scratch it only counts.
  explicit CudaMatmulPlan(const QuantizedMatmul& p, void* scratch = nullptr);

  MatmulCores cores(bool has_tensor_code) const;
  Transform transform(const QuantizedMatmul& part) const;
};

}  // namespace fastops::hadamard
