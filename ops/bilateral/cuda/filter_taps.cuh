// The filter's taps. A block sums a square tile, and a thread four pixels of one of its columns.
#pragma once

#include "bilateral/filter_taps.h"
#include "core/cuda/launch.cuh"

namespace fastops::bilateral {

inline constexpr int kTapTile = kWarp, kTapRowStep = kBlock / kTapTile;
inline constexpr int kTapPixels = kTapTile / kTapRowStep;
// As a number of guides, this means an RGB image that is its own guide.
inline constexpr int kOwnRgb = 3;

struct TapJob {
  BilateralFilter p;
  FilterGroup group;
  Taps taps;
  RangeWeights range;
  const Tap* spiral;
  const uint32_t* words;
  Divisor<int> by_across, by_down;  // tiles
  Divisor<int> by_copy_width;       // of a tile with its halo
};

struct TilePlace {
  int64_t first_pixel;  // of the item
  int top, left;
  int x, y;  // of the thread's first pixel

  __device__ __forceinline__ explicit TilePlace(const TapJob& job) {
    const int line = job.by_across.quotient(blockIdx.x), item = job.by_down.quotient(line);
    first_pixel = int64_t{item} * job.p.height * job.p.width;
    top = (line - item * job.by_down.value) * kTapTile;
    left = (blockIdx.x - line * job.by_across.value) * kTapTile;
    x = left + threadIdx.x % kTapTile, y = top + threadIdx.x / kTapTile;
  }
  __device__ __forceinline__ int64_t pixel(const TapJob& job, int row, int column) const {
    return first_pixel + int64_t{row} * job.p.width + column;
  }
};

__device__ __forceinline__ double power_of_two(double x) { return exp2(x); }
__device__ __forceinline__ float power_of_two(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// Says whether the pixel is a hole.
template <class T, bool kGiven = false, class A, int kGuides>
__device__ __forceinline__ bool read_sample(const TapJob& job, int64_t pixel,
                                            TapSample<A, kGuides>& sample) {
  if constexpr (kGuides == kOwnRgb) {
    const T* colour = pixel_in<T>(job.p.image, pixel, 3);
#pragma unroll
    for (int c = 0; c < 3; ++c) sample.values[c] = to_rounded_unit(__ldg(colour + c));
    sample.values[3] = 1;
    const bool hole = job.p.hole_in<T>(sample.values) != 0;
    if (hole) sample.values = {};
    return hole;
  } else {
    return sample.template read<T, kGiven>(job.p, job.group, pixel);
  }
}

template <bool kSlopes, class A, int kGuides>
__device__ __forceinline__ void add_tap(const TapJob& job, const TapSample<A, kGuides>& own,
                                        const TapSample<A, kGuides>& other, A log_weight,
                                        Quad<A>& sums) {
  const RangeWeights& range = job.range;
  constexpr bool kOwn = kGuides == kOwnRgb;
  A distance = 0, slope = range.order_factor.as<A>();
#pragma unroll
  for (int c = 0; c < kGuides; ++c) {
    A step = kOwn ? own.values[c] - other.values[c]
                  : (own.guide[c] - other.guide[c]) * range.per_sigma.as<A>();
    if constexpr (kSlopes) {
      step = fmin(fmax(step, A(-RangeWeights::kFarthest)), A(RangeWeights::kFarthest));
      const int order = job.group.orders[c];
      A previous = slope;
      if (order > 0) slope *= step;
#pragma unroll 1
      for (int n = 1; n < order; ++n) {
        const A next = step * slope - n * previous;
        previous = slope, slope = next;
      }
    }
    distance = c ? distance + step * step : step * step;
  }
  const A factor = kOwn ? range.per_squared_step.as<A>() : A(RangeWeights::kExponent);
  const A gaussian = power_of_two(distance * factor + log_weight);
  add_scaled(sums, kSlopes && gaussian != 0 ? gaussian * slope : gaussian, other.values);
}

// From a copy of the tile and its halo, in shared memory: the values, and then the guides.
template <int kGuides, bool kSlopes>
__global__ void __launch_bounds__(kBlock) sum_taps_from_halo(const __grid_constant__ TapJob job) {
  using Sample = TapSample<float, kGuides>;
  const BilateralFilter& p = job.p;
  const TilePlace place(job);
  const int width = job.by_copy_width.value, count = width * (kTapTile + 2 * job.taps.reach_y);
  Quad<float>* values = shared_memory<Quad<float>>();
  auto* guides = reinterpret_cast<decltype(Sample::guide)*>(values + count);
  visit_image_in<float>(p.dtype, [&]<class T>(T) {
#pragma unroll 2
    for (int i = threadIdx.x; i < count; i += kBlock) {
      const int row = job.by_copy_width.quotient(i);
      const int y = place.top - job.taps.reach_y + row,
                x = place.left - job.taps.reach_x + i - row * width;
      Sample sample;
      if (static_cast<unsigned>(y) < p.height && static_cast<unsigned>(x) < p.width) {
        read_sample<T>(job, place.pixel(job, y, x), sample);
      }
      values[i] = sample.values;
      if constexpr (kGuides != kOwnRgb) guides[i] = sample.guide;
    }
  });
  __syncthreads();

  const int centre =
      (place.y - place.top + job.taps.reach_y) * width + place.x - place.left + job.taps.reach_x;
  const auto sample_at = [&](int i, int offset) {
    const int at = centre + i * kTapRowStep * width + offset;
    Sample sample{values[at]};
    if constexpr (kGuides != kOwnRgb) sample.guide = guides[at];
    return sample;
  };
  Sample own[kTapPixels];
  Quad<float> sums[kTapPixels] = {};
#pragma unroll
  for (int i = 0; i < kTapPixels; ++i) own[i] = sample_at(i, 0);
  job.taps.for_each<float>(job.spiral, [&](int dx, int dy, float log_weight) {
#pragma unroll
    for (int i = 0; i < kTapPixels; ++i) {
      add_tap<kSlopes>(job, own[i], sample_at(i, dy * width + dx), log_weight, sums[i]);
    }
  });

  visit_image_in<float>(p.dtype, [&]<class T>(T) {
#pragma unroll
    for (int i = 0; i < kTapPixels; ++i) {
      const int y = place.y + i * kTapRowStep;
      if (y >= p.height || place.x >= p.width) break;
      const int64_t pixel = place.pixel(job, y, place.x);
      bool hole = own[i].values[3] == 0;
      if (kGuides != kOwnRgb && !p.normalize) {
        hole = false;
#pragma unroll 1
        for (int c = 0; c < p.guides; ++c) hole |= !is_finite(p.guide_at<T>(pixel, c));
      }
      p.store<T>(pixel, job.group, sums[i], hole);
    }
  });
}

// Calls `add(i, offset, log_weight)` for each tap of the pixels in `rows` of the thread's column. A
// tap outside the image reads the pixel itself, with no weight.
template <class A, int kAtOnce, class Add>
__device__ __forceinline__ void for_taps_in_image(const TapJob& job, const TilePlace& place,
                                                  const int (&rows)[kAtOnce], Add add) {
  const unsigned width = job.p.width, height = job.p.height;
  const unsigned lefts = max(job.p.width - kTapTile + 1, 0),
                 tops = max(job.p.height - kTapTile + 1, 0);
  job.taps.for_each<A>(job.spiral, [&](int dx, int dy, A log_weight) {
    const int64_t offset = int64_t{dy} * job.p.width + dx;
    if (unsigned(dx) + place.left < lefts && unsigned(dy) + place.top < tops) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) add(i, offset, log_weight);
      return;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const bool inside = unsigned(dx) + place.x < width && unsigned(dy) + rows[i] < height;
      add(i, inside ? offset : 0, inside ? log_weight : A(-INFINITY));
    }
  });
}

