// Where a reduction takes its rows from.
#pragma once

#include <variant>

#include "core/bits.h"
#include "scatter/layout.h"

namespace fastops::scatter {

// The rows of a tensor.
struct PlainRows {
  Array values;
};

// Each element times its factor. Their sum is part of a softmax's gradient.
struct Products {
  Array values, factors;

  // What the loss does not use stays out, even a NaN, and so does what the softmax left out.
  template <class Value>
  static FASTOPS_INLINE Value of(Value value, Value factor) {
    return pick((value == 0) | (factor == 0), Value(0), value * factor);
  }
};

// exp(value - peak), where `peaks` has the maximum of each key. Their sum normalises a softmax.
struct Exponentials {
  Array values, peaks;
};

// A row is an edge: the values of its source node, times its weight for each head if it has any.
struct Messages {
  Array values, weights;
  Indices source;
  int64_t nodes, heads, head_width;
  bool skips_zeros;  // a weight of 0 gives 0, even beside a NaN
  Divisor<int64_t> by_head_width{head_width};
  // `source`, and `weights` if the heads share them, go by position in the grouping and not by
  // edge.
  bool lined_up = false;

  // In `values`; -1 if the edge is padding.
  FASTOPS_INLINE int64_t offset_of_node(const Layout& layout, int64_t node) const {
    return in_range(node, nodes) ? node * layout.width : -1;
  }
  template <class Value>
  FASTOPS_INLINE Value weighed(Value value, Value weight) const {
    return pick(skips_zeros & (weight == 0), Value(0), value * weight);
  }
};

// The same, but 0 in the columns where `winners`, shaped as `values`, names another edge. Their sum
// is the gradient of a minimum or a maximum of messages.
struct WinningMessages : Messages {
  const uint32_t* winners;
};

using Source = std::variant<PlainRows, Products, Exponentials, Messages, WinningMessages>;

// Null unless it is one of the two kinds of messages.
inline const Messages* messages_in(const Source& source) {
  const Messages* winning = std::get_if<WinningMessages>(&source);
  return winning ? winning : std::get_if<Messages>(&source);
}

}  // namespace fastops::scatter
