// The grid's gradient for pixels on a lattice, without atomics: results repeat.
#include "bilateral/cuda/sums.cuh"

namespace fastops::bilateral {
namespace {

constexpr int kBatch = 4;  // rows that a lane loads before it sums them

// Takes the fastest digit off a mixed-radix number.
__device__ __forceinline__ int take_digit(int& number, const Divisor<int>& radix) {
  const int rest = radix.quotient(number), digit = number - rest * radix.value;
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
  return fmin(fmax(position(axis, A(pixel)) - cell, A(0)), A(cell < axis.nodes - 1));
}

// Where a quad's factors come from. All but the last need no checks on their lanes. `luma` is
// as `rgb`, for a call without a guide, which is never of 16 bits.
enum class Source { rgb, luma, whole_quads, any };

template <Source kSource>
constexpr bool kIsRgb = kSource == Source::rgb || kSource == Source::luma;

// One pixel as it was loaded: its quad of the matrix's gradient is `factor` times `quad`.
template <class T, Source kSource>
struct Pixel {
  using A = Computed<T>;
  T guide, factor, lanes[4];
  Raw<T, 4> quad;

  __device__ __forceinline__ A guide_value() const {
    return kSource == Source::luma ? luma(lanes) : widen(guide);
  }

  __device__ __forceinline__ Quad<A> values(const Splat& p, int part) const {
    const A z = guide_value();
    const bool apply = kSource != Source::whole_quads && p.apply;
    const A scale = z != z ? z : kIsRgb<kSource> || apply ? widen(factor) : 1;
    Quad<A> result;
    if constexpr (kSource == Source::whole_quads) {
      result = quad.widened();
    } else {
      // Lanes past the last column are never stored, so they may as well be the offset's 1.
      const int stored = kIsRgb<kSource> ? 3 : (apply ? p.inputs : p.columns) - 4 * part;
#pragma unroll
      for (int c = 0; c < 4; ++c) result[c] = c < stored ? widen(lanes[c]) : 1;
    }
#pragma unroll
    for (int c = 0; c < 4; ++c) result[c] *= scale;
    return result;
  }
};

// The tensors, from the first pixel of a lane's column on.
template <class T, Source kSource>
struct Column {
  const T *guides, *factors, *quads;
  int factor_stride, quad_stride, stored;

  __device__ __forceinline__ Column(const Splat& p, int64_t pixel, int row, int part)
      : guides(pixel_in<T>(p.guide, pixel, 1)),
        factors(pixel_in<T>(p.backprop, pixel, p.outputs) + row),
        factor_stride(kIsRgb<kSource> ? 3 : p.outputs),
        quad_stride(kIsRgb<kSource> ? 3
                    : p.apply       ? p.inputs
                                    : p.outputs),
        stored(quad_stride - (kIsRgb<kSource> ? 0 : 4 * part)) {
    quads = pixel_in<T>(p.apply ? p.input : p.backprop, pixel, quad_stride) + 4 * part;
  }

