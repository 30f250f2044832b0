#include "hadamard/cuda/plan.h"

#include <algorithm>

#include "core/strategy.h"
#include "hadamard/base.h"

namespace fastops::hadamard {
namespace {

// A tile fills at most the registers of one block, and this much shared memory.
Tiling cuda_tiling(DType dtype, int shared_bytes) {
  const int bytes = computed_size_of(dtype);
  int bits = part_size(bytes == 8 ? kLargestDoubleTileBits : kLargestTileBits, kSmallestTileBits);
  while (bits > kSmallestTileBits && bytes << bits > shared_bytes) --bits;
  return {bits, Device::cuda};
}

// The data-centre GPUs. On the others TF32 is at most twice as fast, and takes two or three terms.
bool tf32_is_fast(const GpuLimits& gpu) {
  return gpu.capability == 80 || gpu.capability == 90 || gpu.capability / 10 == 10;
}

bool suits_panels(const Transform& p) {
  return p.inner == 1 && p.x.dtype == p.y.dtype && p.x.dtype != DType::f64 &&
         p.bits >= Panels::kLeastColumnBits && Panels(p).rows <= kLargestOrder;
}

// Their work grows with their rows. Float32 takes three terms, and gains only from a large base.
bool panels_win(const Transform& p) {
  const int rows = Panels(p).rows;
  if (p.x.dtype == DType::f32) return p.order >= 64 && rows <= 2 * p.order;
  return rows <= max_of(512, 4 * p.order);
}

int cuda_matrix_bytes(const Transform& p) {
  if (!p.has_base) return 0;
  return max_of(packed_entries(p.order) * computed_size_of(p.x.dtype),
                suits_panels(p) ? Panels(p).matrix_bytes() : 0);
}

}  // namespace

#ifndef FASTOPS_WITH_CUDA
int least_shared_bytes() { return kSharedBytesOfT4; }
#endif

CudaBuffers::CudaBuffers(const Transform& p, void* scratch) {
  Arena arena(scratch);
  matrix = arena.take<char>(cuda_matrix_bytes(p));
  between = take_between(p, cuda_tiling(p.x.dtype, least_shared_bytes()), arena);
  bytes = arena.bytes();
  if (between.elements < p.elements) return;

  const bool output_is_free =
      p.x.dtype == p.y.dtype && cuda_matrix_bytes(p) <= p.elements * size_of(p.y.dtype);
  home = choose<MatrixHome>({
      {MatrixHome::output, "hadamard.cuda.matrix_in_output", output_is_free,
       bytes > p.scratch_limit},
      {MatrixHome::scratch, "hadamard.cuda.matrix_in_scratch", true},
  });
  if (home == MatrixHome::scratch) return;
  matrix = p.y.as<char>();
  between.data = static_cast<float*>(scratch);
  bytes = between.elements * sizeof(float);
}

CudaPlan plan_on_gpu(const Transform& p, const CudaBuffers& buffers, const GpuLimits& gpu,
                     bool has_tensor_code) {
  const bool in_output = buffers.home == MatrixHome::output;
  // Larger tiles could merge the pass that reads the matrix with the one that writes over it.
  const Tiling tiling = cuda_tiling(p.x.dtype, in_output ? least_shared_bytes() : gpu.shared_bytes);
  CudaPlan plan{passes_of(p, tiling, buffers.between, in_output), CudaProduct::none};
  if (!p.has_base) return plan;
  const bool panels = has_tensor_code && !in_output && suits_panels(p) &&
                      Panels(p).shared_bytes() <= gpu.shared_bytes;
  // A warp's products take four rows of 32 columns.
  const bool tensor_cores = has_tensor_code && traits_of(p.x.dtype).computed_in == DType::f32 &&
                            p.order >= 4 &&
                            std::ranges::find_if(plan.passes, &Pass::has_base)->run_bits() >= 5;
  plan.product = choose<CudaProduct>({
      {CudaProduct::panels, "hadamard.cuda.panels", panels, panels && panels_win(p)},
      {CudaProduct::tensor_cores, "hadamard.cuda.tensor_cores", tensor_cores, tf32_is_fast(gpu)},
      {CudaProduct::threads, "hadamard.cuda.threads", true},
  });
  if (plan.product == CudaProduct::panels) plan.passes.clear();
  return plan;
}

}  // namespace fastops::hadamard
