#include "hadamard/cuda/quantized_matmul_plan.h"

#include <bit>

#include "core/strategy.h"
#include "hadamard/cuda/plan.h"

namespace fastops::hadamard {
namespace {

// An H100's. The scratch, and so the order of the sums, must not depend on the GPU at hand.
constexpr int kMultiprocessors = 132;

// bfloat16 has 8 significant bits, float16 11 and float32 24.
int terms_of(DType dtype) { return dtype == DType::bf16 ? 1 : dtype == DType::f16 ? 2 : 3; }

int power_within(int64_t most, int limit) {
  return std::bit_floor<uint64_t>(clamp<int64_t>(most, 1, limit));
}

// Enough warps to fill the GPU once.
MatmulTiling tiling_for(const QuantizedMatmul& p, int64_t rows) {
  MatmulTiling t{.terms = terms_of(p.x.dtype), .warps_across = 1, .warps_along = 1, .splits = 1};
  t.wide = p.format == Format::int4 && p.group % 128 == 0;
  t.x_chunk_bytes = p.length / p.row_bytes * MatmulTiling::kChunkBytes * 2;
  t.x_tiles = std::bit_ceil<uint32_t>(min_of(ceil_div(rows * t.terms, 8), t.wide ? 8 : 4));
  t.rows = 8 * t.x_tiles / t.terms;
  t.x_rows = t.x_tiles == 1 ? rows * t.terms : 8 * t.x_tiles;

  const int64_t tiles = t.tiles(rows, p.units);
  const int least_split_bytes = part_size(512, 64);
  t.splits =
      clamp<int64_t>(kMultiprocessors / tiles, 1, max_of(p.row_bytes / least_split_bytes, 1));
  const int resident = t.x_tiles >= 4 ? 8 : 16;
  t.warps_along = min_of(power_within(kMultiprocessors * resident / tiles, resident),
                         std::bit_ceil<uint32_t>(t.steps(p.row_bytes)));
  if (t.shared_bytes(p.length) > least_shared_bytes()) t.warps_along /= 2;
  if (tiles > kMultiprocessors) t.warps_across = max_of(4 / t.warps_along, 1);
  t.splits = ceil_div(p.row_bytes, t.steps(p.row_bytes) * t.chunks() * MatmulTiling::kChunkBytes);
  return t;
}

// The same, but that each block rotates x. They all do the same work, so there are few of them.
MatmulTiling rotating(const QuantizedMatmul& p, MatmulTiling t) {
  t.rotates = true, t.splits = 1;
  t.warps_across = std::bit_ceil<uint64_t>(
      min_of(ceil_div(p.units, MatmulTiling::kWarpUnits * kMultiprocessors), 8));
  t.warps_along = 8 / t.warps_across;
  return t;
}

MatmulTiling choose_tiling(const QuantizedMatmul& p, int64_t rows, bool by_transform) {
  const MatmulTiling apart = tiling_for(p, rows), together = rotating(p, apart);
  const bool fits = !by_transform && apart.x_tiles == 1 &&
                    together.shared_bytes(p.length) <= least_shared_bytes();
  const bool wins = rows * p.length <= 8192 && together.tiles(rows, p.units) <= kMultiprocessors;
  return choose<MatmulTiling>({
      {together, "hadamard.matmul.cuda.rotated_in_each_block", fits, wins},
      {apart, "hadamard.matmul.cuda.rotated_once", true},
  });
}

}  // namespace

CudaMatmulPlan::CudaMatmulPlan(const QuantizedMatmul& p, void* scratch) {
  const bool small_power = std::has_single_bit<uint32_t>(p.block) && p.block <= 32768;
  rotation = choose<MatmulRotation>({
      {MatmulRotation::in_one_launch, "hadamard.matmul.cuda.in_one_launch", small_power},
      {MatmulRotation::by_transform, "hadamard.matmul.cuda.by_transform", true},
  });
  const bool by_transform = rotation == MatmulRotation::by_transform;
  const int rotated_bytes = max_of(2 * terms_of(p.x.dtype), 4);
  round = p.round(rotated_bytes + (by_transform ? 8 : 0));

  Arena arena(scratch);
  const int64_t elements = round * p.length;
  const int chunks = p.row_bytes / MatmulTiling::kChunkBytes;
  int64_t term_bytes = 0;
  // A tile's terms, and the scales, are counted in 32 bits.
  if (p.row_bytes % MatmulTiling::kChunkBytes == 0 && chunks % p.groups == 0 &&
      p.length <= 1 << 23 && p.units * p.groups < 1 << 30) {
    tiling = choose_tiling(p, round, by_transform);
    const int64_t tiles = tiling.splits > 1 ? tiling.tiles(round, p.units) : 0;
    partial_sums = arena.take<float>(tiles * tiling.splits * tiling.rows * tiling.units());
    arrivals = arena.take<uint32_t>(tiles);
    term_bytes = tiling.tiles(round, 1) * tiling.x_rows * p.length * 2;
  }
  rotated = arena.take<char>(max_of(elements * 4, term_bytes));
  if (by_transform) {
    before_transform = arena.take<float>(elements);
    after_transform = arena.take<float>(elements);
    transform_scratch = arena.take<char>(CudaBuffers(transform(p.part(0, round))).bytes);
  }
  bytes = arena.bytes();
}

MatmulCores CudaMatmulPlan::cores(bool has_tensor_code) const {
  return choose<MatmulCores>({
      {MatmulCores::tensor, "hadamard.matmul.cuda.tensor", has_tensor_code && tiling.terms},
      {MatmulCores::plain, "hadamard.matmul.cuda.plain", true},
  });
}

Transform CudaMatmulPlan::transform(const QuantizedMatmul& part) const {
  return rotation_of({before_transform, DType::f32}, {after_transform, DType::f32},
                     part.rows * part.length, part.block);
}

}  // namespace fastops::hadamard
