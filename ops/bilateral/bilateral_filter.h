// The bilateral filter. Without `normalize`, output pixel i is the sum over the pixels j of
//
//   exp(-|i - j|^2 / 2 sigma_space^2) * exp(-|guide[i] - guide[j]|^2 / 2 sigma_range^2) * image[j],
//
// differentiated `read_order` times in guide[i] and `write_order` times in guide[j], which closes
// the op under differentiation. Each derivative puts an axis of the guide's channels before the
// image's. With `normalize`, the sum is divided by that of the weights.
//
// A *hole* has no weight, and its output is NaN. It is a pixel whose guide is not finite, or, with
// `normalize`, whose values in a group of channels are not.
#pragma once

#include "bilateral/sample.h"
#include "core/cpu/entry.h"

namespace fastops::bilateral {

inline constexpr int kMaxGuides = 4;

template <class A>
FASTOPS_INLINE bool is_finite(A value) {
  return std::abs(value) < A(INFINITY);
}

// Rounded before it is used, so that equal pixels differ by exactly 0.
template <class T>
FASTOPS_INLINE Unit<T> to_rounded_unit(T value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_integral_v<T>) return __fmul_rn(value, 1 / kFullRange<T>);
#endif
  return to_unit(value);
}

enum class GuideSource { given, own, luma };

// The channels that are filtered together, as a quad. With `normalize`, its last lane is the
// weight.
struct FilterGroup {
  int first, count;
  int first_output;
  int orders[kMaxGuides];  // of the derivative, in each channel of the guide
};

struct BilateralFilter {
  const DType dtype;  // of the image
  const int64_t batch, pixels;
  const int height, width, channels, guides, outputs;
  const double sigma_space, sigma_range;  // the second is of the distance over all the guides
  const bool normalize;
  const int read_order, write_order;
  const GuideSource source;
  // The image that is filtered, or differentiated, is its own guide, and so can barely change.
  const bool barely_changes;
  const void *const image, *const guide;
  void* const output;
  const int64_t scratch_limit;

  int order() const { return read_order + write_order; }
  int groups() const { return outputs / channels * ceil_div(channels, 4 - normalize); }
  FilterGroup group(int number) const;

  template <class T>
  FASTOPS_INLINE Unit<T> guide_at(int64_t pixel, int channel = 0) const {
    if (source == GuideSource::given) return pixel_in<Unit<T>>(guide, pixel, guides)[channel];
    const T* colour = pixel_in<T>(image, pixel, channels);
    return source == GuideSource::own ? to_rounded_unit(colour[channel]) : luma(colour);
  }

  // Lanes past the group's last channel repeat it.
  template <class T>
  FASTOPS_INLINE Quad<Unit<T>> values_at(int64_t pixel, const FilterGroup& group) const {
    const T* from = pixel_in<T>(image, pixel, channels) + group.first;
    const int last = group.count - 1;
    return {to_unit(from[0]), to_unit(from[min_of(last, 1)]), to_unit(from[min_of(last, 2)]),
            normalize ? 1 : to_unit(from[last])};
  }

  // NaN if these values make a hole, and otherwise 0.
  template <class T>
  FASTOPS_INLINE Unit<T> hole_in(const Quad<Unit<T>>& values) const {
    if (std::is_integral_v<T> || !normalize) return 0;
    return 0 * values[0] + 0 * values[1] + 0 * values[2];
  }

  // A guide of one channel, which is not finite at a hole.
  template <class T>
  FASTOPS_INLINE Unit<T> grey_at(int64_t pixel, const FilterGroup& group) const {
    if (std::is_integral_v<T> || !normalize) return guide_at<T>(pixel);
    return guide_at<T>(pixel) + hole_in<T>(values_at<T>(pixel, group));
  }

  template <class T>
  FASTOPS_INLINE void store(int64_t pixel, const FilterGroup& group, const Quad<Unit<T>>& sums,
                            bool hole = false) const {
    T* to = static_cast<T*>(output) + pixel * outputs + group.first_output;
    const Unit<T> scale = hole ? NAN : normalize ? 1 / sums[3] : 1;
    FASTOPS_UNROLL
    for (int c = 0; c < 4; ++c) {
      if (c < group.count) to[c] = from_unit<T>(sums[c] * scale);
    }
  }
};

OpDescription describe_bilateral_filter();
Shapes infer_bilateral_filter(const Call& call);
// `without_guide` is what guides a call that has no guide.
BilateralFilter bilateral_filter_of(const Call& call, GuideSource without_guide);
int64_t scratch_bytes(const BilateralFilter& p, Device device);
FASTOPS_RUN_ON_CPU(BilateralFilter)
void run_on_cuda(const BilateralFilter& p, void* scratch, Stream stream);

}  // namespace fastops::bilateral
