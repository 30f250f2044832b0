// Runs a RowSum.
#include "graph/cuda/walk.cuh"

namespace fastops::graph {
namespace {

constexpr int kRowLanes = 16;

// A block takes 32 columns of the band blockIdx.y, and each of its warps every 16th row.
template <class Value>
__global__ void add_bands(const Value* matrix, int64_t rows, int64_t columns, int64_t rows_in_band,
                          Array sums) {
  __shared__ Value of_warps[kRowLanes][kWarp];
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int64_t column = int64_t{blockIdx.x} * kWarp + lane, first = blockIdx.y * rows_in_band;
  const int64_t end = column < columns ? min_of(first + rows_in_band, rows) : 0;
  Value sum = 0;
#pragma unroll 8
  for (int64_t row = first + warp; row < end; row += kRowLanes)
    sum += matrix[row * columns + column];
  of_warps[warp][lane] = sum;
  __syncthreads();
  if (warp > 0 || column >= columns) return;
  for (int other = 1; other < kRowLanes; ++other) sum += of_warps[other][lane];
  sums.set(blockIdx.y * columns + column, sum);
}

}  // namespace

void add_rows(const RowSum& sum, const Array& result, Stream stream) {
  visit_among<float, double>(sum.matrix.dtype, [&]<class Value>(Value) {
    const auto add = [&](const Array& from, int64_t rows, int64_t in_band, int bands,
                         const Array& to) {
      launch(add_bands<Value>, {ceil_div(sum.columns, kWarp), kRowLanes * kWarp, 0, bands}, stream,
             from.as<Value>(), rows, sum.columns, in_band, to);
    };
    if (sum.bands <= 1) return add(sum.matrix, sum.rows, sum.rows, 1, result);
    add(sum.matrix, sum.rows, sum.rows_in_band, sum.bands, sum.band_sums);
    add(sum.band_sums, sum.bands, sum.bands, 1, result);
  });
}

}  // namespace fastops::graph
