// Division by a number that is fixed for a launch, as a multiplication and a shift
// (Granlund and Montgomery, 1994).
#pragma once

#include "core/number.h"

namespace fastops {

// Int is int32_t or int64_t. Dividends are not negative.
template <class Int>
struct Divisor {
  using Unsigned = std::make_unsigned_t<Int>;
  static constexpr int kBits = 8 * sizeof(Int);

  Int value = 1;
  Unsigned magic = 1;
  int shift = 0;

  Divisor() = default;
  explicit Divisor(Int divisor) : value(max_of(divisor, 1)), shift(ceil_log2(value)) {
    const __uint128_t excess = (__uint128_t{1} << shift) - value;
    magic = static_cast<Unsigned>((excess << kBits) / value) + 1;
  }

  FASTOPS_INLINE Int quotient(Int dividend) const {
    const Unsigned n = dividend;
#ifdef __CUDA_ARCH__
    const Unsigned high = kBits == 32 ? __umulhi(n, magic) : __umul64hi(n, magic);
#else
    const Unsigned high = static_cast<Unsigned>(__uint128_t{n} * magic >> kBits);
#endif
    return (high + n) >> shift;
  }
  FASTOPS_INLINE Int remainder(Int dividend) const { return dividend - quotient(dividend) * value; }
};

}  // namespace fastops
