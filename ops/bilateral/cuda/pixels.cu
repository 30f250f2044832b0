// Everything that is computed pixel by pixel: the output, and every gradient but the grid's.
#include <cuda_pipeline_primitives.h>

#include "bilateral/cuda/kernels.h"
#include "bilateral/cuda/rgb.cuh"
#include "bilateral/cuda/table.cuh"

namespace fastops::bilateral {
namespace {

template <class Op>
constexpr bool kIsBackward = std::is_same_v<Op, SliceGrad>;

// RGB to RGB with an offset. A thread issues its loads before the blend, which hides their latency.
template <class T, class Op>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, sizeof(T) == 8 ? 2 : 4)
    rgb_kernel(const __grid_constant__ Op p, const __grid_constant__ RunShape shape) {
  using A = Computed<T>;
  constexpr bool kBackward = kIsBackward<Op>;
  const Run<T> run(p, shape);
  const int t = threadIdx.x;
  const bool full = run.count == shape.pixels, has_guide = !kBackward || p.has_guide;
  Raw<T, 4> raw_guide{};
  RawColours<T> raw_input, raw_backprop;
  const auto load = [&](bool whole) {
    if (has_guide)
      raw_guide = run_quad(pixel_in<T>(p.guide, run.first_pixel, 1), t, run.count, whole);
    raw_input.load(p.input, run.first_pixel, run.count, whole);
    if constexpr (kBackward) raw_backprop.load(p.backprop, run.first_pixel, run.count, whole);
  };
  full ? load(true) : load(false);
  run.blend(p.grid);
  __syncthreads();

  const Quad<A> guide = raw_guide.widened();
  const Colours<A> input = raw_input.widened();
  Colours<A> backprop, result;
  if constexpr (kBackward) backprop = raw_backprop.widened();
  Quad<A> guide_grad;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const Quad<A> colour = input.with_one(i);
    const auto sampler = run.sampler(min_of(kPerThread * t + i, run.count - 1),
                                     has_guide ? guide[i] : luma(colour.lane), 3, 1);
    A sums[3] = {}, along_z = 0;
#pragma unroll
    for (int row = 0; row < 3; ++row) {
      if constexpr (kBackward) {
        const Sample<A> s = sampler.sample(row, 0);
        along_z += backprop.planes[row][i] * dot(s.along_z, colour);
#pragma unroll
        for (int c = 0; c < 3; ++c) sums[c] += backprop.planes[row][i] * s.value[c];
      } else {
        sums[row] = sampler.product(row, 0, colour);
      }
    }
    guide_grad[i] = along_z * sampler.z.slope;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      result.planes[c][i] = has_guide ? sums[c] : sums[c] + guide_grad[i] * A(luma_weight(c));
    }
  }

  Quad<A>* staged = run.table + shape.table_quads;
  if constexpr (kBackward) {
    store_colours<T>(result, staged, p.input_grad, run.first_pixel, run.count, full);
    if (!has_guide) return;
    write_quad(static_cast<T*>(p.guide_grad) + run.first_pixel + 4 * t, guide_grad,
               run.count - 4 * t, full);
  } else {
    store_colours<T>(result, staged, p.output, run.first_pixel, run.count, full);
  }
}

// Starts copying a run of `tensor` to shared memory at `next`, and moves `next` past it.
template <class T>
__device__ __forceinline__ const T* stage(const Run<T>& run, const void* tensor, int channels,
                                          T*& next) {
  constexpr int kVector = kAlignment / sizeof(T);
  const T* from = pixel_in<T>(tensor, run.first_pixel, channels);
  T* to = next;
  const int size = run.count * channels, whole = size / kVector * kVector;
  for (int i = threadIdx.x * kVector; i < whole; i += kBlock * kVector) {
    __pipeline_memcpy_async(to + i, from + i, kAlignment);
  }
  if (whole + threadIdx.x < size) to[whole + threadIdx.x] = from[whole + threadIdx.x];
  next += run.shape.pixels * channels;
  return to;
}