  __device__ __forceinline__ void load(uint32_t at, Pixel<T, kSource>& pixel) const {
    // In this form an address is one multiply-add.
    const auto ahead = [at](const T* first, uint32_t stride) {
      return reinterpret_cast<const T*>(reinterpret_cast<const char*>(first) +
                                        uint64_t{at} * uint32_t(stride * sizeof(T)));
    };
    if constexpr (kSource != Source::luma) pixel.guide = __ldg(ahead(guides, 1));
    if constexpr (kSource == Source::whole_quads) {
      pixel.quad = load_raw<4>(ahead(quads, quad_stride));
    } else {
      pixel.factor = __ldg(ahead(factors, factor_stride));
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        if (c < stored) pixel.lanes[c] = __ldg(ahead(quads, quad_stride) + c);
      }
    }
  }
};

// A lane walks down one column of a tile, so its weights in x are constant and wait until the end.
// Its sums for the slab are in registers, which cannot be indexed. So it adds a pixel to every
// depth that the warp's batch touches, most with weight 0: that costs less than shared memory.
template <class T, Source kSource>
__global__ void FASTOPS_LAUNCH_BOUNDS(kSumWarps* kWarp, sizeof(T) == 8 ? 2 : 3)
    sum_tiles(const __grid_constant__ Splat p, const __grid_constant__ Tiling tiling,
              const __grid_constant__ TileBand band, int warps, Computed<T>* sums) {
  using A = Computed<T>;
  __shared__ Transposer<A> transposers[kSumWarps];
  const int lane = threadIdx.x % kWarp, warp = thread_index() / kWarp;
  if (warp >= warps) return;
  int item = warp;
  const int part = take_digit(item, tiling.by_parts), row = take_digit(item, tiling.by_rows);
  const int slab = take_digit(item, tiling.by_slabs);
  const AxisTiles::Span across = tiling.x.span(take_digit(item, tiling.by_x_tiles));
  const AxisTiles::Span down = tiling.y.span(band.first_tile + take_digit(item, band.by_tiles));
  A* to = sums + int64_t{warp} * 4 * kSums + lane;
  if (across.begin >= across.end || down.begin >= down.end) {
    for (int corner = 0; corner < 4; ++corner) to[corner * kSums] = 0;
    return;
  }

  // Lanes past the tile's edge read its last pixels again, with weight 0.
  const int x = across.begin + (lane & (tiling.x.tile - 1));
  const int lines = down.end - down.begin, line_step = kWarp >> tiling.lane_bits;
  const int lane_lines = x < across.end ? lines : 0, first_line = lane >> tiling.lane_bits;
  const Column<T, kSource> column(
      p, (int64_t{item} * p.height + down.begin) * p.width + min_of(x, across.end - 1), row, part);
  Pixel<T, kSource> next[kBatch];
  const auto load = [&](int line) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      column.load(min_of(line + i * line_step, lines - 1) * p.width, next[i]);
    }
  };

  Quad<A> totals[2][kSlab] = {};
  load(first_line);
  for (int line = first_line; line - first_line < lines; line += kBatch * line_step) {
    A z[kBatch], upper[kBatch], z_min = kSlab, z_max = -1;
    Quad<A> values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      // fmax sends a NaN guide to depth 0, where its NaN values then show.
      const A depth = fmin(fmax(position(p.z, next[i].guide_value()), A(0)), A(p.z.nodes - 1));
      z[i] = line + i * line_step < lane_lines ? depth - slab * kSlab : 2 * kSlab;
      z_min = fmin(z_min, z[i]), z_max = fmax(z_max, z[i]);
      upper[i] = mix_in_cell<A>(p.y, down.begin + line + i * line_step, down.cell);
      values[i] = next[i].values(p, part);
    }
    // The branch also keeps these loads after the uses above, so that they need no second
    // registers.
    if (line - first_line + kBatch * line_step < lines) load(line + kBatch * line_step);
#pragma unroll
    for (int depth = 0; depth < kSlab; ++depth) {
      if (!__any_sync(kAllLanes, z_min < depth + 1 && z_max > depth - 1)) continue;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const A weight = tent_weight(z[i] - depth), above = weight * upper[i],
                below = weight - above;
#pragma unroll
        for (int c = 0; c < 4; ++c) {
          totals[0][depth][c] += below * values[i][c], totals[1][depth][c] += above * values[i][c];
        }
      }
    }
  }

  Transposer<A>& transposer = transposers[threadIdx.x / kWarp];
  transposer.weights[lane] = mix_in_cell<A>(p.x, x, across.cell);
#pragma unroll
  for (int upper_y = 0; upper_y < 2; ++upper_y) {
    transposer.put(totals[upper_y]);
    A to_left = 0, to_right = 0;
#pragma unroll
    for (int from = 0; from < kWarp; ++from) {
      const A sum = transposer.get(from), right = sum * transposer.weights[from];
      to_left += sum - right, to_right += right;
    }
    to[2 * upper_y * kSums] = to_left, to[(2 * upper_y + 1) * kSums] = to_right;
  }
}

// A bank with more grids than the batch has items is cleared first, and only those in use are
// summed: each by the blocks of the first item that reads it.
__host__ __device__ bool is_sparse(const Splat& p) { return p.grids > p.batch; }

// -1 if there is nothing for this item's blocks to sum.
__device__ __forceinline__ int64_t grid_led_by(const Splat& p, int item) {
  const int64_t grid = p.grid_of(item);
  for (int earlier = 0; earlier < item; ++earlier) {
    if (p.grid_of(earlier) == grid) return -1;
  }
  return grid;
}

