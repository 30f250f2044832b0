// The number formats of rotated quantisation, for both devices. Users store these bytes, so they
// never change.
//
// A format has `scale_for`, which takes the bits of a group's largest magnitude; `step`, the value
// of a scale; an `Encoder`; and `value`, which reads a code. A code is the low `kBits` bits of a
// word, whose other bits mean nothing.
#pragma once

#include "core/bits.h"

namespace fastops::hadamard {

enum class Format { int8, int4, mxfp4 };

inline constexpr uint32_t kInfinityBits = 0x7f800000, kLeastNormalBits = 0x00800000;
inline constexpr uint32_t kNanBits = 0x7fc00000;
// Adding this rounds to an integer, with ties to even, and leaves that in the low bits.
inline constexpr float kRounder = 0x1.8p23f;

// These order as the magnitudes do, with NaN above infinity.
FASTOPS_INLINE uint32_t magnitude_bits(float y) { return bits_as<uint32_t>(y) & 0x7fffffff; }

template <int kCodeBits>
struct Integers {
  using Scale = float;
  static constexpr int kBits = kCodeBits, kLargest = (1 << (kBits - 1)) - 1;

  // A denormal scale becomes 0 everywhere, as it would on TensorFlow's CPU threads.
  static FASTOPS_INLINE Scale scale_for(uint32_t largest) {
    if (largest >= kInfinityBits) return bits_as<float>(kNanBits);
    const float scale = bits_as<float>(largest) / kLargest;
    return bits_as<uint32_t>(scale) < kLeastNormalBits ? 0 : scale;
  }
  static FASTOPS_INLINE float step(Scale scale) { return scale; }

  struct Encoder {
    float scale, inverse;
    bool has_codes;  // or else they are all 0

    FASTOPS_INLINE explicit Encoder(Scale scale)
        : scale(scale), inverse(1 / scale), has_codes(scale > 0) {}

    FASTOPS_INLINE uint32_t operator()(float y) const {
#ifdef __CUDA_ARCH__
      // One step of Newton's gives the rounded quotient (Markstein, 1990), so ties stay ties.
      const float guess = y * inverse, quotient = fmaf(fmaf(-guess, scale, y), inverse, guess);
#else
      const float quotient = y / scale;
#endif
      return bits_as<uint32_t>(quotient + kRounder);
    }
  };

  static FASTOPS_INLINE float value(uint32_t code) {
    return static_cast<int32_t>(code << (32 - kBits)) >> (32 - kBits);
  }
};

// A code is a sign, and then the place of its magnitude among 0, 0.5, 1, 1.5, 2, 3, 4 and 6. The
// place of a is min(2a, a + 2, a / 2 + 4), and an even place has an even mantissa.
struct Mxfp4 {
  using Scale = uint8_t;
  static constexpr int kBits = 4;
  static constexpr Scale kNan = 255;

  static FASTOPS_INLINE Scale scale_for(uint32_t largest) {
    return largest >= kInfinityBits ? kNan : max_of(largest >> 23, 2) - 2;
  }
  static FASTOPS_INLINE float step(Scale scale) {
    return bits_as<float>(scale == kNan ? kNanBits
                                        : max_of(uint32_t{scale} << 23, kLeastNormalBits / 2));
  }

  struct Encoder {
    float inverse;
    bool has_codes;

    FASTOPS_INLINE explicit Encoder(Scale scale)
        : inverse(bits_as<float>((254u - scale) << 23)), has_codes(scale != kNan) {}

    FASTOPS_INLINE uint32_t operator()(float y) const {
      const float a = std::fabs(y) * inverse;
      const auto rounded = [](float place) { return bits_as<uint32_t>(place); };
      const uint32_t place = min_of(min_of(rounded(2 * a + kRounder), rounded(a + (kRounder + 2))),
                                    min_of(rounded(a / 2 + (kRounder + 4)), rounded(kRounder + 7)));
      return (place & ~8u) | (bits_as<uint32_t>(y) >> 28 & 8);
    }
  };

  static FASTOPS_INLINE float value(uint32_t code) {
    const uint32_t sign = code << 28 & 0x80000000;
#ifdef __CUDA_ARCH__
    // The bits of a float32 that is 2^126 times too small. A CPU would flush the denormal one.
    return bits_as<float>(sign | (code << 22 & 7 << 22)) * 0x1p126f;
#else
    const float place = static_cast<int32_t>(code & 7);
    const float magnitude = max_of(max_of(place / 2, place - 2), 2 * place - 8);
    return bits_as<float>(sign | bits_as<uint32_t>(magnitude));
#endif
  }
};

// A decoded value that is to be float16. Rounding can carry a value past the largest one, but not
// to twice that: such a value never was a float16, and overflows.
FASTOPS_INLINE float within_float16(float y) {
  constexpr float kLargest = 65504;
  return pick(std::fabs(y) < 2 * kLargest, clamp(y, -kLargest, kLargest), y);
}

template <class F>
inline constexpr uint32_t kCodeMask = (1 << F::kBits) - 1;

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Body>
FASTOPS_INLINE void visit_format(Format format, Body&& body) {
  if (format == Format::int8) return body(Integers<8>{});
  if (format == Format::int4) return body(Integers<4>{});
  body(Mxfp4{});
}

}  // namespace fastops::hadamard
