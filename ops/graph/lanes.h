// Work on 32 things at once, written once: a warp on a GPU, and a loop that vectorises on a CPU.
#pragma once

#include "core/number.h"

namespace fastops::neighbours {

inline constexpr int kLanes = 32;
using Mask = uint32_t;

// A value for each lane. A lane may touch only its own.
template <class T>
struct Lanes {
#ifdef __CUDA_ARCH__
  T own;
  FASTOPS_INLINE T& operator[](int) { return own; }
#else
  T all[kLanes];
  FASTOPS_INLINE T& operator[](int lane) { return all[lane]; }
#endif
};

template <class Body>
FASTOPS_INLINE void each_lane(Body body) {
#ifdef __CUDA_ARCH__
  body(threadIdx.x % kLanes);
#else
  for (int lane = 0; lane < kLanes; ++lane) body(lane);
#endif
}

template <class Predicate>
FASTOPS_INLINE Mask lanes_where(Predicate holds) {
#ifdef __CUDA_ARCH__
  return __ballot_sync(~0u, holds(threadIdx.x % kLanes));
#else
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= Mask(holds(lane)) << lane;
  return mask;
#endif
}

template <class Key>
FASTOPS_INLINE uint32_t least_of_lanes(Key key) {
  uint32_t least = ~0u;
  each_lane([&](int lane) { least = min_of(least, key(lane)); });
#if __CUDA_ARCH__ >= 800
  least = __reduce_min_sync(~0u, least);
#elif defined(__CUDA_ARCH__)
  for (int step = 1; step < kLanes; step *= 2) {
    least = min_of(least, __shfl_xor_sync(~0u, least, step));
  }
#endif
  return least;
}

FASTOPS_INLINE int count_of(Mask mask) {
#ifdef __CUDA_ARCH__
  return __popc(mask);
#else
  return __builtin_popcount(mask);
#endif
}

FASTOPS_INLINE int take_first(Mask& mask) {
#ifdef __CUDA_ARCH__
  const int lane = __ffs(mask) - 1;
#else
  const int lane = __builtin_ctz(mask);
#endif
  mask &= mask - 1;
  return lane;
}

// Calls `body(lane, how many of the mask come before it)`.
template <class Body>
FASTOPS_INLINE void each_lane_of(Mask mask, Body body) {
#ifdef __CUDA_ARCH__
  const int lane = threadIdx.x % kLanes;
  if (mask >> lane & 1) body(lane, count_of(mask & ((1u << lane) - 1)));
#else
  for (int rank = 0; mask; ++rank) body(take_first(mask), rank);
#endif
}

FASTOPS_INLINE uint64_t bits_of(double value) {
#ifdef __CUDA_ARCH__
  return __double_as_longlong(value);
#else
  return __builtin_bit_cast(uint64_t, value);
#endif
}

}  // namespace fastops::neighbours
