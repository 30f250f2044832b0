// Runs of an image's pixels, between memory and vectors.
#pragma once

#include "bilateral/guide.h"
#include "core/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

// As `read_run`, with integers scaled to [0, 1].
template <class A>
HWY_NOINLINE const A* read_image(const Array& image, int64_t at, int count,
                                 A* HWY_RESTRICT buffer) {
  if (is_float(image.dtype)) return read_run(image, at, count, buffer);
  const auto scale = [&](const auto* from) HWY_ATTR {
    for (int i = 0; i < count; ++i) buffer[i] = to_unit(from[i]);
  };
  image.dtype == DType::u8 ? scale(image.as<uint8_t>() + at) : scale(image.as<uint16_t>() + at);
  return buffer;
}

template <class A>
HWY_NOINLINE void write_image(const Array& image, int64_t at, int count, const A* values) {
  if (is_float(image.dtype)) return write_run(image, at, count, values);
  const auto round = [values, count]<class T>(T* HWY_RESTRICT to) HWY_ATTR {
    for (int i = 0; i < count; ++i) to[i] = from_unit<T>(values[i]);
  };
  image.dtype == DType::u8 ? round(image.as<uint8_t>() + at) : round(image.as<uint16_t>() + at);
}

// A vector of pixels for each of red, green and blue. `left` pixels remain of the run.
template <class A>
struct Planes {
  using D = hn::ScalableTag<A>;
  static constexpr int kLanes = hn::MaxLanes(D());
  hn::Vec<D> of[3];

  static HWY_INLINE Planes zero() { return {hn::Zero(D()), hn::Zero(D()), hn::Zero(D())}; }

  static HWY_INLINE Planes load(const A* from, int left) {
    A padded[3 * kLanes];
    if (HWY_UNLIKELY(left < kLanes)) {
      std::fill_n(padded, 3 * kLanes, A(0));
      from = static_cast<A*>(std::memcpy(padded, from, 3 * left * sizeof(A)));
    }
    hn::Vec<D> red, green, blue;
    hn::LoadInterleaved3(D(), from, red, green, blue);
    return {red, green, blue};
  }

  HWY_INLINE void store(A* to, int left) const {
    A padded[3 * kLanes];
    hn::StoreInterleaved3(of[0], of[1], of[2], D(), left < kLanes ? padded : to);
    if (HWY_UNLIKELY(left < kLanes)) std::memcpy(to, padded, 3 * left * sizeof(A));
  }
};

// `values` must have room for `count`, rounded up to 32.
template <class A>
HWY_NOINLINE void compute_guide(const Guide& guide, const A* colours, int count, A* values) {
  constexpr int kBatch = 32;
  const typename Planes<A>::D d;
  PackedGuide<A> weights;
  weights.pack(guide, 0, 1);
  for (int first = 0; first < count; first += kBatch) {
    HWY_ALIGN A planes[3][kBatch];
    for (int i = 0; i < kBatch; i += Planes<A>::kLanes) {
      const int at = min_of(first + i, count);
      auto loaded = Planes<A>::load(colours + 3 * at, count - at);
      FASTOPS_UNROLL
      for (int c = 0; c < 3; ++c) hn::Store(loaded.of[c], d, planes[c] + i);
    }
    weights.evaluate(guide, planes, values + first);
  }
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
