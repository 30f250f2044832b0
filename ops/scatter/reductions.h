// The reductions, for both devices. Each is a State, how to make one from a value, how to merge
// two (the earlier rows first, each with its count), and how to finish one.
#pragma once

#include <cstring>

#include "core/pack.h"
#include "scatter/problem.h"

namespace fastops::scatter {

template <class A>
struct Result {
  A value;
  A log_sum = 0;
  uint32_t row = kNone;
};

// Also the mean.
template <class A>
struct Sum {
  using Value = A;
  struct State {
    A value;
  };
  static FASTOPS_INLINE State empty() { return {0}; }
  static FASTOPS_INLINE State of(const Problem&, A value, uint32_t) { return {value}; }
  static FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) {
    return {a.value + b.value};
  }
  static FASTOPS_INLINE Result<A> finish(const Problem& p, State s, uint32_t count) {
    if (p.reduce != Reduce::mean || count == 0) return {s.value};
    const A mean = s.value / A(count);
    if constexpr (std::is_integral_v<A>) return {mean - (mean * count > s.value)};
    return {mean};
  }
};

template <class A>
struct Product {
  using Value = A;
  struct State {
    A value;
  };
  static FASTOPS_INLINE State empty() { return {1}; }
  static FASTOPS_INLINE State of(const Problem&, A value, uint32_t) { return {value}; }
  static FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) {
    return {a.value * b.value};
  }
  static FASTOPS_INLINE Result<A> finish(const Problem&, State s, uint32_t) { return {s.value}; }
};

// The maximum, and the minimum as the maximum in reversed order.
template <class A>
struct Extreme {
  using Value = A;
  struct State {
    A value;
    std::conditional_t<sizeof(A) == 4, uint32_t, uint64_t> extra;  // the row
  };
  static FASTOPS_INLINE A oriented(const Problem& p, A value) {
    if (p.reduce == Reduce::max) return value;
    if constexpr (std::is_integral_v<A>) {
      return ~value;
    } else {
      return -value;
    }
  }
  static FASTOPS_INLINE State empty() { return {0, kNone}; }
  static FASTOPS_INLINE State of(const Problem& p, A value, uint32_t row) {
    return {oriented(p, value), row};
  }
  // The first NaN stays, and a tie keeps the earlier row.
  static FASTOPS_INLINE bool beats(State later, State earlier) {
    return !(later.value <= earlier.value) & (earlier.value == earlier.value);
  }
  static FASTOPS_INLINE State merge(State a, uint32_t in_a, State b, uint32_t in_b) {
    const bool later = (in_a == 0) | ((in_b > 0) & beats(b, a));
    return {later ? b.value : a.value, later ? b.extra : a.extra};
  }
  static FASTOPS_INLINE Result<A> finish(const Problem& p, State s, uint32_t count) {
    return {count ? oriented(p, s.value) : 0, 0, static_cast<uint32_t>(s.extra)};
  }
};

// A float and its row as one integer, so that Extreme's winner is simply the maximum: the value in
// order with NaN on top, then the row reversed. 0 stands for no row.
struct Rank {
  static FASTOPS_INLINE uint64_t of(float oriented, uint32_t row) {
    const float value = oriented + 0.0f;  // no -0
    int32_t bits;
    memcpy(&bits, &value, sizeof(bits));
    const uint32_t ordered = (bits ^ ((bits >> 31) | INT32_MIN)) | -int32_t{value != value};
    return uint64_t{ordered} << 32 | ~row;
  }
  static FASTOPS_INLINE uint32_t row(uint64_t rank) { return ~static_cast<uint32_t>(rank); }
  static FASTOPS_INLINE float value(uint64_t rank) {
    const uint32_t ordered = rank >> 32, bits = ordered >> 31 ? ordered ^ 0x80000000 : ~ordered;
    float value;
    memcpy(&value, &bits, sizeof(value));
    return value;
  }
};