// Any channel counts. The run's pixels go to shared memory beside the table, and a thread takes one
// pixel at a time. A plain slice has too much output to stage, so there a thread takes one quad.
template <class T, class Op>
__global__ void __launch_bounds__(kBlock)
    table_kernel(const __grid_constant__ Op p, const __grid_constant__ RunShape shape) {
  const Run<T> run(p, shape);
  T* next = reinterpret_cast<T*>(run.table + shape.table_quads);
  const T* guide = stage(run, p.guide, 1, next);
  const T* input = stage(run, p.input, p.inputs, next);
  [[maybe_unused]] const T* backprop;
  if constexpr (kIsBackward<Op>) backprop = stage(run, p.backprop, p.outputs, next);
  __pipeline_commit();
  run.blend(p.grid);
  __pipeline_wait_prior(0);
  __syncthreads();

  const auto sampler = [&](int i) {
    return run.sampler(i, widen(guide[i]), p.quads(), p.row_quads);
  };
  if constexpr (kIsBackward<Op>) {
    for (int i = threadIdx.x; i < run.count; i += kBlock) {
      write_pixel_grads(p, sampler(i), input + i * p.inputs, backprop + i * p.outputs,
                        run.first_pixel + i);
    }
  } else if (p.apply) {
    for (int i = threadIdx.x; i < run.count; i += kBlock) {
      const auto pixel = sampler(i);
      for (int row = 0; row < p.rows; ++row)
        write_output(p, pixel, input + i * p.inputs, next + i * p.rows, row);
    }
    __syncthreads();
    T* output = output_of<T>(p, run.first_pixel);
#pragma unroll 4
    for (int i = threadIdx.x; i < run.count * p.rows; i += kBlock) output[i] = next[i];
  } else {
    T* output = output_of<T>(p, run.first_pixel);
    for (int work = threadIdx.x; work < run.count * p.row_quads; work += kBlock) {
      const int i = shape.by_units.quotient(work);
      write_output(p, sampler(i), input, output + i * p.outputs, work - i * p.row_quads);
    }
  }
}

// Pixels that share no nodes: a thread reads its eight corners through the caches.
template <class T, class Op>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, sizeof(T) == 8 && kIsBackward<Op> ? 2 : 0)
    corners_kernel(const __grid_constant__ Op p, Divisor<int64_t> by_units) {
  const int64_t work = thread_index(), pixel = kIsBackward<Op> ? work : by_units.quotient(work);
  if (pixel >= p.pixels) return;
  const CornerSampler<T> sampler({p, pixel}, p.grid);
  const T* input = pixel_in<T>(p.input, pixel, p.inputs);
  if constexpr (kIsBackward<Op>) {
    write_pixel_grads(p, sampler, input, pixel_in<T>(p.backprop, pixel, p.outputs), pixel);
  } else {
    write_output(p, sampler, input, output_of<T>(p, pixel), work - pixel * by_units.value);
  }
}

template <class Op>
void launch_for_pixels(const Op& p, Stream stream) {
  const CudaPixelPlan plan = plan_pixels_on_gpu(p, kIsBackward<Op>);
  const auto runs_of = [&](int threads) {
    return Grid{ceil_div(p.pixels, plan.run.pixels), threads, plan.shared_bytes};
  };
  const int units = kIsBackward<Op> ? 1 : output_units(p);
  visit_float(p.dtype, [&]<class T>(T) {
    switch (plan.access) {
      case CudaAccess::rgb_table:
        return launch(rgb_kernel<T, Op>, runs_of(plan.run.pixels / kPerThread), stream, p,
                      plan.run);
      case CudaAccess::table:
        return launch(table_kernel<T, Op>, runs_of(kBlock), stream, p, plan.run);
      case CudaAccess::corners:
        return launch(corners_kernel<T, Op>, grid_for(p.pixels * units), stream, p,
                      Divisor<int64_t>(units));
    }
  });
}

}  // namespace

void write_outputs(const Slice& p, Stream stream) { launch_for_pixels(p, stream); }
void write_pixel_gradients(const SliceGrad& p, Stream stream) { launch_for_pixels(p, stream); }

}  // namespace fastops::bilateral
