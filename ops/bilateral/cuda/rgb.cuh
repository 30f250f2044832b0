// Moves a block's run of RGB pixels. A thread takes four neighbours, which are three vectors.
#pragma once

#include "bilateral/cuda/plan.h"
#include "bilateral/sample.h"
#include "core/cuda/launch.cuh"

namespace fastops::bilateral {

inline constexpr int kPerThread = kRunPixels / kBlock;
static_assert(kPerThread == 4, "a thread's pixels are a quad");

// Quad `index` of a run that has `size` elements.
template <class T>
__device__ __forceinline__ Raw<T, 4> run_quad(const T* run, int index, int size, bool full) {
  if (full) return load_raw<4>(run + 4 * index);
  Pack<T, 4> quad{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (4 * index + i < size) quad[i] = run[4 * index + i];
  }
  return load_raw<4>(quad.lane);
}

template <class A>
struct Colours {
  A planes[3][kPerThread];

  __device__ __forceinline__ Quad<A> with_one(int i) const {
    return {planes[0][i], planes[1][i], planes[2][i], 1};
  }
  // One of the three quads, as they lie in memory.
  __device__ __forceinline__ Quad<A> quad(int part) const {
    Quad<A> result;
#pragma unroll
    for (int i = 0; i < 4; ++i) result[i] = planes[(4 * part + i) % 3][(4 * part + i) / 3];
    return result;
  }
};

// A thread's pixels as they were loaded.
template <class T>
struct RawColours {
  Raw<T, 4> quads[3];

  __device__ __forceinline__ void load(const void* image, int64_t first_pixel, int count,
                                       bool full) {
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      quads[i] = run_quad(pixel_in<T>(image, first_pixel, 3), 3 * threadIdx.x + i, 3 * count, full);
    }
  }

  __device__ __forceinline__ Colours<Unit<T>> widened() const {
    Colours<Unit<T>> colours;
#pragma unroll
    for (int i = 0; i < 3 * kPerThread; ++i) {
      if constexpr (std::is_integral_v<T>) {
        colours.planes[i % 3][i / 3] = to_unit(quads[i / 4].stored()[i % 4]);
      } else {
        colours.planes[i % 3][i / 3] = quads[i / 4].widened()[i % 4];
      }
    }
    return colours;
  }
};

// A warp transposes floats in `staged`, which has three quads for each thread, so that its stores
// fill whole sectors. Integers are too few bytes to repay that.
template <class T, class A>
__device__ __forceinline__ void store_colours(const Colours<A>& colours, Quad<A>* staged,
                                              void* image, int64_t first_pixel, int count,
                                              bool full) {
  const int t = threadIdx.x;
  T* to = static_cast<T*>(image) + 3 * first_pixel;
  if constexpr (std::is_integral_v<T>) {
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const int first = 4 * (3 * t + i);
      Pack<T, 4> quad;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        quad[j] = from_unit<T>(colours.quad(i)[j]);
        if (!full && first + j < 3 * count) to[first + j] = quad[j];
      }
      if (full) store_pack(to + first, quad);
    }
  } else {
#pragma unroll
    for (int i = 0; i < 3; ++i) staged[3 * t + i] = colours.quad(i);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const int quad = (t / kWarp * 3 + i) * kWarp + t % kWarp;
      write_quad(to + 4 * quad, Quad<A>(staged[quad]), 3 * count - 4 * quad, full);
    }
  }
}

}  // namespace fastops::bilateral
