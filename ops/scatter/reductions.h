// The arithmetic of each reduction: one *policy*, which every path on both devices uses.
//
// A policy has a State for one column of one segment, and these functions:
//   empty()                           the state of no rows
//   fold(state, count, value, row)    after `count` earlier rows, one more
//   merge(a, in_a, b, in_b)           two states over `in_a` and `in_b` rows, in either order
//   finish(state, count)              the Result
// The counts need be right only if `counts_rows()`. Sums are kept in Total: float64 on the CPU, and
// the computed type on a GPU, whose kernels keep each chain of additions short.
#pragma once

#include <limits>

#include "core/bits.h"
#include "scatter/layout.h"

namespace fastops::scatter {

// The last two reduce a segment to its Normaliser.
enum class Reduce { sum, mean, prod, min, max, std, logsumexp, softmax, log_softmax };

inline Reduce parse_reduce(const std::string& name) {
  constexpr const char* kNames[] = {"sum", "mean", "prod", "min", "max", "std", "logsumexp"};
  for (int i = 0; i < int{std::size(kNames)}; ++i) {
    if (name == kNames[i]) return static_cast<Reduce>(i);
  }
  reject("reduce is '", name, "'; use sum, mean, prod, min, max, std or logsumexp");
}

struct Reducer {
  Reduce reduce;
  bool unbiased = false;
  bool names_winners = false;    // an extreme must tell where it is
  bool allows_no_share = false;  // the softmax of a segment that is all -inf is 0, and not NaN

  bool is_sum() const { return reduce == Reduce::sum || reduce == Reduce::mean; }
  bool is_extreme() const { return reduce == Reduce::min || reduce == Reduce::max; }
  bool is_softmax() const { return reduce >= Reduce::softmax; }
  // The result of a segment with no rows and no `initial`.
  double of_nothing() const {
    return reduce == Reduce::prod ? 1 : reduce == Reduce::logsumexp ? -INFINITY : 0;
  }
};

// `initial` is folded as this row: the last, so that it loses ties.
inline constexpr uint32_t kInitialRow = kNone - 1;

template <class V>
struct PolicyOf {
  using Value = V;
  using Result = V;
  static constexpr bool kAdds = false;  // so its error grows with the length of a chain
  FASTOPS_INLINE bool counts_rows() const { return false; }
};

// Also the mean of 32 bits and less.
template <class Value, class Total>
struct Sum : PolicyOf<Value> {
  struct State {
    Total sum;
  };
  static constexpr bool kAdds = std::is_floating_point_v<Value>;
  bool divides;

  FASTOPS_INLINE bool counts_rows() const { return divides; }
  FASTOPS_INLINE State empty() const { return {0}; }
  FASTOPS_INLINE State fold(State s, uint32_t, Value value, uint32_t) const {
    return {s.sum + value};
  }
  FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) const { return {a.sum + b.sum}; }
  FASTOPS_INLINE Value finish(State s, uint32_t count) const {
    return divides ? s.sum / Total(max_of(count, 1)) : s.sum;
  }
};

// No wider type holds the sum of float64, so a second, scaled down, stands in if it overflows.
struct WideMean : PolicyOf<double> {
  struct State {
    double sum, scaled;
  };
  static constexpr bool kAdds = true;

  FASTOPS_INLINE bool counts_rows() const { return true; }
  FASTOPS_INLINE State empty() const { return {0, 0}; }
  FASTOPS_INLINE State fold(State s, uint32_t, double value, uint32_t) const {
    return {s.sum + value, s.scaled + value * 0x1p-32};
  }
  FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) const {
    return {a.sum + b.sum, a.scaled + b.scaled};
  }
  FASTOPS_INLINE double finish(State s, uint32_t count) const {
    const double rows = max_of(count, 1);
    return pick(std::abs(s.sum) < INFINITY, s.sum / rows, s.scaled / rows * 0x1p32);
  }
};