// A block adds up one slab and quad of one node column, from the tiles of the four cells around it.
// Its warps share out the rows of tiles, and a lane has one depth and channel.
//
// The sums are [item][tile in y][tile in x][slab][quad][corner][kSums], and a corner is
// 2 * (upper in y) + (upper in x). A node is the upper one for the cells before it, so it takes
//
//      corner 3 | corner 2
//     ---------node--------     from the tiles of each cell.
//      corner 1 | corner 0
template <class T>
__global__ void add_tiles(const __grid_constant__ Splat p, const __grid_constant__ Tiling tiling,
                          const __grid_constant__ TileBand band, const Computed<T>* sums) {
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;
  int block = blockIdx.x;
  const int part = take_digit(block, tiling.by_parts), row = take_digit(block, tiling.by_rows);
  const int slab = take_digit(block, tiling.by_slabs), quad = row * p.row_quads + part;
  const int node_x = take_digit(block, tiling.by_x_nodes);
  const int node_y = band.first_node + take_digit(block, band.by_nodes);
  const int64_t grid = is_sparse(p) ? grid_led_by(p, block) : block;
  if (grid < 0) return;
  const int64_t stride = tiling.slabs * p.quads() * 4 * kSums;
  const AxisTiles &x = tiling.x, &y = tiling.y;
  sums += (slab * p.quads() + quad) * 4 * kSums + lane;

  double total = 0;
  const int64_t end = p.has_bank ? p.batch : grid + 1;
  for (int64_t item = p.has_bank ? 0 : grid; item < end; ++item) {
    if (p.grid_of(item) != grid) continue;
    for (int ty = y.first_tile(node_y - 1) + warp; ty < y.first_tile(node_y + 1); ty += warps) {
      const Computed<T>* line =
          sums + (item * band.by_tiles.value + ty - band.first_tile) * x.tiles() * stride +
          (ty < y.first_tile(node_y)) * 2 * kSums;
#pragma unroll 8
      for (int tx = x.first_tile(node_x - 1); tx < x.first_tile(node_x + 1); ++tx) {
        total += line[tx * stride + (tx < x.first_tile(node_x)) * kSums];
      }
    }
  }

  double* totals = shared_memory<double>();
  totals[threadIdx.x] = total;
  __syncthreads();
  const int depth = slab * kSlab + lane / 4;
  if (warp > 0 || depth >= p.z.nodes) return;
  for (int other = 1; other < warps; ++other) total += totals[other * kWarp + lane];
  const int64_t column = (grid * p.y.nodes + node_y) * p.x.nodes + node_x;
  store_sum<T>(p, column * p.z.nodes + depth, row, 4 * part + lane % 4, total);
}

}  // namespace

void splat_tiles(const Splat& p, const CudaSumPlan& plan, Arena arena, Stream stream) {
  const Tiling& tiling = plan.tiling;
  const TileBuffers buffers(arena, p, tiling);
  // The quads of a tile read the same pixels, so they belong in one block.
  const int block_warps = p.quads() % 3 == 0 ? 3 : kSumWarps;
  const int adders = min_of(2 * tiling.y.tiles_per_cell - 1, 16) * kWarp;
  visit_float(p.dtype, [&]<class T>(T) {
    auto* sums = reinterpret_cast<Computed<T>*>(buffers.sums);
    const auto kernel = !p.has_guide                        ? sum_tiles<Computed<T>, Source::luma>
                        : plan.sums == CudaSums::rgb_tiles  ? sum_tiles<T, Source::rgb>
                        : plan.sums == CudaSums::quad_tiles ? sum_tiles<T, Source::whole_quads>
                                                            : sum_tiles<T, Source::any>;
    if (is_sparse(p)) fill_bytes(p.grid_grad, 0, p.grids * p.grid_elements() * sizeof(T), stream);
    for (int node = 0; node < p.y.nodes; node += tiling.band_nodes) {
      const TileBand band = tiling.band_from(node);
      const int64_t warps = tiling.warps_in_row(p) * band.by_tiles.value;
      require(warps <= INT32_MAX - kSumWarps,
              "the image has too many tiles for one GPU launch; split the batch");
      launch(kernel, {ceil_div(warps, block_warps), block_warps * kWarp}, stream, p, tiling, band,
             warps, sums);
      launch(add_tiles<T>,
             {min_of(p.grids, p.batch) * band.by_nodes.value * p.x.nodes * tiling.slabs * p.quads(),
              adders, adders * int{sizeof(double)}},
             stream, p, tiling, band, sums);
    }
  });
}

}  // namespace fastops::bilateral
