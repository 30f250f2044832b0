// The grid's gradient for pixels on a lattice, without atomics: results repeat, and the time does
// not depend on the picture.
#include "bilateral/cuda/sums.cuh"

namespace fastops::bilateral {
namespace {

constexpr int kBatch = 4;  // rows that a lane loads before it sums them

// Takes the fastest digit off a mixed-radix number.
__device__ __forceinline__ int take_digit(uint32_t& number, uint32_t radix) {
  const uint32_t rest = number / radix, digit = number - rest * radix;
  number = rest;
  return digit;
}

template <class A>
__device__ __forceinline__ A tent_weight(A distance) {
  if constexpr (std::is_same_v<A, float>) return __saturatef(1 - fabsf(distance));
  return fmax(1 - fabs(distance), A(0));
}

template <class A>
__device__ __forceinline__ A mix_in_cell(const Axis& axis, int pixel, int cell) {
  return clamp(position(axis, A(pixel)) - cell, 0, cell < axis.nodes - 1);
}

// A lane walks down one column of a tile, so its weights in x are constant and wait until the end.
// It adds each pixel to all depths of the slab, most with weight 0: registers cannot be indexed,
// and these multiplications cost less than sums in shared memory.
template <class T, bool kApply>
__global__ void __launch_bounds__(kSumWarps* kWarp, sizeof(T) == 8 ? 2 : 4)
    sum_tiles(const __grid_constant__ Problem p, const __grid_constant__ Tiling tiling,
              uint32_t warps, Wide<T>* sums) {
  using A = Wide<T>;
  __shared__ Transposer<A> transposers[kSumWarps];
  const int lane = threadIdx.x % kWarp;
  const uint32_t warp = thread_index() / kWarp;
  if (warp >= warps) return;
  uint32_t item = warp;
  const int part = take_digit(item, p.row_quads), row = take_digit(item, p.rows);
  const int slab = take_digit(item, tiling.slabs);
  const int tile_x = take_digit(item, tiling.x.tiles_per_cell),
            cell_x = take_digit(item, p.x.nodes);
  const int tile_y = take_digit(item, tiling.y.tiles_per_cell),
            cell_y = take_digit(item, p.y.nodes);
  const int left = tiling.x.begin(cell_x) + tile_x * tiling.x.tile;
  const int top = tiling.y.begin(cell_y) + tile_y * tiling.y.tile;
  const int right = tiling.x.begin(cell_x + 1);
  const int bottom = lesser(top + tiling.y.tile, tiling.y.begin(cell_y + 1));
  if (left >= right || top >= bottom) return;

  const int x = left + lane % tiling.x.tile, lane_y = lane >> tiling.lane_bits;
  const int y_step = kWarp >> tiling.lane_bits;
  const int64_t first_pixel = (int64_t{item} * p.height + top + lane_y) * p.width + x;
  const int64_t stride = int64_t{y_step} * p.width;
  const T* guide_at = pixel_in<T>(p.guide, first_pixel, 1);
  const T* input_at = pixel_in<T>(p.input, first_pixel, p.inputs);
  const T* backprop_at = pixel_in<T>(p.backprop, first_pixel, p.outputs);
  const int lane_bottom = x < right ? bottom - lane_y : top;

  Quad<A> totals[2][kSlab] = {};
  for (int y = top; y < bottom; y += kBatch * y_step) {
    A guide[kBatch], factor[kBatch];
    Quad<A> values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      guide[i] = 0, factor[i] = 0, values[i] = {};
      if (y + i * y_step < lane_bottom) {
        guide[i] = widen(*guide_at);
        factor[i] = kApply ? widen(backprop_at[row]) : 1;
        values[i] = kApply ? input_quad(p, input_at, part) : column_quad(p, backprop_at, part);
      }
      guide_at += stride, input_at += stride * p.inputs, backprop_at += stride * p.outputs;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const A z = clamp(position(p.z, finite(guide[i])), 0, p.z.nodes - 1) - slab * kSlab;
      if (tiling.slabs > 1 && __all_sync(kAllLanes, z <= -1 || z >= kSlab)) continue;
      const A whole = z * 0 + factor[i];  // carries a NaN guide, which the weights drop
      const A upper = whole * mix_in_cell<A>(p.y, y + i * y_step + lane_y, cell_y);
      Quad<A> shares[2];
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        shares[0][c] = values[i][c] * (whole - upper), shares[1][c] = values[i][c] * upper;
      }
#pragma unroll
      for (int depth = 0; depth < kSlab; ++depth) {
        const A weight = tent_weight(z - depth);
#pragma unroll
        for (int c = 0; c < 8; ++c) totals[c / 4][depth][c % 4] += weight * shares[c / 4][c % 4];
      }
    }
  }