// The two halves of the values are added apart, so that neither sum can wrap. It rounds down.
struct IntegerMean : PolicyOf<int64_t> {
  struct State {
    int64_t high;
    uint64_t low;
  };

  FASTOPS_INLINE bool counts_rows() const { return true; }
  FASTOPS_INLINE State empty() const { return {0, 0}; }
  FASTOPS_INLINE State fold(State s, uint32_t, int64_t value, uint32_t) const {
    return {s.high + (value >> 32), s.low + uint32_t(value)};
  }
  FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) const {
    return {a.high + b.high, a.low + b.low};
  }
  // Long division, with digits of 32 bits.
  FASTOPS_INLINE int64_t finish(State s, uint32_t count) const {
    const int64_t divisor = max_of(count, 1), high = s.high + int64_t(s.low >> 32);
    const int64_t quotient = high / divisor - (high % divisor < 0);
    const uint64_t rest = uint64_t(high - quotient * divisor) << 32 | uint32_t(s.low);
    return (uint64_t(quotient) << 32) + rest / uint64_t(divisor);
  }
};

// It wraps, as integers do.
struct IntegerProduct : PolicyOf<int64_t> {
  struct State {
    uint64_t product;
  };

  FASTOPS_INLINE State empty() const { return {1}; }
  FASTOPS_INLINE State fold(State s, uint32_t, int64_t value, uint32_t) const {
    return {s.product * value};
  }
  FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) const {
    return {a.product * b.product};
  }
  FASTOPS_INLINE int64_t finish(State s, uint32_t) const { return s.product; }
};

// The exponent is kept apart, so only the result can overflow, whatever the order of the factors.
template <class Value>
struct Product : PolicyOf<Value> {
  struct State {
    double mantissa;
    int64_t exponent;
  };

  FASTOPS_INLINE State empty() const { return {1, 0}; }
  FASTOPS_INLINE State fold(State s, uint32_t, Value value, uint32_t) const {
    return merge(s, 0, sizeof(Value) == 4 ? State{value, 0} : normalised({value, 0}), 0);
  }
  FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) const {
    return normalised({a.mantissa * b.mantissa, a.exponent + b.exponent});
  }
  FASTOPS_INLINE Value finish(State s, uint32_t) const {
    const int64_t exponent = clamp(s.exponent, -2000, 2000), half = exponent / 2;
    return s.mantissa * power_of_two(half) * power_of_two(exponent - half);
  }

 private:
  static FASTOPS_INLINE double power_of_two(int64_t exponent) {
    return bits_as<double>(uint64_t(exponent + 1023) << 52);
  }
  // With the mantissa in [1, 2), unless it is 0, denormal, infinite or NaN.
  static FASTOPS_INLINE State normalised(State s) {
    const uint64_t bits = bits_as<uint64_t>(s.mantissa);
    const int64_t field = bits >> 52 & 0x7ff;
    const int64_t shift = pick((field != 0) & (field != 0x7ff), field - 1023, 0);
    return {bits_as<double>(bits - (uint64_t(shift) << 52)), s.exponent + shift};
  }
};

template <class Value>
struct Winner {
  Value value;
  uint32_t row;  // kNone if there were no rows, or `initial` won
};

// The maximum, and the minimum as the maximum in reversed order. A NaN wins, and of equals the
// earlier row.
template <class Value>
struct Extreme : PolicyOf<Value> {
  using Result = Winner<Value>;
  using Row = BitsOf<Value>;
  struct State {
    Value oriented;
    Row row;
  };
  Row reversal;  // the bits whose flip reverses the order; 0 for the maximum

