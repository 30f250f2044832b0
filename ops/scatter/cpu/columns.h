// The states of a block of columns, stored so that vectors can fold a row into them.
#pragma once

#include "core/cpu/simd.h"
#include "scatter/cpu/plan.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

// exp(x) for x <= 0 or NaN, as 2^n exp(r) with |r| <= ln(2) / 2 and Taylor's series for exp(r).
template <class V>
HWY_INLINE V exp_nonpositive(V x) {
  using A = hn::TFromV<V>;
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  constexpr bool single = sizeof(A) == 4;
  constexpr int kMantissa = single ? 23 : 52, kBias = single ? 127 : 1023,
                kDegree = single ? 7 : 13;
  // Adding this rounds to an integer, and leaves n + bias in the low bits.
  const V rounder = hn::Set(d, A(1.5) * (int64_t{1} << kMantissa) + kBias);
  const V shifted = hn::MulAdd(x, hn::Set(d, A(M_LOG2E)), rounder), n = shifted - rounder;
  constexpr long double kCoarse = 355.0L / 512;  // short enough that its multiples are exact
  const V r = hn::NegMulAdd(n, hn::Set(d, A(M_LN2l - kCoarse)),
                            hn::NegMulAdd(n, hn::Set(d, A(kCoarse)), x));
  double coefficient = 1;
  FASTOPS_UNROLL
  for (int k = 2; k <= kDegree; ++k) coefficient /= k;
  V series = hn::Set(d, coefficient);
  FASTOPS_UNROLL
  for (int k = kDegree; k > 0; --k) series = hn::MulAdd(series, r, hn::Set(d, coefficient *= k));
  const V power = hn::BitCast(d, hn::ShiftLeft<kMantissa>(hn::BitCast(di, shifted)));
  return hn::IfThenZeroElse(x < hn::Set(d, single ? -87 : -708), series * power);
}

// Calls `body(at, vector)` over `count` values. The last vector is padded with zeros.
template <class A, class Body>
HWY_INLINE void for_vectors(const A* values, int count, Body body) {
  const hn::ScalableTag<A> d;
  int at = 0;
  for (constexpr int lanes = hn::MaxLanes(d); at + lanes <= count; at += lanes) {
    body(at, hn::LoadU(d, values + at));
  }
  if (at < count) body(at, hn::LoadN(d, values + at, count - at));
}

// In place. `values` is aligned, and has room for a whole last vector.
template <class A>
HWY_INLINE void exponentiate(A* values, int count) {
  for_vectors(values, count, [&](int at, auto x) HWY_ATTR {
    hn::Store(exp_nonpositive(x), hn::ScalableTag<A>(), values + at);
  });
}

HWY_INLINE void prefetch(const void* data, int bytes) {
  for (int at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const char*>(data) + at);
}

// A view: the values, then any extras, each aligned and padded to whole vectors.
template <class Policy>
class Columns {
  using A = typename Policy::Value;
  using State = typename Policy::State;
  using Extra = std::conditional_t<kHasArg<Policy>, hwy::MakeUnsigned<A>, A>;
  static constexpr bool kHasExtra = sizeof(State) > sizeof(A);

 public:
  static constexpr int elements(int size) {
    return (1 + kHasExtra) * round_up(size, kVectorColumns);
  }

  Columns(const Problem& p, int size, A* memory)
      : p_(p),
        size_(size),
        values_(memory),
        extras_(reinterpret_cast<Extra*>(memory + round_up(size, kVectorColumns))) {}

  HWY_INLINE State get(int i) const {
    if constexpr (kHasExtra) {
      return {values_[i], extras_[i]};
    } else {
      return {values_[i]};
    }
  }
  HWY_INLINE void set(int i, State state) const {
    values_[i] = state.value;
    if constexpr (kHasExtra) extras_[i] = state.extra;
  }

  HWY_INLINE void clear() const {
    const int padded = round_up(size_, kVectorColumns);
    for (int i = 0; i < padded; ++i) set(i, Policy::empty());
  }

  // The same as Policy::merge with one row, after `count` others.
  HWY_INLINE void fold(const A* row_values, uint32_t row, uint32_t count) const {
    const hn::ScalableTag<A> d;
    if constexpr (std::is_same_v<Policy, Sum<A>>) {
      for_vectors(row_values, size_, [&](int at, auto x) HWY_ATTR {
        hn::Store(hn::Load(d, values_ + at) + x, d, values_ + at);
      });
    } else if constexpr (kHasArg<Policy> && std::is_floating_point_v<A>) {
      const hn::RebindToUnsigned<decltype(d)> du;
      const auto sign = hn::Set(d, Policy::oriented(p_, 1));
      const auto started = hn::FirstN(d, count ? hn::MaxLanes(d) : 0);
      for_vectors(row_values, size_, [&](int at, auto x) HWY_ATTR {
        const auto best = hn::Load(d, values_ + at), value = x * sign;
        const auto stays = hn::And(started, hn::Or(value <= best, hn::IsNaN(best)));
        hn::Store(hn::IfThenElse(stays, best, value), d, values_ + at);
        hn::Store(
            hn::IfThenElse(hn::RebindMask(du, stays), hn::Load(du, extras_ + at), hn::Set(du, row)),
            du, extras_ + at);
      });
    } else if constexpr (kHasLogSum<Policy>) {
      for_vectors(row_values, size_, [&](int at, auto x) HWY_ATTR {
        const auto top = hn::Load(d, values_ + at), sum = hn::Load(d, extras_ + at);
        const auto ratio = exp_nonpositive(hn::IfThenZeroElse(x == top, hn::Neg(hn::Abs(x - top))));
        hn::Store(hn::IfThenElse(x > top, x, top), d, values_ + at);
        hn::Store(hn::IfThenElse(x > top, hn::MulAdd(sum, ratio, hn::Set(d, 1)), sum + ratio), d,
                  extras_ + at);
      });
    } else {
      for (int i = 0; i < size_; ++i) {
        set(i, Policy::merge(get(i), count, Policy::of(p_, row_values[i], row), 1));
      }
    }
  }

  // Writes the results at `at` in the tensors that have an entry for each key.
  void emit(int64_t at, uint32_t count) const {
    const Problem& p = p_;
    const int size = size_;
    A results[kBlockColumns], initial_buffer[kBlockColumns];
    if (p.initial) {
      const A* initial = read_run(p.initial, at, size, initial_buffer);
      for (int i = 0; i < size; ++i)
        keep(at, i, finish<Policy>(p, get(i), count, initial[i]), results);
    } else {
      for (int i = 0; i < size; ++i) keep(at, i, Policy::finish(p, get(i), count), results);
    }
    write_run(p.reduced, at, size, results);
  }

 private:
  HWY_INLINE void keep(int64_t at, int i, Result<A> result, A* results) const {
    results[i] = result.value;
    if constexpr (kHasArg<Policy>) p_.arg[at + i] = arg_of(p_, result.row);
    if (kHasLogSum<Policy> && p_.is_softmax) p_.log_sums.template as<A>()[at + i] = result.log_sum;
  }

  const Problem& p_;
  const int size_;
  A* const values_;
  Extra* const extras_;
};

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
