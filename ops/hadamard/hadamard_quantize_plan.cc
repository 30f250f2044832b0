#include <bit>

#include "core/cpu/parallel.h"
#include "core/strategy.h"
#include "hadamard/cpu/plan.h"
#include "hadamard/cuda/plan.h"
#include "hadamard/hadamard_quantize.h"

namespace fastops::hadamard {
namespace {

// A round's values, their maxima and the transform's scratch together stay below 64 MB.
constexpr int64_t kRoundElements = 1 << 22;

Transform staged_rotation(const Quantization& q, const QuantizationPlan& plan, bool back) {
  const Array rotated(plan.values, DType::f32), unrotated(plan.unrotated, DType::f32);
  return rotation_of(back ? rotated : unrotated, back ? unrotated : rotated, q.elements, q.block, 1,
                     back);
}

// A GPU's thread takes 32 neighbours with one scale, and counts signs in 32 bits.
bool fits_a_gpu_tile(const Quantization& q, int tile_bits) {
  return q.group % 32 == 0 && q.length < 1 << 30 &&
         shared_bytes_of_tile(tile_bits) <= least_shared_bytes();
}

}  // namespace

QuantizationPlan::QuantizationPlan(const Quantization& q, Device device, void* scratch) {
  const bool cpu = device == Device::cpu;
  const int bits = max_of(ceil_log2(q.unit), kSmallestTileBits);
  const bool fits = std::has_single_bit<uint64_t>(q.block) && bits <= kLargestTileBits &&
                    (cpu || fits_a_gpu_tile(q, bits));
  rotation = choose<Rotation>({
      {Rotation::fused, "hadamard.quantize.fused", fits},
      {Rotation::in_steps, "hadamard.quantize.in_steps", true},
  });
  Arena arena(scratch);
  if (rotation == Rotation::fused) {
    tile_bits = bits;
    tile = (1 << bits) / q.unit * q.unit;
    values = arena.take<float>(cpu ? workers_for(cpu_tasks(q.elements)) << bits : 0);
  } else {
    const int64_t slab = q.signs ? q.length : q.unit;  // a round starts at the first sign
    round = min_of(max_of(part_size(kRoundElements, 1 << 12) / slab, 1) * slab, q.elements);
    values = arena.take<float>(round);
    unrotated = arena.take<float>(round);
    largest = arena.take<uint32_t>(cpu ? 0 : round / q.group);
    const Transform most = staged_rotation(q.part(0, round), *this, false);
    transform_scratch = arena.take<char>(cpu ? CpuBuffers(most).bytes : CudaBuffers(most).bytes);
  }
  bytes = arena.bytes();
}

void run_in_steps(const Quantization& q, const QuantizationPlan& plan, const Steps& steps) {
  for (int64_t first = 0; first < q.elements; first += plan.round) {
    const Quantization part = q.part(first, min_of(plan.round, q.elements - first));
    if (q.x) steps.load(part), steps.transform(staged_rotation(part, plan, false));
    steps.recode(part);
    if (q.y) steps.transform(staged_rotation(part, plan, true)), steps.store(part);
  }
}

}  // namespace fastops::hadamard