// The mean and the sum of squared deviations, merged as by Chan, Golub and LeVeque (1979).
template <class A>
struct Deviation {
  using Value = A;
  struct State {
    A value, extra;
  };
  static FASTOPS_INLINE State empty() { return {0, 0}; }
  static FASTOPS_INLINE State of(const Problem&, A value, uint32_t) { return {value, 0}; }
  static FASTOPS_INLINE State merge(State a, uint32_t in_a, State b, uint32_t in_b) {
    const A step = b.value - a.value, shift = step * (A(in_b) / A(max_of(in_a + in_b, 1)));
    return {a.value + shift, a.extra + b.extra + step * (shift * A(in_a))};
  }
  static FASTOPS_INLINE Result<A> finish(const Problem& p, State s, uint32_t count) {
    return {count < 2 ? 0 : std::sqrt(s.extra / A(count - p.unbiased))};
  }
};

// The maximum, and the sum of exp(value - maximum).
template <class A>
struct LogSumExp {
  using Value = A;
  struct State {
    A value, extra;
  };
  static FASTOPS_INLINE State empty() { return {-A(INFINITY), 0}; }
  static FASTOPS_INLINE State of(const Problem&, A value, uint32_t) { return {value, 1}; }
  static FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) {
    const A ratio = std::exp(a.value == b.value ? 0 : -std::fabs(a.value - b.value));
    const bool rises = b.value > a.value;
    return {rises ? b.value : a.value,
            (rises ? a.extra : b.extra) * ratio + (rises ? b.extra : a.extra)};
  }
  // A softmax keeps the two terms apart: their sum would round away the small one.
  static FASTOPS_INLINE Result<A> finish(const Problem& p, State s, uint32_t) {
    const A log_sum = std::log(s.extra);
    return {p.is_softmax ? s.value : s.value + log_sum, log_sum};
  }
};

template <class Policy>
constexpr bool kHasArg = std::is_same_v<Policy, Extreme<typename Policy::Value>>;
template <class Policy>
constexpr bool kHasLogSum = std::is_same_v<Policy, LogSumExp<typename Policy::Value>>;

// Calls `body` with the policy of `reduce`. All but Extreme, which never rounds, work in Precise.
template <class A, class Precise = A, class Body>
void visit_policy(Reduce reduce, Body&& body) {
  if (reduce == Reduce::min || reduce == Reduce::max) return body(Extreme<A>{});
  if (reduce == Reduce::prod) return body(Product<Precise>{});
  if constexpr (!std::is_integral_v<A>) {
    if (reduce == Reduce::std) return body(Deviation<Precise>{});
    if (reduce == Reduce::logsumexp) return body(LogSumExp<Precise>{});
  }
  body(Sum<Precise>{});
}

// The result for a segment, after `initial` has joined it as the last element.
template <class Policy>
FASTOPS_INLINE auto finish(const Problem& p, typename Policy::State state, uint32_t count,
                           typename Policy::Value initial) {
  if (!p.initial) return Policy::finish(p, state, count);
  return Policy::finish(p, Policy::merge(state, count, Policy::of(p, initial, kNone), 1), 1);
}

FASTOPS_INLINE int64_t arg_of(const Problem& p, uint32_t row) {
  return row == kNone ? -1 : p.layout.position(row);
}

// The states of N columns over the same rows.
template <class Policy, int N>
struct Partial {
  typename Policy::State states[N];
  uint32_t count;

  static FASTOPS_INLINE Partial empty() {
    Partial partial{{}, 0};
    FASTOPS_UNROLL
    for (int i = 0; i < N; ++i) partial.states[i] = Policy::empty();
    return partial;
  }
  FASTOPS_INLINE void fold(const Problem& p, const Pack<typename Policy::Value, N>& values,
                           uint32_t row) {
    FASTOPS_UNROLL
    for (int i = 0; i < N; ++i) {
      states[i] = Policy::merge(states[i], count, Policy::of(p, values[i], row), 1);
    }
    ++count;
  }
  FASTOPS_INLINE void append(const Partial& later) {
    FASTOPS_UNROLL
    for (int i = 0; i < N; ++i) {
      states[i] = Policy::merge(states[i], count, later.states[i], later.count);
    }
    count += later.count;
  }
};

// An upper bound on the size of a Partial of one column.
inline constexpr int kPartialBytes = 24;

}  // namespace fastops::scatter
