// Both products, with a block for each tile of a piece.
#include "core/strategy.h"
#include "graph/cuda/tile_product.cuh"
#include "graph/cuda/warpgroup_product.h"

namespace fastops::segment_products {
namespace {

template <class Tiles>
__global__ void __launch_bounds__(Tiles::kThreads, Tiles::kThreads == 128 ? 2 : 1)
    multiply_rows(SegmentMatmul p, int across) {
  using T = typename Tiles::T;
  using Left = typename Tiles::RowsByDepth;
  using Right = typename Tiles::DepthByColumns;
  Piece piece;
  if (!p.runs.find(blockIdx.x / across, kGpuTile, piece) || piece.begin == piece.end) return;
  // The last row stands in for those past it, whose sums are not stored.
  int32_t* rows = shared_memory<int32_t>() + Tiles::kSharedBytes / sizeof(int32_t);
  if (threadIdx.x < kGpuTile) {
    rows[threadIdx.x] = p.runs.row_at(min_of(piece.begin + threadIdx.x, piece.end - 1));
  }
  __syncthreads();
  const int inputs = p.inputs, outputs = p.outputs, first = blockIdx.x % across * kGpuTile;
  int own_rows[Left::kPasses];
#pragma unroll
  for (int pass = 0; pass < Left::kPasses; ++pass) own_rows[pass] = rows[Left::row(pass)];
  const T* x = static_cast<const T*>(p.x) + Left::column();
  const T* kernel =
      static_cast<const T*>(p.other) + piece.segment * inputs * outputs + first + Right::column();
  const int columns = outputs - first - Right::column();
  multiply_tiles<Tiles>(
      piece.end - piece.begin, outputs - first, piece.segment < 0 ? 0 : inputs,
      [&](T* left, T* right, int k) {
        Left::fetch(
            left, inputs, [&](int pass) { return x + k + int64_t{own_rows[pass]} * inputs; },
            [&](int) { return inputs - k - Left::column(); });
        Right::fetch(
            right, outputs,
            [&](int pass) { return kernel + int64_t{k + Right::row(pass)} * outputs; },
            [&](int pass) { return Right::row(pass) < inputs - k ? columns : 0; });
      },
      [&](int row, int column, const auto& strip) {
        T* to = static_cast<T*>(p.output) + int64_t{rows[row]} * outputs + first + column;
        store_strip(to, strip, outputs - first - column);
      });
}

template <class Tiles>
__global__ void __launch_bounds__(Tiles::kThreads)
    sum_outer_products(SegmentOuter p, PartialSums partial, int down, int across) {
  using T = typename Tiles::T;
  using Own = typename Tiles::DepthByColumns;
  Piece piece;
  if (!p.runs.find(blockIdx.x / (down * across), partial.length, piece) || piece.segment < 0) {
    return;
  }
  const int inputs = p.inputs, outputs = p.outputs, depth = piece.end - piece.begin;
  const int top = blockIdx.x / across % down * kGpuTile, first = blockIdx.x % across * kGpuTile;
  const int64_t matrix = piece.is_whole() ? piece.segment : partial.slot(piece.begin, piece.first);
  // The order is read a step ahead, or each step would wait for it.
  int rows[Own::kPasses];
  const auto find_rows = [&](int64_t k) {
#pragma unroll
    for (int pass = 0; pass < Own::kPasses; ++pass) {
      rows[pass] = p.runs.row_at(min_of(piece.begin + k + Own::row(pass), piece.end - 1));
    }
  };
  if (depth) find_rows(0);
  multiply_tiles<Tiles>(
      inputs - top, outputs - first, depth,
      [&](T* left, T* right, int k) {
        const auto fetch = [&](T* tile, const void* factor, int width, int start) {
          const T* from = static_cast<const T*>(factor) + start + Own::column();
          Own::fetch(
              tile, width, [&](int pass) { return from + int64_t{rows[pass]} * width; },
              [&](int pass) {
                return Own::row(pass) < depth - k ? width - start - Own::column() : 0;
              });
        };
        fetch(left, p.x, inputs, top), fetch(right, p.other, outputs, first);
        find_rows(int64_t{k} + Tiles::kDepth);
      },
      [&](int row, int column, const auto& strip) {
        const int64_t at = (matrix * inputs + top + row) * outputs + first + column;
        const int valid = outputs - first - column;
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
#ifdef FASTOPS_WITH_WARPGROUPS
  const bool possible = gpu_limits().capability == 90 && size_of(p.dtype) == 2 &&
                        p.inputs % 8 == 0 && p.outputs % 8 == 0;
  if (choose<bool>({{true, "segment_matmul.cuda.warpgroups", possible},
                    {false, "segment_matmul.cuda.warps", true}}))
    return multiply_by_warpgroups(p, stream);
#endif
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
