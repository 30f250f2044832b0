// A block walks along its part, so that most neighbours are already in its cache. A thread takes N
// channels of a node.
#include "bilateral/total_variation.h"
#include "core/cuda/launch.cuh"
#include "core/pack.h"

namespace fastops::bilateral {
namespace {

template <int N, class Body>
__device__ __forceinline__ void for_packs(const TotalVariation& p, Body body) {
  const int64_t packs = p.elements / N, part = round_up(ceil_div(packs, p.parts), kWarp);
  const int64_t end = min_of(packs, (blockIdx.x + 1) * part);
#pragma unroll 2
  for (int64_t pack = blockIdx.x * part + threadIdx.x; pack < end; pack += kBlock) body(N * pack);
}

// Thread 0 gets the result.
__device__ double block_sum(double value) {
  __shared__ double of_warps[kBlock / kWarp];
  for (int step = kWarp / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  for (int warp = 1; warp < kBlock / kWarp; ++warp) value += of_warps[warp];
  return value;
}

template <class T, int N>
__global__ void __launch_bounds__(kBlock)
    sum_steps(const __grid_constant__ TotalVariation p, double* sums) {
  using A = Computed<T>;
  double total = 0;
  for_packs<N>(p, [&](int64_t element) {
    const T* x = static_cast<const T*>(p.grids) + element;
    const Neighbours near = p.neighbours(element);
    const Pack<A, N> here = load_widened<N>(x);
    A sum = 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const Pack<A, N> after = load_widened<N>(x + near.after[axis]);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        sum += p.axes[axis].weight.as<A>() * (after[i] - here[i]) * (after[i] - here[i]);
      }
    }
    total += sum;
  });
  total = block_sum(total);
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

template <class T>
__global__ void add_parts(const double* sums, int parts, T* output) {
  double total = 0;
#pragma unroll 8
  for (int part = threadIdx.x; part < parts; part += kBlock) total += sums[part];
  total = block_sum(total);
  if (threadIdx.x == 0) *output = convert<T>(static_cast<Computed<T>>(total));
}

template <class T, int N>
__global__ void __launch_bounds__(kBlock)
    write_slopes(const __grid_constant__ TotalVariationGrad p) {
  using A = Computed<T>;
  const A twice = 2 * widen(*static_cast<const T*>(p.backprop));
  const T* __restrict__ grids = static_cast<const T*>(p.grids);
  T* __restrict__ output = static_cast<T*>(p.output);
  for_packs<N>(p, [&](int64_t element) {
    const T* x = grids + element;
    const Neighbours near = p.neighbours(element);
    const Pack<A, N> here = load_widened<N>(x);
    Pack<A, N> sums{};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const Pack<A, N> before = load_widened<N>(x + near.before[axis]);
      const Pack<A, N> after = load_widened<N>(x + near.after[axis]);
      const A weight = twice * p.axes[axis].weight.as<A>();
#pragma unroll
      for (int i = 0; i < N; ++i)
        sums[i] += weight * ((here[i] - before[i]) + (here[i] - after[i]));
    }
    store_pack(output + element, sums);
  });
}

bool has_whole_quads(const TotalVariation& p) { return p.axes[2].stride % 4 == 0; }

}  // namespace

void run_on_cuda(const TotalVariation& p, void* scratch, Stream stream) {
  double* sums = static_cast<double*>(scratch);
  visit_float(p.dtype, [&]<class T>(T) {
    launch(has_whole_quads(p) ? sum_steps<T, 4> : sum_steps<T, 1>, {p.parts}, stream, p, sums);
    launch(add_parts<T>, {1}, stream, sums, p.parts, static_cast<T*>(p.output));
  });
}

void run_on_cuda(const TotalVariationGrad& p, void*, Stream stream) {
  visit_float(p.dtype, [&]<class T>(T) {
    launch(has_whole_quads(p) ? write_slopes<T, 4> : write_slopes<T, 1>, {p.parts}, stream, p);
  });
}

}  // namespace fastops::bilateral
