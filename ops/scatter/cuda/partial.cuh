// A policy applied to a thread's columns, and across the row lanes of a team or a block.
#pragma once

#include "scatter/cuda/team.cuh"

namespace fastops::scatter {

template <int kVector, class Policy>
__device__ __forceinline__ Partial<Policy, kVector> empty_partial(const Policy& policy) {
  Partial<Policy, kVector> partial;
#pragma unroll
  for (int i = 0; i < kVector; ++i) partial.states[i] = policy.empty();
  partial.count = 0;
  return partial;
}

template <class Policy, int kVector>
__device__ __forceinline__ void fold(const Policy& policy, Partial<Policy, kVector>& partial,
                                     const Pack<typename Policy::Value, kVector>& values,
                                     uint32_t row) {
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    partial.states[i] = policy.fold(partial.states[i], partial.count, values[i], row);
  }
  ++partial.count;
}

template <class Policy, int kVector>
__device__ __forceinline__ Partial<Policy, kVector> merged(const Policy& policy,
                                                           Partial<Policy, kVector> a,
                                                           const Partial<Policy, kVector>& b) {
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    a.states[i] = policy.merge(a.states[i], a.count, b.states[i], b.count);
  }
  a.count += b.count;
  return a;
}

// Merges the lanes that differ in bits [low, high) of their number. They all get the same bits,
// since each pair merges in the same order.
template <class Policy, class Sums>
__device__ __forceinline__ void merge_lanes(const Policy& policy, Sums& partial, int low,
                                            int high) {
  constexpr int kWords = sizeof(partial) / 4;
#pragma unroll 1
  for (int distance = 1 << low; distance < 1 << high; distance *= 2) {
    uint32_t lower[kWords], upper[kWords];
    memcpy(lower, &partial, sizeof(partial));
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const uint32_t mine = lower[i], other = __shfl_xor_sync(kAllLanes, mine, distance);
      lower[i] = threadIdx.x & distance ? other : mine;
      upper[i] = threadIdx.x & distance ? mine : other;
    }
    Sums second;
    memcpy(&partial, lower, sizeof(partial));
    memcpy(&second, upper, sizeof(partial));
    partial = merged(policy, partial, second);
  }
}

// After `merge_lanes` within each warp. `shared` has room for each column lane of each warp.
template <class Policy, class Sums>
__device__ __forceinline__ void merge_warps(const Policy& policy, Sums& partial, int column_bits,
                                            Sums* shared) {
  const int lanes = 1 << column_bits, lane = threadIdx.x & (lanes - 1);
  __syncthreads();
  if (threadIdx.x % kWarp < lanes) shared[(threadIdx.x / kWarp << column_bits) + lane] = partial;
  __syncthreads();
  partial = shared[lane];
#pragma unroll 1
  for (int warp = 1; warp < blockDim.x / kWarp; ++warp) {
    partial = merged(policy, partial, shared[(warp << column_bits) + lane]);
  }
}

}  // namespace fastops::scatter
