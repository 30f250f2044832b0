// Slice-apply of an image of any type, with a guide that is computed on the way.
#include "bilateral/cuda/kernels.h"
#include "bilateral/cuda/rgb.cuh"
#include "bilateral/cuda/table.cuh"

namespace fastops::bilateral {
namespace {

template <class T>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, sizeof(T) == 8 ? 2 : 4)
    apply_table_kernel(const __grid_constant__ ApplyBilateralGrid p,
                       const __grid_constant__ RunShape shape) {
  using A = Unit<T>;
  __shared__ PackedGuide<A> weights;
  const Run<A> run(p, shape);
  const bool full = run.count == shape.pixels;
  RawColours<T> raw;
  full ? raw.load(p.input, run.first_pixel, run.count, true)
       : raw.load(p.input, run.first_pixel, run.count, false);
  // From the last thread down, as the blend leaves those idle.
  weights.pack(p.colour_guide, blockDim.x - 1 - threadIdx.x, blockDim.x);
  run.blend(p.grid);
  __syncthreads();

  const Colours<A> input = raw.widened();
  Colours<A> result;
  A guide[kPerThread];
  weights.evaluate(p.colour_guide, input.planes, guide);
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const auto sampler =
        run.sampler(min_of<int>(kPerThread * threadIdx.x + i, run.count - 1), guide[i], 3, 1);
#pragma unroll
    for (int row = 0; row < 3; ++row) {
      result.planes[row][i] = sampler.product(row, 0, input.with_one(i));
    }
  }
  store_colours<T>(result, run.table + shape.table_quads, p.output, run.first_pixel, run.count,
                   full);
}

// A thread takes kRows channels of a pixel.
template <class A, int kRows>
__global__ void __launch_bounds__(kBlock)
    apply_corners_kernel(const __grid_constant__ ApplyBilateralGrid p) {
  __shared__ PackedGuide<A> weights;
  weights.pack(p.colour_guide, threadIdx.x, blockDim.x);
  __syncthreads();
  const int64_t pixel = thread_index() / (3 / kRows);
  const int first = thread_index() % (3 / kRows);
  if (pixel >= p.pixels) return;
  A colour[3], guide[1], result[kRows];
  visit_image_in<A>(p.image_dtype, [&]<class T>(T) {
    for (int c = 0; c < 3; ++c) colour[c] = to_unit(pixel_in<T>(p.input, pixel, 3)[c]);
  });
  const A planes[3][1] = {{colour[0]}, {colour[1]}, {colour[2]}};
  weights.evaluate(p.colour_guide, planes, guide);
  apply_corners<kRows>(p, pixel, guide[0], colour, result, first);
  visit_image_in<A>(p.image_dtype, [&]<class T>(T) {
    for (int c = 0; c < kRows; ++c) output_of<T>(p, pixel)[first + c] = from_unit<T>(result[c]);
  });
}

}  // namespace

void write_outputs(const ApplyBilateralGrid& p, Stream stream) {
  const CudaPixelPlan plan = plan_pixels_on_gpu(p, false);
  visit_image(p.image_dtype, [&]<class T>(T) {
    if (plan.access == CudaAccess::corners) {
      // Rays share no nodes, so only the threads of one ray can share a line of the cache.
      const bool rays = p.height == 1 && p.width == 1;
      const int threads = p.pixels <= kFewPixels ? kSpreadBlock : kBlock;
      return launch(rays ? apply_corners_kernel<Unit<T>, 1> : apply_corners_kernel<Unit<T>, 3>,
                    {ceil_div(p.pixels * (rays ? 3 : 1), threads), threads}, stream, p);
    }
    launch(apply_table_kernel<T>,
           {ceil_div(p.pixels, plan.run.pixels), plan.run.pixels / kPerThread, plan.shared_bytes},
           stream, p, plan.run);
  });
}

}  // namespace fastops::bilateral
