// Everything that is computed pixel by pixel: the output, and every gradient but the grid's.
#include <cuda_pipeline_primitives.h>

#include "bilateral/cuda/plan.h"
#include "bilateral/cuda/table.cuh"

namespace fastops::bilateral {
namespace {

constexpr int kPerThread = 4;
// Leaves room for several blocks on a multiprocessor, so that some load while others compute.
constexpr int kSharedBudget = 40 << 10;

// Quad `index` of a run that has `size` elements.
template <class T>
__device__ __forceinline__ Quad<Wide<T>> run_quad(const T* run, int index, int size, bool full) {
  return read_quad(run + 4 * index, size - 4 * index, full);
}

// RGB to RGB with an offset. A thread takes four neighbouring pixels, which are three vector loads,
// and issues them before the blend hides their latency. A warp transposes its results in shared
// memory, so that stores fill whole sectors.
template <class T, bool kBackward>
__global__ void __launch_bounds__(kBlock)
    rgb_kernel(const __grid_constant__ Problem p, const __grid_constant__ RunShape shape,
               int table_quads) {
  using A = Wide<T>;
  const Run<T> run(p, shape);
  const int t = threadIdx.x, size = 3 * run.count;
  const bool full = run.count == shape.pixels;
  Quad<A> guide, input[3], backprop[3], result[3], guide_grad;
  const auto load = [&](bool whole) {
    guide = run_quad(pixel_in<T>(p.guide, run.first_pixel, 1), t, run.count, whole);
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      input[i] = run_quad(pixel_in<T>(p.input, run.first_pixel, 3), 3 * t + i, size, whole);
      if (!kBackward) continue;
      backprop[i] = run_quad(pixel_in<T>(p.backprop, run.first_pixel, 3), 3 * t + i, size, whole);
    }
  };
  full ? load(true) : load(false);
  run.blend();
  __syncthreads();

#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const auto channel = [i](Quad<A>* pixels, int c) -> A& {
      return pixels[(3 * i + c) / 4][(3 * i + c) % 4];
    };
    const auto sampler = run.sampler(lesser(kPerThread * t + i, run.count - 1), guide[i], 3, 1);
    const Quad<A> colour{channel(input, 0), channel(input, 1), channel(input, 2), 1};
    A sums[3] = {}, along_z = 0;
#pragma unroll
    for (int row = 0; row < 3; ++row) {
      const Sample<A> s = sampler.sample(row, 0);
      if constexpr (kBackward) {
        along_z += channel(backprop, row) * dot(s.along_z, colour);
#pragma unroll
        for (int c = 0; c < 3; ++c) sums[c] += channel(backprop, row) * s.value[c];
      } else {
        sums[row] = dot(s.value, colour);
      }
    }
    guide_grad[i] = along_z * sampler.z.slope;
#pragma unroll
    for (int c = 0; c < 3; ++c) channel(result, c) = sums[c];
  }

  Quad<A>* staged = run.table + table_quads;
#pragma unroll
  for (int i = 0; i < 3; ++i) staged[3 * t + i] = result[i];
  __syncwarp();
  T* to = static_cast<T*>(kBackward ? p.input_grad : p.output) + 3 * run.first_pixel;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const int quad = (t / kWarp * 3 + i) * kWarp + t % kWarp;
    write_quad(to + 4 * quad, Quad<A>(staged[quad]), size - 4 * quad, full);
  }
  if constexpr (kBackward) {
    write_quad(static_cast<T*>(p.guide_grad) + run.first_pixel + 4 * t, guide_grad,
               run.count - 4 * t, full);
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

// Any channel counts. The run's pixels go to shared memory beside the table. Forward, a thread then
// takes one unit of output, so that stores are contiguous; backward, one pixel.
template <class T, bool kBackward>
__global__ void __launch_bounds__(kBlock)
    table_kernel(const __grid_constant__ Problem p, const __grid_constant__ RunShape shape,
                 int table_quads) {
  const Run<T> run(p, shape);
  T* next = reinterpret_cast<T*>(run.table + table_quads);
  const T* guide = stage(run, p.guide, 1, next);
  const T* input = stage(run, p.input, p.inputs, next);
  const T* backprop = kBackward ? stage(run, p.backprop, p.outputs, next) : nullptr;
  __pipeline_commit();
  run.blend();
  __pipeline_wait_prior(0);
  __syncthreads();

  const int units = kBackward ? 1 : shape.by_units.value;
  for (int work = threadIdx.x; work < run.count * units; work += kBlock) {
    const int i = kBackward ? work : shape.by_units.quotient(work);
    const auto sampler = run.sampler(i, widen(guide[i]), p.quads(), p.row_quads);
    if constexpr (kBackward) {
      write_pixel_grads(p, sampler, input + i * p.inputs, backprop + i * p.outputs,
                        run.first_pixel + i);
    } else {
      write_output(p, sampler, input + i * p.inputs, run.first_pixel + i, work - i * units);
    }
  }
}

// Pixels that share no nodes: a thread reads its eight corners through the caches.
template <class T, bool kBackward>
__global__ void __launch_bounds__(kBlock)
    grid_kernel(const __grid_constant__ Problem p, Divisor<int64_t> by_units) {
  const int64_t work = thread_index(), pixel = kBackward ? work : by_units.quotient(work);
  if (pixel >= p.pixels) return;
  const Located<T> located(p, pixel);
  const T* input = pixel_in<T>(p.input, pixel, p.inputs);
  if constexpr (kBackward) {
    write_pixel_grads(p, located, input, pixel_in<T>(p.backprop, pixel, p.outputs), pixel);
  } else {
    write_output(p, located, input, pixel, work - pixel * by_units.value);
  }
}

template <class T, bool kBackward>
void run(const Problem& p, Stream stream) {
  const bool rgb = p.inputs == 3 && p.columns == 4 && p.rows == 3;
  const int64_t pixel_bytes =
      rgb ? 3 * sizeof(Wide<T>) : sizeof(T) * (1 + p.inputs + (kBackward ? p.outputs : 0));
  for (int pixels = kBlock * kPerThread; pixels >= 128 && p.rows_share_nodes(); pixels /= 2) {
    const int64_t table = table_bytes(p, pixels), shared = table + pixels * pixel_bytes;
    if (shared > kSharedBudget) continue;
    launch(rgb ? rgb_kernel<T, kBackward> : table_kernel<T, kBackward>,
           {ceil_div(p.pixels, pixels), rgb ? pixels / kPerThread : kBlock, int(shared)}, stream, p,
           RunShape(p, pixels), table / sizeof(Quad<Wide<T>>));
    return;
  }
  const int units = kBackward ? 1 : output_units(p);
  launch(grid_kernel<T, kBackward>, grid_for(p.pixels * units), stream, p, Divisor<int64_t>(units));
}

}  // namespace

void run_pixels(const Problem& p, Stream stream) {
  visit_float(p.dtype, [&](auto tag) {
    using T = decltype(tag);
    p.is_backward ? run<T, true>(p, stream) : run<T, false>(p, stream);
  });
}

}  // namespace fastops::bilateral
