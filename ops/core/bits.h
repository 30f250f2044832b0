// Arithmetic on the bits of a number, free of branches so that CPU loops over it become vector
// code.
#pragma once

#include <cstring>

#include "core/number.h"

namespace fastops {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class To, class From>
FASTOPS_INLINE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// `condition ? yes : no`, for a condition that a CPU could not predict.
template <class T>
FASTOPS_INLINE T pick(bool condition, T yes, std::type_identity_t<T> no) {
#ifdef __CUDA_ARCH__
  return condition ? yes : no;
#else
  using Bits = BitsOf<T>;
  const Bits mask = -Bits{condition};
  return bits_as<T>((bits_as<Bits>(yes) & mask) | (bits_as<Bits>(no) & ~mask));
#endif
}

// exp(x) for any x that does not overflow it. On the CPU it is 2^n exp(r), with |r| <= ln(2) / 2
// and Taylor's series for exp(r), and 0 where it would be denormal.
template <class T>
FASTOPS_INLINE T exponential(T x) {
#ifdef __CUDA_ARCH__
  return std::exp(x);
#else
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr int kMantissa = kSingle ? 23 : 52, kBias = kSingle ? 127 : 1023;
  constexpr int kDegree = kSingle ? 7 : 13;
  // Adding this rounds to an integer, and leaves n + bias in the low bits.
  constexpr T kRounder = T(1.5) * (int64_t{1} << kMantissa) + kBias;
  constexpr long double kCoarseLn2 = 355.0L / 512;  // short enough that its multiples are exact
  const T shifted = x * T(M_LOG2E) + kRounder, n = shifted - kRounder;
  const T r = (x - n * T(kCoarseLn2)) - n * T(M_LN2l - kCoarseLn2);
  double coefficient = 1;
  FASTOPS_UNROLL
  for (int k = 2; k <= kDegree; ++k) coefficient /= k;
  T series = coefficient;
  FASTOPS_UNROLL
  for (int k = kDegree; k > 0; --k) series = series * r + T(coefficient *= k);
  const T power = bits_as<T>(bits_as<BitsOf<T> >(shifted) << kMantissa);
  return pick(x < T(kSingle ? -87.3 : -708.3), T(0), series * power);
#endif
}

}  // namespace fastops
