// The grid's gradient for few pixels among many nodes, where a sort would cost more than the sums.
#include "bilateral/cuda/sums.cuh"
#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

constexpr int kClearedQuads = 8 * kBlock;  // by one block

// A thread adds one channel of `run` neighbouring pixels, which it first sums while they share
// their corners. The threads of a pixel then hit neighbouring addresses.
template <class A>
__global__ void __launch_bounds__(kBlock)
    add_to_corners(const __grid_constant__ Splat p, int run, Divisor<int64_t> by_channels,
                   Divisor<int> by_columns) {
  const int64_t first = by_channels.quotient(thread_index()) * run;
  const int channel = by_channels.remainder(thread_index());
  const int row = by_columns.quotient(channel), column = channel - row * p.columns;
  int64_t grid = -1;
  int nodes[8] = {};
  A sums[8];
  const auto send = [&] {
    A* to = static_cast<A*>(p.grid_grad) + grid * p.grid_elements() + channel;
#pragma unroll
    for (int corner = 0; corner < 8; ++corner)
      atomicAdd(to + nodes[corner] * p.channels, sums[corner]);
  };
#pragma unroll 1
  for (int64_t pixel = first; pixel < min_of(first + run, p.pixels); ++pixel) {
    A term = pixel_in<A>(p.backprop, pixel, p.outputs)[p.apply ? row : channel];
    if (p.apply && column < p.inputs) term *= pixel_in<A>(p.input, pixel, p.inputs)[column];
    const Located<A> at(p, pixel);
    if (at.grid != grid || at.node(0) != nodes[0] || at.node(7) != nodes[7]) {
      if (grid >= 0) send();
      grid = at.grid;
#pragma unroll
      for (int corner = 0; corner < 8; ++corner) nodes[corner] = at.node(corner), sums[corner] = 0;
    }
#pragma unroll
    for (int corner = 0; corner < 8; ++corner) sums[corner] += at.weight(corner) * term;
  }
  if (grid >= 0) send();
}

// The first blocks write the gradients of the pixels, and wait for memory while the rest clear the
// grid's.
template <class A>
__global__ void __launch_bounds__(kBlock)
    write_pixels_and_clear(const __grid_constant__ SliceGrad p, int pixel_blocks) {
  if (blockIdx.x < pixel_blocks) {
    const int64_t pixel = int64_t{blockIdx.x} * kSpreadBlock + threadIdx.x;
    if (threadIdx.x >= kSpreadBlock || pixel >= p.pixels) return;
    return write_pixel_grads(p, CornerSampler<A>({p, pixel}, p.grid),
                             pixel_in<A>(p.input, pixel, p.inputs),
                             pixel_in<A>(p.backprop, pixel, p.outputs), pixel);
  }
  const int64_t first = int64_t{blockIdx.x - pixel_blocks} * kClearedQuads,
                size = p.grids * p.grid_elements();
  for (int i = threadIdx.x; i < kClearedQuads; i += kBlock) {
    const int64_t at = 4 * (first + i);
    if (at < size)
      write_quad(static_cast<A*>(p.grid_grad) + at, Quad<A>{}, min_of(size - at, 4),
                 at + 4 <= size);
  }
}

void add_pixels(const Splat& p, Stream stream) {
  // Rays share no corners. A run must leave enough threads to fill the GPU.
  const int run = p.width == 1 ? 1 : part_size(clamp(p.pixels * p.channels >> 15, 1, 8), 3);
  launch(p.dtype == DType::f64 ? add_to_corners<double> : add_to_corners<float>,
         grid_for(ceil_div(p.pixels, run) * p.channels), stream, p, run,
         Divisor<int64_t>(p.channels), Divisor<int>(p.columns));
}

}  // namespace

void write_gradients_by_atomics(const SliceGrad& p, Stream stream) {
  const int64_t pixel_blocks = ceil_div(p.pixels, kSpreadBlock);
  launch(p.dtype == DType::f64 ? write_pixels_and_clear<double> : write_pixels_and_clear<float>,
         {pixel_blocks + ceil_div(p.grids * p.grid_elements(), 4 * kClearedQuads)}, stream, p,
         pixel_blocks);
  add_pixels(p, stream);
}

void splat_atomics(const Splat& p, Stream stream) {
  fill_bytes(p.grid_grad, 0, p.grids * p.grid_elements() * size_of(p.dtype), stream);
  add_pixels(p, stream);
}

}  // namespace fastops::bilateral
