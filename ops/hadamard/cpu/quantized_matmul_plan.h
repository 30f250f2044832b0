// How a CPU multiplies by packed weights, and the scratch that it needs.
#pragma once

#include "hadamard/quantized_matmul.h"

namespace fastops::hadamard {

// How the weights reach the products.
enum class CpuWeights {
  for_each_row,   // decoded in registers for each row of x; wins for one or two rows
  for_each_tile,  // the same for a few rows at a time; wins for few rows, with 32 registers
  by_vectors,     // decoded into a panel, which many rows use; needs groups of whole 32-bit words
  one_by_one,     // the same for any group
};

struct CpuMatmulPlan {
  // A *panel* is kPanelUnits rows of the weights, or a piece of those. A worker sums a *patch* of
  // y.
  static constexpr int kPanelUnits = 4, kPiece = 1024, kPatchUnits = 128, kPatchRows = 96;
  static constexpr int kWidestVector = 16, kLongestChunk = 8 * kWidestVector, kMostTileRows = 4;
  static constexpr int kWorkerFloats = kPanelUnits * kPiece + kPatchRows * kPatchUnits;

  CpuWeights weights;
  int64_t round;  // rows
  int64_t tasks;  // the most for one round
  // Loads of whole vectors pass the end of a row. From this one on, they read a padded copy.
  int64_t first_copied;
  int64_t copied_code_bytes, copied_scale_bytes;

  float *rotated, *interleaved, *workers;
  int32_t *chunk_groups, *lane_groups;
  uint8_t *copied_codes, *copied_scales;
  void* transform_scratch;
  int64_t bytes;

  // With no scratch it only counts.
  explicit CpuMatmulPlan(const QuantizedMatmul& p, void* scratch = nullptr);

  // From x to `rotated`.
  Transform rotation(const QuantizedMatmul& part) const;
};

}  // namespace fastops::hadamard
