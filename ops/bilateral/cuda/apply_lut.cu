// A warp takes neighbouring pixels, whose nodes mostly share lines of the cache.
#include "bilateral/apply_lut.h"
#include "core/cuda/launch.cuh"

namespace fastops::bilateral {
namespace {

constexpr int kPixelsPerThread = 4;

template <class A>
__global__ void pad_table(const __grid_constant__ ApplyLut p, Quad<A>* padded) {
  if (const int64_t node = thread_index(); node < p.nodes) padded[node] = p.node<A>(node);
}

template <class A, int kCorners, LutAccess kAccess>
__global__ void __launch_bounds__(kBlock)
    apply_lut_kernel(const __grid_constant__ ApplyLut p, const Quad<A>* __restrict__ padded) {
  const int64_t first = int64_t{blockIdx.x} * kBlock * kPixelsPerThread + threadIdx.x;
  A colours[kPixelsPerThread][3];
  visit_image_in<A>(p.dtype, [&]<class T>(T) {
#pragma unroll
    for (int i = 0; i < kPixelsPerThread; ++i) {
      const T* pixel = pixel_in<T>(p.image, min_of(first + i * kBlock, p.pixels - 1), 3);
#pragma unroll
      for (int c = 0; c < 3; ++c) colours[i][c] = to_unit(__ldg(pixel + c));
    }
  });
  Quad<A> results[kPixelsPerThread]{};
#pragma unroll
  for (int i = 0; i < kPixelsPerThread; ++i) {
    const int64_t table = p.first_node(min_of(first + i * kBlock, p.pixels - 1));
    const Quad<A>* nodes = padded + table;
    const auto cell = p.cell_of<kCorners>(colours[i]);
#pragma unroll
    for (int corner = 0; corner < kCorners; ++corner) {
      const int at = cell.nodes[corner];
      add_scaled(
          results[i], cell.weights[corner],
          kAccess == LutAccess::padded ? load_pack<4>(nodes[at].lane) : p.node<A>(table + at));
    }
  }
  visit_image_in<A>(p.dtype, [&]<class T>(T) {
    T* output = static_cast<T*>(p.output) + 3 * first;
#pragma unroll
    for (int i = 0; i < kPixelsPerThread; ++i) {
      if (first + i * kBlock >= p.pixels) break;
#pragma unroll
      for (int c = 0; c < 3; ++c) output[3 * i * kBlock + c] = from_unit<T>(results[i][c]);
    }
  });
}

template <class A, int kCorners>
void apply_lut(const ApplyLut& p, Arena arena, Stream stream) {
  Quad<A>* padded = p.padded_in<A>(arena);
  const Grid grid = grid_for(ceil_div(p.pixels, kPixelsPerThread));
  if (p.access == LutAccess::direct) {
    return launch(apply_lut_kernel<A, kCorners, LutAccess::direct>, grid, stream, p, padded);
  }
  launch(pad_table<A>, grid_for(p.nodes), stream, p, padded);
  launch(apply_lut_kernel<A, kCorners, LutAccess::padded>, grid, stream, p, padded);
}

}  // namespace

void run_on_cuda(const ApplyLut& p, void* scratch, Stream stream) {
  visit_among<float, double>(unit_dtype(p.dtype), [&]<class A>(A) {
    (p.tetrahedral ? apply_lut<A, 4> : apply_lut<A, 8>)(p, Arena(scratch), stream);
  });
}

}  // namespace fastops::bilateral
