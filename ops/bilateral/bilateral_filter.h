// The bilateral filter. Without `normalize`, output pixel i is the sum over the pixels j of
//
//   exp(-|i - j|^2 / 2 sigma_space^2) * exp(-(guide[i] - guide[j])^2 / 2 sigma_range^2) * image[j],
//
// differentiated `read_order` times in guide[i] and `write_order` times in guide[j], which closes
// the op under differentiation. With `normalize`, it is divided by the sum of the weights. A pixel
// whose guide is not finite has no weight, and its output is NaN.
#pragma once

#include "bilateral/sample.h"
#include "core/cpu/entry.h"

namespace fastops::bilateral {

// Channels are filtered in groups of three, whose weight makes a quad.
inline constexpr int kGroup = 3;

template <class A>
FASTOPS_INLINE bool is_finite(A value) {
  return std::abs(value) < A(INFINITY);
}

struct Filter {
  const DType dtype;  // of the image
  const int64_t batch, pixels;
  const int height, width, channels;
  const double sigma_space, sigma_range;
  const bool normalize;
  const int read_order, write_order;
  const bool has_guide;  // or else it is the image's luma, or its one channel
  const void *const image, *const guide;
  void* const output;
  const int64_t scratch_limit;

  int groups() const { return ceil_div(channels, kGroup); }

  template <class T>
  FASTOPS_INLINE Unit<T> guide_at(int64_t pixel) const {
    if (has_guide) return static_cast<const Unit<T>*>(guide)[pixel];
    const T* colour = pixel_in<T>(image, pixel, channels);
    if (channels == 1) return to_unit(*colour);
    return luma(colour);
  }

  template <class T>
  FASTOPS_INLINE Quad<Unit<T>> values_at(int64_t pixel, int group) const {
    const T* from = pixel_in<T>(image, pixel, channels) + kGroup * group;
    const int last = min_of(channels - kGroup * group, kGroup) - 1;
    return {to_unit(from[0]), to_unit(from[min_of(last, 1)]), to_unit(from[last]), 1};
  }

  template <class T>
  FASTOPS_INLINE void store(int64_t pixel, int group, const Quad<Unit<T>>& sums) const {
    T* to = static_cast<T*>(output) + pixel * channels + kGroup * group;
    const Unit<T> scale = normalize ? 1 / sums[3] : 1;
    FASTOPS_UNROLL
    for (int c = 0; c < kGroup; ++c) {
      if (kGroup * group + c < channels) to[c] = from_unit<T>(sums[c] * scale);
    }
  }
};

// The sum itself, over a square around each pixel.
struct FilterWindow {
  int radius;
  Real space_factor;  // of the squared distance, in the exponent
  Real per_sigma;     // of the guide
  Real order_factor;
  int order;

  explicit FilterWindow(const Filter& p);

  // `distance` is squared, and `step` is guide[i] - guide[j]. A Gaussian's derivatives are its
  // products with Hermite's polynomials. `kSlopes` says that the order may be above 0.
  template <bool kSlopes, class A>
  FASTOPS_INLINE A weight(A distance, A step) const {
    A x = step * per_sigma.as<A>();
    if (kSlopes) x = clamp_lanes(x, -64, 64);  // or a polynomial could be infinite
    const A gaussian = exponential(distance * space_factor.as<A>() - x * x / 2);
    if (!kSlopes) return gaussian;
    A previous = 0, polynomial = 1;
    for (int n = 0; n < order; ++n) {
      const A next = x * polynomial - n * previous;
      previous = polynomial, polynomial = next;
    }
    return gaussian * polynomial * order_factor.as<A>();
  }
};

OpDescription describe_bilateral_filter();
int64_t scratch_bytes(const Filter& p, Device device);
FASTOPS_RUN_ON_CPU(Filter)
void run_on_cuda(const Filter& p, void* scratch, Stream stream);

}  // namespace fastops::bilateral
