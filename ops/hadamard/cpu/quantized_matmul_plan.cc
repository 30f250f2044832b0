#include "hadamard/cpu/quantized_matmul_plan.h"

#include "core/cpu/parallel.h"
#include "core/strategy.h"
#include "hadamard/cpu/plan.h"

namespace fastops::hadamard {

CpuMatmulPlan::CpuMatmulPlan(const QuantizedMatmul& p, void* scratch) {
  const bool whole_words = p.row_bytes % (4 * p.groups) == 0;
  weights = choose<CpuWeights>({
      {CpuWeights::for_each_row, "hadamard.matmul.cpu.for_each_row", whole_words, p.rows <= 2},
      {CpuWeights::for_each_tile, "hadamard.matmul.cpu.for_each_tile", whole_words,
       p.rows <= (cpu_target().vector_bytes == 64 ? 16 : 3)},
      {CpuWeights::by_vectors, "hadamard.matmul.cpu.by_vectors", whole_words},
      {CpuWeights::one_by_one, "hadamard.matmul.cpu.one_by_one", true},
  });
  round = p.round(2 * sizeof(float));
  const int64_t patches = ceil_div(p.units, kPatchUnits) * ceil_div(round, kPatchRows);
  const double products = 1.0 * p.units * p.length * ceil_div(round, 4);
  tasks = clamp<double>(products / part_size(1 << 18, 1 << 8), 1, patches);

  const int64_t passed = max_of(ceil_div(4 * kWidestVector, p.row_bytes),  //
                                ceil_div(kWidestVector, p.groups));
  first_copied = max_of(p.units - passed, 0) / kPanelUnits * kPanelUnits;
  const int64_t copied = round_up(p.units - first_copied, kPanelUnits);
  copied_code_bytes = copied * p.row_bytes + 4 * kWidestVector;
  copied_scale_bytes = (copied * p.groups + kWidestVector) * sizeof(float);

  Arena arena(scratch);
  const int64_t padded = round_up(p.length, kLongestChunk);
  rotated = arena.take<float>(round * p.length);
  interleaved = arena.take<float>((round + kMostTileRows - 1) * padded);
  workers = arena.take<float>(workers_for(tasks) * kWorkerFloats);
  chunk_groups = arena.take<int32_t>(padded / 16);
  lane_groups = arena.take<int32_t>(padded / 4);
  copied_codes = arena.take<uint8_t>(copied_code_bytes);
  copied_scales = arena.take<uint8_t>(copied_scale_bytes);
  transform_scratch = arena.take<char>(CpuBuffers(rotation(p.part(0, round))).bytes);
  bytes = arena.bytes();
}

Transform CpuMatmulPlan::rotation(const QuantizedMatmul& part) const {
  return rotation_of(part.x, {rotated, DType::f32}, part.rows * part.length, part.block,
                     part.norm(), false, {part.signs, DType::f32}, part.length);
}

}  // namespace fastops::hadamard