  Transposer<A>& transposer = transposers[threadIdx.x / kWarp];
  const A mix_x = mix_in_cell<A>(p.x, x, cell_x);
#pragma unroll
  for (int upper_y = 0; upper_y < 2; ++upper_y) {
    transposer.put(totals[upper_y]);
    A to_left = 0, to_right = 0;
#pragma unroll 8
    for (int from = 0; from < kWarp; ++from) {
      const A sum = transposer.get(from), mix = __shfl_sync(kAllLanes, mix_x, from);
      to_left += sum - sum * mix, to_right += sum * mix;
    }
    A* to = sums + (int64_t{warp} * 4 + 2 * upper_y) * kSums + lane;
    to[0] = to_left, to[kSums] = to_right;
  }
}

// A block adds up one slab and quad of one node column, from the tiles of the four cells around it.
// Its warps share those tiles out, and a lane has one depth and channel.
template <class T>
__global__ void add_tiles(const __grid_constant__ Problem p, const __grid_constant__ Tiling tiling,
                          const Wide<T>* sums) {
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;
  uint32_t grid = blockIdx.x;
  const int quad = take_digit(grid, p.quads()), slab = take_digit(grid, tiling.slabs);
  const int node_x = take_digit(grid, p.x.nodes), node_y = take_digit(grid, p.y.nodes);
  const int64_t x_stride = tiling.slabs * p.quads() * 4 * kSums;
  const int64_t y_stride = x_stride * p.x.nodes * tiling.x.tiles_per_cell;

  double total = 0;
  const int64_t end = p.grid_index ? p.batch : grid + 1;
  for (int64_t item = p.grid_index ? 0 : grid; item < end; ++item) {
    if (p.grid_of(item) != grid) continue;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const int cell_y = node_y - corner / 2, cell_x = node_x - corner % 2;
      if (cell_y < 0 || cell_x < 0) continue;
      const Wide<T>* cell = sums +
                            (item * p.y.nodes + cell_y) * tiling.y.tiles_per_cell * y_stride +
                            cell_x * tiling.x.tiles_per_cell * x_stride +
                            ((slab * p.quads() + quad) * 4 + corner) * kSums + lane;
      const int across = tiling.x.tiles_in(cell_x), tiles = across * tiling.y.tiles_in(cell_y);
#pragma unroll 2
      for (int tile = warp; tile < tiles; tile += warps) {
        total += cell[tile / across * y_stride + tile % across * x_stride];
      }
    }
  }

  double* totals = shared_memory<double>();
  totals[threadIdx.x] = total;
  __syncthreads();
  const int depth = slab * kSlab + lane / 4;
  if (warp > 0 || depth >= p.z.nodes) return;
  for (int other = 1; other < warps; ++other) total += totals[other * kWarp + lane];
  const int64_t column = (int64_t{grid} * p.y.nodes + node_y) * p.x.nodes + node_x;
  store_sum<T>(p, column * p.z.nodes + depth, quad, lane % 4, total);
}

}  // namespace

void splat_tiles(const Problem& p, const CudaBuffers& buffers, Stream stream) {
  const Tiling& tiling = buffers.tiling;
  const int64_t warps = tiling.warps(p);
  require(warps <= INT32_MAX, "the image has too many tiles for one GPU launch; split the batch");
  // The quads of a tile read the same pixels, so they belong in one block.
  const int block_warps = p.quads() % 3 == 0 ? 3 : kSumWarps;
  const int64_t cell_tiles = int64_t{tiling.x.tiles_per_cell} * tiling.y.tiles_per_cell;
  const int adders = clamp(cell_tiles / 6, 1, 16) * kWarp;
  visit_float(p.dtype, [&](auto tag) {
    using T = decltype(tag);
    auto* sums = reinterpret_cast<Wide<T>*>(buffers.sums);
    launch(p.apply ? sum_tiles<T, true> : sum_tiles<T, false>,
           {ceil_div(warps, block_warps), block_warps * kWarp}, stream, p, tiling, warps, sums);
    launch(add_tiles<T>,
           {p.grids * p.y.nodes * p.x.nodes * tiling.slabs * p.quads(), adders,
            adders * int{sizeof(double)}},
           stream, p, tiling, sums);
  });
}

}  // namespace fastops::bilateral
