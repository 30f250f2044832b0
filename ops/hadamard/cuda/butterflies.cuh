// Butterflies on the elements that one thread holds.
#pragma once

#include <bit>

#include "core/cuda/launch.cuh"
#include "hadamard/passes.h"

namespace fastops::hadamard {

// A thread holds 32 elements: five bits of their position, and so five stages without an exchange.
inline constexpr int kHeld = 32;

// Transforms the bits of the register number that `mask` has.
template <class A, int kCount>
__device__ __forceinline__ void stages(A (&held)[kCount], int mask) {
#pragma unroll
  for (int step = 1; step < kCount; step *= 2) {
    if (!(mask & step)) continue;
#pragma unroll
    for (int r = 0; r < kCount; ++r) {
      if (r & step) continue;
      const A sum = held[r] + held[r + step];
      held[r + step] = held[r] - held[r + step];
      held[r] = sum;
    }
  }
}

// A stage that may be skipped costs half as much again in register moves. So the masks of
// contiguous rows, which are kMask less some of its top bits, get code of their own.
template <int kMask, class A>
__device__ __forceinline__ void butterflies(A (&held)[kHeld], int mask) {
  if (mask % kHeld == kMask) return stages(held, kMask);
  if constexpr (kMask == 0) {
    stages(held, mask);
  } else {
    butterflies<kMask - int(std::bit_floor<unsigned>(kMask))>(held, mask);
  }
}

// The round for the bits above a warp's. A thread holds the tile's top bits, and as many of its
// lowest as there is room for: vector g of thread t starts at t * kVector + g * kStride.
template <int kTileBits>
struct TopRound {
  static constexpr int kVectorBits = min_of(kLargestTileBits - kTileBits, 2);
  static constexpr int kVector = 1 << kVectorBits, kVectors = kHeld / kVector;
  static constexpr int kStrideBits = kTileBits - 5 + kVectorBits, kStride = 1 << kStrideBits;

  // `mask` has the bits of the position to transform.
  template <class A>
  static __device__ __forceinline__ void transform(A (&held)[kHeld], int mask) {
    constexpr int kShift = kWarpTileBits - kStrideBits + kVectorBits;
    butterflies<kHeld - (1 << kShift)>(held, mask >> kWarpTileBits << kShift);
  }
};

}  // namespace fastops::hadamard
