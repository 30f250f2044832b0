// Both products, with a block for each tile of a piece.
#include "graph/cuda/tile_product.cuh"

namespace fastops::segment_products {
namespace {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::kThreads) multiply_rows(SegmentMatmul p, int across) {
  using T = typename Tiles::T;
  int32_t* rows = shared_memory<int32_t>() + Tiles::kSharedBytes / sizeof(int32_t);
  Piece piece;
  if (!p.runs.find(blockIdx.x / across, kGpuTile, piece) || piece.begin == piece.end) return;
  if (const int64_t at = piece.begin + threadIdx.x; threadIdx.x < kGpuTile) {
    rows[threadIdx.x] = at < piece.end ? p.runs.row_at(at) : -1;
  }
  __syncthreads();
  const int64_t first = int64_t{blockIdx.x % across} * kGpuTile;
  const T* kernel = static_cast<const T*>(p.other) + piece.segment * p.inputs * p.outputs;
  multiply_tiles<Tiles>(
      piece.end - piece.begin, p.outputs - first, piece.segment < 0 ? 0 : p.inputs,
      [&](T* left, T* right, int64_t k) {
        fetch_tile<kGpuTile, Tiles::kDepth, Tiles::kLeftPitch, Tiles::kThreads>(
            left, static_cast<const T*>(p.x), p.inputs, k, [&](int i) { return rows[i]; });
        fetch_tile<Tiles::kDepth, kGpuTile, Tiles::kPitch, Tiles::kThreads>(
            right, kernel, p.outputs, first, [&](int i) { return k + i < p.inputs ? k + i : -1; });
      },
      [&](int row, int column, const auto& strip) {
        T* to = static_cast<T*>(p.output) + rows[row] * p.outputs + first + column;
        store_strip(to, strip, p.outputs - first - column);
      });
}

template <class Tiles>
__global__ void __launch_bounds__(Tiles::kThreads)
    sum_outer_products(SegmentOuter p, PartialSums partial, int down, int across) {
  using T = typename Tiles::T;
  Piece piece;
  if (!p.runs.find(blockIdx.x / (down * across), partial.length, piece) || piece.segment < 0)
    return;
  const int64_t top = int64_t{blockIdx.x / across % down} * kGpuTile;
  const int64_t first = int64_t{blockIdx.x % across} * kGpuTile;
  const int64_t matrix = piece.is_whole() ? piece.segment : partial.slot(piece.begin, piece.first);
  multiply_tiles<Tiles>(
      p.inputs - top, p.outputs - first, piece.end - piece.begin,
      [&](T* left, T* right, int64_t k) {
        const auto fetch = [&](T* tile, const void* rows, int64_t width, int64_t from) {
          fetch_tile<Tiles::kDepth, kGpuTile, Tiles::kPitch, Tiles::kThreads>(
              tile, static_cast<const T*>(rows), width, from, [&](int i) {
                const int64_t at = piece.begin + k + i;
                return at < piece.end ? p.runs.row_at(at) : -1;
              });
        };
        fetch(left, p.x, p.inputs, top), fetch(right, p.other, p.outputs, first);
      },
      [&](int row, int column, const auto& strip) {
        const int64_t at = (matrix * p.inputs + top + row) * p.outputs + first + column;
        const int64_t valid = p.outputs - first - column;
        if (piece.is_whole()) return store_strip(static_cast<T*>(p.output) + at, strip, valid);
        store_strip(static_cast<Computed<T>*>(partial.sums) + at, strip, valid);
      });
}

__global__ void add_pieces(SegmentOuter p, PartialSums partial) {
  Piece piece;
  if (thread_index() >= p.inputs * p.outputs || !partial.find_long(p.runs, blockIdx.y, piece)) {
    return;
  }
  if (p.dtype == DType::f64) return partial.add_up<double>(p, piece, thread_index());
  partial.add_up<float>(p, piece, thread_index());
}

template <bool kTransposed, class Body>
void visit_tiling(const Product& p, Body body) {
  if (p.dtype == DType::f32 && p.tensor_float) return body(Tiling<float, true, kTransposed>{});
  visit_float(p.dtype, [&]<class T>(T) { body(Tiling<T, kIs16BitFloat<T>, kTransposed>{}); });
}

}  // namespace

void run_on_cuda(const SegmentMatmul& p, void*, Stream stream) {
  const int64_t across = ceil_div(p.outputs, kGpuTile);
  const int64_t blocks = times(p.runs.pieces(kGpuTile), across);
  visit_tiling<false>(p, [&]<class Tiles>(Tiles) {
    constexpr int kBytes = Tiles::kSharedBytes + kGpuTile * sizeof(int32_t);
    launch(multiply_rows<Tiles>, {blocks, Tiles::kThreads, kBytes}, stream, p, across);
  });
}

void run_on_cuda(const SegmentOuter& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const PartialSums partial(arena, p, Device::cuda);
  const int64_t down = ceil_div(p.inputs, kGpuTile), across = ceil_div(p.outputs, kGpuTile);
  const int64_t blocks = times(p.runs.pieces(partial.length), down * across);
  visit_tiling<true>(p, [&]<class Tiles>(Tiles) {
    launch(sum_outer_products<Tiles>, {blocks, Tiles::kThreads, Tiles::kSharedBytes}, stream, p,
           partial, down, across);
  });
  if (!partial.sums) return;
  Grid grid = grid_for(p.inputs * p.outputs);
  grid.layers = p.runs.rows / partial.length;
  launch(add_pieces, grid, stream, p, partial);
}

}  // namespace fastops::segment_products
