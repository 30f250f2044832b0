// What happens to one element of one edge, on both devices.
#pragma once

#include <limits>

#include "scatter/reductions.h"

namespace fastops::graph {

using namespace scatter;

enum class Score { dot, additive, gatv2 };

struct Scoring {
  Score score;
  Real scale;  // 1 unless the score is `dot`
  Real negative_slope;

  // Of the leaky ReLU. At 0 it is the negative side's, as in TensorFlow.
  template <class Value>
  FASTOPS_INLINE Value slope_at(Value sum) const {
    return sum > 0 ? Value(1) : negative_slope.as<Value>();
  }
};

// For x <= 0. A GPU's own errs by |x| roundings, as does the subtraction that gave x.
template <class Value>
FASTOPS_INLINE Value decay(Value x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Value, float>) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * float(M_LOG2E)));
    return x;
  }
#endif
  return std::exp(x);
}

// The softmax of one node and head, built up edge by edge (Milakov and Gimelshein, 2018). Starting
// from the lowest finite score gives a score of -inf a share of 0, with no case of its own.
template <class Value>
struct Softmax {
  Value largest = std::numeric_limits<Value>::lowest(), total = 0;

  // Returns the factor for what has been summed so far.
  FASTOPS_INLINE Value raise_to(Value score) {
    const bool raises = score > largest;
    const Value factor = raises ? decay(largest - score) : 1;
    largest = raises ? score : largest, total *= factor;
    return factor;
  }
  FASTOPS_INLINE Value share_of(Value score) const { return decay(score - largest); }
  FASTOPS_INLINE Value inverse() const { return total == 0 ? 0 : 1 / total; }
};

// What the backward pass of attention needs of a target and head, in one load.
template <class Value>
struct alignas(16) TargetRecord {
  Value largest, inverse;
  Value mean;   // <backprop, output>: the mean of the gradient in the probabilities, by them
  Value query;  // if the score is additive

  FASTOPS_INLINE Value probability_of(Value score) const {
    return decay(score - largest) * inverse;
  }
};

// The policy that reduces messages with terms.
template <class Value, class Total, class Body>
void visit_adding_policy(const Reducer& reducer, Body body) {
  if constexpr (std::is_same_v<Value, double>) {
    if (reducer.reduce == Reduce::mean) return body(WideMean{});
  }
  body(Sum<Value, Total>{{}, reducer.reduce == Reduce::mean});
}

// A bias of -inf leaves its edge out, whatever the edge holds.
template <class Value>
FASTOPS_INLINE bool is_left_out(Value score) {
  return score == -Value(INFINITY);
}

// What rounding to a 16-bit type takes off a value.
FASTOPS_INLINE float residual_of(float value, DType dtype) {
  return value -
         (dtype == DType::f16 ? widen(convert<Half>(value)) : widen(convert<BFloat>(value)));
}

// A NaN passes through.
template <class Value>
FASTOPS_INLINE Value message_of(Value weight, Value value, Value bias, bool relu) {
  const Value sum = weight * value + bias;
  return pick(relu & (sum < 0), Value(0), sum);
}

template <class Value>
FASTOPS_INLINE bool passes_gradient(Value weight, Value value, Value bias, bool relu) {
  return !relu | (weight * value + bias > 0);
}

// A column that passes no gradient gives 0, even if its other factor is infinite.
template <class Value>
FASTOPS_INLINE Value product_or_zero(Value gradient, Value factor) {
  return pick(gradient == 0, Value(0), gradient * factor);
}

}  // namespace fastops::graph