  static Extreme of(Reduce reduce) {
    constexpr Row kFlip = std::is_integral_v<Value> ? ~Row{0} : Row{1} << (8 * sizeof(Row) - 1);
    return {{}, reduce == Reduce::min ? kFlip : 0};
  }
  FASTOPS_INLINE Value orient(Value value) const {
    return bits_as<Value>(bits_as<Row>(value) ^ reversal);
  }
  FASTOPS_INLINE State empty() const { return {0, kNone}; }
  FASTOPS_INLINE State fold(State s, uint32_t, Value value, uint32_t row) const {
    const bool wins = (s.row == kNone) | beats(orient(value), s.oriented);
    return {pick(wins, orient(value), s.oriented), pick(wins, Row{row}, s.row)};
  }
  FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) const {
    const State earlier = a.row < b.row ? a : b, later = a.row < b.row ? b : a;
    return later.row != kNone && beats(later.oriented, earlier.oriented) ? later : earlier;
  }
  FASTOPS_INLINE Result finish(State s, uint32_t) const {
    return {pick(s.row == kNone, Value(0), orient(s.oriented)),
            pick(s.row >= kInitialRow, kNone, uint32_t(s.row))};
  }

 private:
  static FASTOPS_INLINE bool beats(Value later, Value earlier) {
    return !(later <= earlier) & (earlier == earlier);
  }
};

// The extreme of float32 without its row. Its state is an integer that has the values' order, with
// NaN above them all, and no rows below.
struct Peak : PolicyOf<float> {
  struct State {
    int32_t rank;
  };
  int32_t reversal;  // all ones for the minimum

  static Peak of(Reduce reduce) { return {{}, reduce == Reduce::min ? -1 : 0}; }
  FASTOPS_INLINE int32_t rank_of_bits(int32_t bits) const { return mirrored(bits) ^ reversal; }
  FASTOPS_INLINE int32_t bits_of(int32_t rank) const { return mirrored(rank ^ reversal); }

  FASTOPS_INLINE State empty() const { return {INT32_MIN}; }
  FASTOPS_INLINE State fold(State s, uint32_t, float value, uint32_t) const {
    return merge(s, 0, {pick(value == value, rank_of_bits(bits_as<int32_t>(value)), INT32_MAX)}, 0);
  }
  FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) const {
    return {max_of(a.rank, b.rank)};
  }
  FASTOPS_INLINE float finish(State s, uint32_t) const {
    return bits_as<float>(pick(s.rank == INT32_MIN, 0, bits_of(s.rank)));
  }

 private:
  static FASTOPS_INLINE int32_t mirrored(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }
};

// Welford's update (1962), merged as by Chan, Golub and LeVeque (1979). It works on distances from
// the first value, so that a large mean costs no digits, and in float64, which holds the square of
// any float32.
template <class Value>
struct Deviation : PolicyOf<Value> {
  struct State {
    double mean, squares;
    Value origin;
  };
  bool unbiased;

  FASTOPS_INLINE bool counts_rows() const { return true; }
  FASTOPS_INLINE State empty() const { return {0, 0, 0}; }
  FASTOPS_INLINE State fold(State s, uint32_t count, Value value, uint32_t) const {
    const Value origin = pick(count == 0, value, s.origin);
    const double distance = double{value} - origin, step = distance - s.mean;
    const double mean = s.mean + step * (1 / (count + 1.0));
    return {mean, s.squares + step * (distance - mean), origin};
  }
  FASTOPS_INLINE State merge(State a, uint32_t in_a, State b, uint32_t in_b) const {
    if (in_a == 0 || in_b == 0) return in_a ? a : b;
    const double step = (double{b.origin} - a.origin) + (b.mean - a.mean);
    const double shift = step * (in_b / (double(in_a) + in_b));
    return {a.mean + shift, a.squares + b.squares + step * shift * in_a, a.origin};
  }
  FASTOPS_INLINE Value finish(State s, uint32_t count) const {
    return count < 2 ? 0 : std::sqrt(s.squares / (count - unbiased));
  }
};

// The sum of exp(value - reference). The reference is one of the values, and moves only to one that
// is larger by more than 1. If it followed the maximum, rising values would rescale the sum at
// every row, and round it each time.
template <class Value, class Total>
struct LogSumExp : PolicyOf<Value> {
  struct State {
    Total sum;
    Value reference;
  };
  static constexpr bool kAdds = true;

