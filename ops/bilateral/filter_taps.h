// The filter as a sum over *taps*: offsets that are the same for every pixel. Each has its mirror
// image among them, so the sum is its own transpose.
#pragma once

#include "bilateral/bilateral_filter.h"

namespace fastops::bilateral {

struct Tap {
  int dx, dy;
  float log_weight;  // to base 2, as are all exponents here
};

// Every pixel of a disc, with its Gaussian weight. Beyond the disc there may be a golden-angle
// spiral, as dense as the Gaussian is high, each of whose taps stands for the pixels around it.
struct Taps {
  float disc;  // its squared radius
  int disc_x, disc_y;
  int reach_x, reach_y;
  Real space_factor;  // of the squared distance, in the exponent
  int pairs;          // of the spiral
  // The spiral follows a Gaussian that is no wider than the image, and its weights make up for
  // that.
  double spread_x, spread_y;
  double tail;  // that Gaussian's share beyond the disc

  static Taps window(const BilateralFilter& p);
  static Taps spiral(const BilateralFilter& p);
  double count() const;  // roughly

  // One tap of a pair. It is computed in float64, so that both devices round it to the same pixel.
  FASTOPS_INLINE Tap pair(int number) const {
    const double radius = std::sqrt(-2 * std::log(tail * (1 - (number + 0.5) / pairs)));
    const double angle = number * (M_PI * 0.6180339887498949);
    const double x = radius * std::cos(angle), y = radius * std::sin(angle);
    const double dx = x * spread_x, dy = y * spread_y;
    const double area = M_PI * spread_x * spread_y * tail / pairs;
    const double exponent = (std::log(area) + radius * radius / 2) * M_LOG2E +
                            (dx * dx + dy * dy) * space_factor.precise;
    return {static_cast<int>(clamp(std::rint(dx), -reach_x, reach_x)),
            static_cast<int>(clamp(std::rint(dy), -reach_y, reach_y)),
            static_cast<float>(exponent)};
  }

  // Calls `body(dx, dy, log_weight)`. `spiral` holds each `pair`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class A, class Body>
  FASTOPS_INLINE void for_each(const Tap* spiral, Body&& body) const {
    for (int dy = -disc_y; dy <= disc_y; ++dy) {
      const float chord = std::sqrt(max_of(disc - float(dy) * float(dy), 0));
      const int half = chord < disc_x ? static_cast<int>(chord) : disc_x;
      const A down = A(dy) * A(dy);
      for (int dx = -half; dx <= half; ++dx) {
        body(dx, dy, (A(dx) * A(dx) + down) * space_factor.as<A>());
      }
    }
    for (int i = 0; i < 2 * pairs; ++i) {
      const Tap tap = spiral[i / 2];
      body(i & 1 ? -tap.dx : tap.dx, i & 1 ? -tap.dy : tap.dy, A(tap.log_weight));
    }
  }
};

// What turns a step of the guide into a weight. A Gaussian's derivatives are its products with
// Hermite's polynomials, times `order_factor`.
struct RangeWeights {
  static constexpr double kExponent = -M_LOG2E / 2;  // of a squared step, in sigmas
  static constexpr int kFarthest = 64;  // sigmas; from farther off, a polynomial could be infinite
  Real per_sigma, per_squared_step, order_factor;

  explicit RangeWeights(const BilateralFilter& p)
      : per_sigma(1 / p.sigma_range),
        per_squared_step(kExponent / p.sigma_range / p.sigma_range),
        order_factor(std::pow(-1 / p.sigma_range, p.read_order) /
                     std::pow(p.sigma_range, p.write_order)) {}
};

// Whether a kernel may take the values for the guide, and square a step before it scales it.
inline bool values_are_guide(const BilateralFilter& p) {
  return p.source == GuideSource::own && p.normalize && p.dtype != DType::f64 &&
         p.sigma_range > 1e-15 && p.sigma_range < 1e15;
}

// Whether a GPU may copy the image, with a word for each pixel.
inline bool packs_into_words(const BilateralFilter& p) {
  return values_are_guide(p) && p.dtype == DType::u8 && p.channels == 3;
}

// A pixel as the taps see it. A hole is all zeros, as is a pixel outside the image.
template <class A, int kGuides>
struct TapSample {
  Quad<A> values{};
  Pack<A, kGuides == 1 ? 1 : 4> guide{};

  // Says whether it is a hole. `kGiven` promises a guide that is given.
  template <class T, bool kGiven = false>
  FASTOPS_INLINE bool read(const BilateralFilter& p, const FilterGroup& group, int64_t pixel) {
    values = p.values_at<T>(pixel, group);
    A hole = p.hole_in<T>(values);
    FASTOPS_UNROLL
    for (int c = 0; c < kGuides; ++c) {
      if (c == 0 || c < p.guides) {
        guide[c] = kGiven ? pixel_in<A>(p.guide, pixel, p.guides)[c] : p.guide_at<T>(pixel, c);
      }
      hole += 0 * guide[c];
    }
    if (hole != 0) *this = {};
    return hole != 0;
  }
};

}  // namespace fastops::bilateral
