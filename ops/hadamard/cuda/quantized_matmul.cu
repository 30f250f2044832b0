// The product with packed weights on the GPU: one launch multiplies, and unless x is tiny, one
// before it rotates.
#include "hadamard/cuda/packed_tile.cuh"
#include "hadamard/cuda/plan.h"
#include "hadamard/cuda/rotate_rows.cuh"

namespace fastops::hadamard {
namespace {

template <class F, int kXTiles, bool kWide, bool kRotates>
__global__ void FASTOPS_LAUNCH_BOUNDS(kXTiles >= 4 ? 256 : 512, 1)
    multiply_on_tensor_cores(const __grid_constant__ PackedJob job) {
#if __CUDA_ARCH__ >= 800
  PackedTile<F, kXTiles, kWide, kRotates>(job).run();
#endif
}

constexpr int kPlainRows = 4;

// A warp multiplies one row of the weights by a few of x.
template <class F>
__global__ void __launch_bounds__(kBlock)
    multiply_on_plain_cores(const __grid_constant__ QuantizedMatmul p, const float* rotated,
                            Divisor<int> by_group, Divisor<int64_t> by_units) {
  const int64_t warp = thread_index() / kWarp, unit = by_units.remainder(warp);
  const int64_t first = by_units.quotient(warp) * kPlainRows;
  if (first >= p.rows) return;
  const int lane = threadIdx.x % kWarp, rows = min_of(p.rows - first, kPlainRows);
  const float* x = rotated + first * p.length;
  float sums[kPlainRows] = {};
  if (constexpr int kPerWord = 32 / F::kBits; p.group % kPerWord == 0) {
    const auto* words = reinterpret_cast<const uint32_t*>(p.codes + unit * p.row_bytes);
#pragma unroll 2
    for (int k = lane * kPerWord; k < p.length; k += kWarp * kPerWord) {
      const uint32_t word = words[k / kPerWord];
      const float step = p.step<F>(unit, by_group.quotient(k));
#pragma unroll
      for (int r = 0; r < kPlainRows; ++r) {
        if (r >= rows) break;
        const auto values = load_pack<kPerWord>(x + r * p.length + k);
        float sum = 0;
#pragma unroll
        for (int i = 0; i < kPerWord; ++i) sum += F::value(word >> i * F::kBits) * values[i];
        sums[r] += sum * step;
      }
    }
  } else {
    for (int k = lane; k < p.length; k += kWarp) {
      const float weight = p.weight<F>(unit, k);
#pragma unroll
      for (int r = 0; r < kPlainRows; ++r) sums[r] += r < rows ? weight * x[r * p.length + k] : 0;
    }
  }
  float mine = 0;
#pragma unroll
  for (int r = 0; r < kPlainRows; ++r) {
    for (int step = 1; step < kWarp; step *= 2)
      sums[r] += __shfl_xor_sync(kAllLanes, sums[r], step);
    if (r == lane) mine = sums[r];
  }
  if (lane < rows) p.y.set((first + lane) * p.units + unit, mine);
}

RowRotation rotation_job(const QuantizedMatmul& p) {
  return {.x = p.x,
          .signs = p.signs,
          .scale = p.norm(),
          .elements = static_cast<int>(p.rows * p.length),
          .block = p.block,
          .sign_step = kBlock % p.length,
          .by_length = Divisor<int>(p.length)};
}

// Fills the plan's `rotated`, and clears its arrivals.
void rotate(const QuantizedMatmul& p, const CudaMatmulPlan& plan, bool as_terms, Stream stream) {
  if (as_terms && plan.tiling.rotates) return;
  RowRotation job = rotation_job(p);
  const Grid grid{ceil_div(job.elements, RowRotation::kTile), kBlock, MatmulTiling::kRotationBytes};
  if (plan.rotation == MatmulRotation::by_transform) {
    job.block = 1, job.to = plan.before_transform;
    launch(rotate_rows, grid, stream, job);
    run_on_cuda(plan.transform(p), plan.transform_scratch, stream);
    job.x = {plan.after_transform, DType::f32}, job.signs = nullptr, job.scale = 1;
  }
  job.to = plan.rotated;
  if (as_terms) job.t = plan.tiling, job.by_tile_rows = Divisor<int>(plan.tiling.rows);
  // Tiles are split only if they are fewer than a block has threads.
  job.cleared = plan.arrivals,
  job.cleared_count = plan.arrivals ? plan.tiling.tiles(p.rows, p.units) : 0;
  launch(rotate_rows, grid, stream, job);
}

template <class F, bool kWide = false, int kXTiles = 1>
void launch_tiles(const QuantizedMatmul& p, const CudaMatmulPlan& plan, Stream stream) {
  const MatmulTiling& t = plan.tiling;
  if constexpr (std::is_same_v<F, Integers<4>> && !kWide && kXTiles == 1) {
    if (t.wide) return launch_tiles<F, true>(p, plan, stream);
  }
  if constexpr (kXTiles < (kWide ? 8 : 4)) {
    if (t.x_tiles > kXTiles) return launch_tiles<F, kWide, 2 * kXTiles>(p, plan, stream);
  }
  RowRotation rotation = rotation_job(p);
  rotation.t = t, rotation.by_tile_rows = Divisor<int>(t.rows);
  const PackedJob job{
      .p = p,
      .t = t,
      .terms = static_cast<const char*>(plan.rotated),
      .partial_sums = plan.partial_sums,
      .arrivals = plan.arrivals,
      .steps = t.steps(p.row_bytes),
      .across_bits = ceil_log2(t.warps_across),
      .along_bits = ceil_log2(t.warps_along),
      .by_group_chunks = Divisor<int>(p.row_bytes / p.groups / MatmulTiling::kChunkBytes),
      .by_unit_tiles = Divisor<int>(t.tiles(1, p.units)),
      .rotation = rotation};
  const Grid grid{t.tiles(p.rows, p.units), t.threads(), t.shared_bytes(p.length), t.splits};
  launch(t.rotates ? multiply_on_tensor_cores<F, kXTiles, kWide, kXTiles == 1>
                   : multiply_on_tensor_cores<F, kXTiles, kWide, false>,
         grid, stream, job);
}

}  // namespace

void run_on_cuda(const QuantizedMatmul& p, void* scratch, Stream stream) {
  const CudaMatmulPlan plan(p, scratch);
  const bool on_tensor_cores = plan.cores(has_tensor_code()) == MatmulCores::tensor;
  for (int64_t first = 0; first < p.rows; first += plan.round) {
    const QuantizedMatmul part = p.part(first, min_of(plan.round, p.rows - first));
    rotate(part, plan, on_tensor_cores, stream);
    visit_format(p.format, [&]<class F>(F) {
      if (on_tensor_cores) return launch_tiles<F>(part, plan, stream);
      launch(multiply_on_plain_cores<F>,
             grid_for(ceil_div(part.rows, kPlainRows) * p.units * kWarp), stream, part,
             static_cast<const float*>(plan.rotated), Divisor<int>(p.group),
             Divisor<int64_t>(p.units));
    });
  }
}

void clear_on_cuda(void* y, int64_t bytes, Stream stream) { fill_bytes(y, 0, bytes, stream); }

}  // namespace fastops::hadamard