  // Equal infinities count as equal.
  static FASTOPS_INLINE Value step(Value reference, Value value) {
    return pick(reference == value, Value(0), value - reference);
  }
  static FASTOPS_INLINE bool moves(Value reference, Value value) { return value - reference > 1; }

  FASTOPS_INLINE State empty() const { return {0, -Value(INFINITY)}; }
  FASTOPS_INLINE State fold(State s, uint32_t, Value value, uint32_t) const {
    return merge(s, 0, {1, value}, 0);
  }
  FASTOPS_INLINE State merge(State a, uint32_t, State b, uint32_t) const {
    const Value up = step(a.reference, b.reference);
    const bool moved = moves(a.reference, b.reference);
    const Value ratio = exponential(pick(moved, -up, up));
    return {a.sum * pick(moved, ratio, 1) + b.sum * pick(moved, Value(1), ratio),
            pick(moved, b.reference, a.reference)};
  }
  FASTOPS_INLINE Value finish(State s, uint32_t) const {
    return s.reference + std::log(Value(s.sum));
  }
};

// What turns a value into its softmax. The two terms stay apart: their sum would round away the
// small one.
template <class Value>
struct Normaliser {
  Value reference;
  Value scale;  // the logarithm of the sum, or its inverse; negative for padding

  static FASTOPS_INLINE constexpr Normaliser of_padding() { return {0, -1}; }
  FASTOPS_INLINE Value softmax(Value value) const {
    return pick(scale < 0, Value(0), exponential(value - reference) * scale);
  }
  FASTOPS_INLINE Value log_softmax(Value value) const {
    return pick(scale < 0, -Value(INFINITY), value - reference - scale);
  }
};

template <class Value, class Total>
struct Normalising : LogSumExp<Value, Total> {
  using Result = Normaliser<Value>;
  bool log, allows_no_share;

  static Normalising of(const Reducer& reducer) {
    return {{}, reducer.reduce == Reduce::log_softmax, reducer.allows_no_share};
  }
  FASTOPS_INLINE Result finish(typename LogSumExp<Value, Total>::State s, uint32_t) const {
    const Value scale = log ? std::log(Value(s.sum)) : 1 / Value(s.sum);
    return {s.reference, pick(allows_no_share & (s.reference == -INFINITY), Value(-1), scale)};
  }
};

// Calls `body` with the policy for values computed in Value. That of a softmax has the same State
// as the one that this gives.
template <class Value, Device kDevice, class Body>
void visit_policy(const Reducer& reducer, Body&& body) {
  const Reduce reduce = reducer.reduce;
  if constexpr (kDevice == Device::cpu && std::is_same_v<Value, float>) {
    if (reducer.is_extreme() && !reducer.names_winners) return body(Peak::of(reduce));
  }
  if (reducer.is_extreme()) return body(Extreme<Value>::of(reduce));
  if constexpr (std::is_integral_v<Value>) {
    if (reduce == Reduce::sum) return body(Sum<Value, Value>{{}, false});
    if (reduce == Reduce::mean) return body(IntegerMean{});
    if (reduce == Reduce::prod) return body(IntegerProduct{});
    reject("this reduction needs floating-point data");
  } else {
    using Total = std::conditional_t<kDevice == Device::cpu, double, Value>;
    if constexpr (std::is_same_v<Value, double>) {
      if (reduce == Reduce::mean) return body(WideMean{});
    }
    if (reducer.is_sum()) return body(Sum<Value, Total>{{}, reduce == Reduce::mean});
    if (reduce == Reduce::prod) return body(Product<Value>{});
    if (reduce == Reduce::std) return body(Deviation<Value>{{}, reducer.unbiased});
    body(LogSumExp<Value, Total>{});
  }
}

template <Device kDevice, class Body>
void visit_policy(DType dtype, const Reducer& reducer, Body&& body) {
  visit_computed(dtype, [&]<class Value>(Value) { visit_policy<Value, kDevice>(reducer, body); });
}

}  // namespace fastops::scatter