// Through the caches, for kAtOnce pixels at a time.
template <class T, int kGuides, bool kSlopes, int kAtOnce, bool kGiven = false>
__global__ void __launch_bounds__(kBlock) sum_taps_from_image(const __grid_constant__ TapJob job) {
  using A = Unit<T>;
  const BilateralFilter& p = job.p;
  const TilePlace place(job);
  if (place.x >= p.width) return;
  for (int top = place.y; top < min_of(place.top + kTapTile, p.height);
       top += kAtOnce * kTapRowStep) {
    TapSample<A, kGuides> own[kAtOnce];
    Quad<A> sums[kAtOnce] = {};
    int rows[kAtOnce];
    int64_t pixels[kAtOnce];
    bool holes[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      rows[i] = min_of(top + i * kTapRowStep, p.height - 1);
      pixels[i] = place.pixel(job, rows[i], place.x);
      holes[i] = read_sample<T, kGiven>(job, pixels[i], own[i]);
    }
    for_taps_in_image<A>(job, place, rows, [&](int i, int64_t offset, A log_weight) {
      TapSample<A, kGuides> other;
      read_sample<T, kGiven>(job, pixels[i] + offset, other);
      add_tap<kSlopes>(job, own[i], other, log_weight, sums[i]);
    });
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (top + i * kTapRowStep < p.height) p.store<T>(pixels[i], job.group, sums[i], holes[i]);
    }
  }
}

