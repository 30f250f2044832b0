#include "hadamard/plan.h"

#include "core/cpu/parallel.h"
#include "core/strategy.h"
#include "hadamard/base.h"

namespace fastops::hadamard {
namespace {

// Scratch is sized with no GPU at hand, so for the one that needs the most passes.
constexpr int kLeastSharedBytes = 64 << 10;

int cpu_tile_bits() { return part_size(kLargestTileBits, kSmallestTileBits); }
int64_t cpu_tasks(const Transform& p) {
  return max_of(p.elements / part_size(1 << 16, 1 << 10), 1);
}

// A tile fills at most the registers of one block, and this much shared memory.
int cuda_tile_bits(DType dtype, int shared_bytes) {
  const int bytes = computed_size_of(dtype);
  int bits = part_size(bytes == 8 ? kLargestDoubleTileBits : kLargestTileBits, kSmallestTileBits);
  while (bits > kSmallestTileBits && bytes << bits > shared_bytes) --bits;
  return bits;
}

// As many elements as fit in `bytes`, in equal rounds of whole transforms.
int64_t round_elements(const Transform& p, int64_t bytes) {
  // A round must also start at the first sign.
  const int64_t slab = (p.has_signs ? p.length : int64_t{p.order} << p.bits) * p.inner;
  const int64_t slabs = p.elements / slab;
  const int64_t most = part_size(max_of(bytes / int{sizeof(float)} / slab, 1), 2);
  return ceil_div(slabs, ceil_div(slabs, most)) * slab;
}

// The data-centre GPUs. On the others TF32 is at most twice as fast, and takes two or three terms.
bool tf32_is_fast(const GpuLimits& gpu) {
  return gpu.capability == 80 || gpu.capability == 90 || gpu.capability / 10 == 10;
}

}  // namespace

Buffers::Buffers(Arena& arena, const Transform& p, Device device) {
  const bool cpu = device == Device::cpu;
  const int bytes = computed_size_of(p.x.dtype);
  matrix = arena.take<char>(p.has_base ? packed_entries(p.order) * bytes : 0);
  workers = arena.take<char>(cpu ? workers_for(cpu_tasks(p)) * kWorkerElements * bytes : 0);
  const int tile_bits = cpu ? cpu_tile_bits() : cuda_tile_bits(p.x.dtype, kLeastSharedBytes);
  const bool needed = needs_between(p, tile_bits);
  between.elements = needed ? round_elements(p, p.scratch_limit - arena.bytes()) : 0;
  between.data = arena.take<float>(between.elements);
}

CpuPlan plan_on_cpu(const Transform& p, const Between& between, int lanes) {
  CpuPlan plan{passes_of(p, cpu_tile_bits(), between), {}, CpuProduct::none, cpu_tasks(p)};
  plan.load = choose<CpuLoad>({
      {CpuLoad::direct, "hadamard.cpu.direct", plan.passes.front().contiguous()},
      {CpuLoad::gathered, "hadamard.cpu.gathered", true},
  });
  if (!p.has_base) return plan;
  const int columns = 1 << plan.passes.back().run_bits();
  plan.product = choose<CpuProduct>({
      {CpuProduct::two_vectors, "hadamard.cpu.two_vectors", columns >= 2 * lanes},
      {CpuProduct::four_lanes, "hadamard.cpu.four_lanes", true},
  });
  return plan;
}

CudaPlan plan_on_gpu(const Transform& p, const Between& between, const GpuLimits& gpu,
                     bool has_tf32_code) {
  const int tile_bits = cuda_tile_bits(p.x.dtype, gpu.shared_bytes);
  CudaPlan plan{passes_of(p, tile_bits, between), CudaProduct::none};
  if (!p.has_base) return plan;
  // A warp's products take four rows of 32 columns.
  const bool tensor_cores = has_tf32_code && traits_of(p.x.dtype).computed_in == DType::f32 &&
                            p.order >= 4 && plan.passes.back().run_bits() >= 5;
  plan.product = choose<CudaProduct>({
      {CudaProduct::tensor_cores, "hadamard.cuda.tensor_cores", tensor_cores, tf32_is_fast(gpu)},
      {CudaProduct::threads, "hadamard.cuda.threads", true},
  });
  return plan;
}

}  // namespace fastops::hadamard
