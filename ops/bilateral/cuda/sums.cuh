// What the ways of summing the grid's gradient share.
#pragma once

#include "bilateral/cuda/kernels.h"
#include "bilateral/sample.h"
#include "core/cuda/launch.cuh"

namespace fastops::bilateral {

inline constexpr int kSumWarps = 4;

// A warp's square of shared memory, which turns kSums sums in each lane into one total in each.
template <class A>
struct Transposer {
  Quad<A> sums[kWarp][kSums / 4 + 1];  // padded against bank conflicts
  A weights[kWarp];

  __device__ __forceinline__ void put(const Quad<A> (&mine)[kSums / 4]) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kSums / 4; ++i) sums[threadIdx.x % kWarp][i] = mine[i];
    __syncwarp();
  }
  // The sum that lane `from` holds for this lane.
  __device__ __forceinline__ A get(int from) const {
    const int lane = threadIdx.x % kWarp;
    return sums[from][lane / 4][lane % 4];
  }
};

// Stores one entry of a node's matrix, unless that is padding.
template <class T>
__device__ __forceinline__ void store_sum(const Splat& p, int64_t node, int row, int column,
                                          double sum) {
  if (column >= p.columns) return;
  static_cast<T*>(p.grid_grad)[node * p.channels + row * p.columns + column] =
      convert<T>(static_cast<Computed<T>>(sum));
}

}  // namespace fastops::bilateral