// Red, green and blue in the low bytes of a word.
__global__ void pack_bytes(const __grid_constant__ BilateralFilter p, uint32_t* words) {
  if (const int64_t pixel = thread_index(); pixel < p.pixels) {
    const uint8_t* colour = pixel_in<uint8_t>(p.image, pixel, 3);
    words[pixel] = colour[0] | colour[1] << 8 | colour[2] << 16;
  }
}

// The same for RGB bytes, from `pack_bytes`: one load a tap, and an exact distance in two
// instructions. A byte is not converted, but taken for a denormal float, in units of 2^-149. The
// weights are 2^kBoost times too large, so that the products are normal.
__global__ void __launch_bounds__(kBlock) sum_taps_from_words(const __grid_constant__ TapJob job) {
  constexpr int kBoost = 60;  // and 149 - 60 is 89
  constexpr float kLevel = 1 / kFullRange<uint8_t>;
  const BilateralFilter& p = job.p;
  const TilePlace place(job);
  if (place.x >= p.width) return;
  const float factor = job.range.per_squared_step.single * kLevel * kLevel;
  int rows[kTapPixels];
  const uint32_t* words[kTapPixels];
  uint32_t own[kTapPixels];
  Quad<float> sums[kTapPixels] = {};
#pragma unroll
  for (int i = 0; i < kTapPixels; ++i) {
    rows[i] = min_of(place.y + i * kTapRowStep, p.height - 1);
    words[i] = job.words + place.pixel(job, rows[i], place.x);
    own[i] = __ldg(words[i]);
  }
  for_taps_in_image<float>(job, place, rows, [&](int i, int64_t offset, float log_weight) {
    const uint32_t word = __ldg(words[i] + offset), steps = __vabsdiffu4(word, own[i]);
    const float distance = __uint_as_float(__dp4a(steps, steps, 0x4b000000u)) - 0x1p23f;
    const auto byte = [&](int c) { return __uint_as_float(__byte_perm(word, 0, 0x4440 + c)); };
    add_scaled(sums[i], power_of_two(distance * factor + (log_weight + kBoost)),
               {byte(0), byte(1), byte(2), 1});
  });
#pragma unroll
  for (int i = 0; i < kTapPixels; ++i) {
    if (place.y + i * kTapRowStep >= p.height) break;
#pragma unroll
    for (int c = 0; c < 3; ++c) sums[i][c] *= 0x1p89f * kLevel;
    sums[i][3] *= 0x1p-60f;
    p.store<uint8_t>(place.pixel(job, rows[i], place.x), job.group, sums[i]);
  }
}

}  // namespace fastops::bilateral
