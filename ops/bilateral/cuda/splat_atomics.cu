// The grid's gradient for few pixels among many nodes, where a sort would cost more than the sums.
#include "bilateral/cuda/sums.cuh"

namespace fastops::bilateral {
namespace {

constexpr int kClearedQuads = 8 * kBlock;  // by one block

// A thread adds one quad of one pixel to one corner.
template <class A>
__global__ void __launch_bounds__(kBlock)
    add_to_corners(const __grid_constant__ Splat p, Divisor<int64_t> by_quads,
                   Divisor<int> by_row_quads) {
  const int64_t pair = by_quads.quotient(thread_index()), pixel = pair / 8;
  if (pixel >= p.pixels) return;
  const int corner = pair % 8, quad = thread_index() - pair * by_quads.value;
  const int row = by_row_quads.quotient(quad), part = quad - row * p.row_quads;
  const Located<A> located(p, pixel);
  if (located.grid < 0) return;
  Quad<A> term{};
  add_scaled(term, located.weight(corner),
             matrix_grad(p, pixel_in<A>(p.input, pixel, p.inputs),
                         pixel_in<A>(p.backprop, pixel, p.outputs), row, part));
  A* to = static_cast<A*>(p.grid_grad) + located.grid * p.grid_elements() +
          (located.node(corner) * p.channels + row * p.columns + 4 * part);
#if __CUDA_ARCH__ >= 900
  if constexpr (std::is_same_v<A, float>) {
    if (p.columns % 4 == 0) {
      atomicAdd(reinterpret_cast<float4*>(to), make_float4(term[0], term[1], term[2], term[3]));
      return;
    }
  }
#endif
#pragma unroll
  for (int c = 0; c < 4; ++c) {
    if (4 * part + c < p.columns) atomicAdd(to + c, term[c]);
  }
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
  launch(p.dtype == DType::f64 ? add_to_corners<double> : add_to_corners<float>,
         grid_for(p.pixels * 8 * p.quads()), stream, p, Divisor<int64_t>(p.quads()),
         Divisor<int>(p.row_quads));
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
