// Where a reduction takes its rows from.
#pragma once

#include <variant>

#include "scatter/layout.h"

namespace fastops::scatter {

// The rows of a tensor.
struct PlainRows {
  Array values;
};

// A row is an edge: the values of its source node, times its weight for each head if it has any.
struct Messages {
  Array values, weights;
  Indices source;
  int64_t nodes, heads, head_width;
  Divisor<int64_t> by_head_width{head_width};
  // `source`, and `weights` if the heads share them, go by position in the grouping and not by
  // edge.
  bool lined_up = false;

  // In `values`; -1 if the edge is padding.
  FASTOPS_INLINE int64_t offset_of(const Layout& layout, uint32_t edge) const {
    return offset_of_node(layout, source[edge]);
  }
  FASTOPS_INLINE int64_t offset_of_node(const Layout& layout, int64_t node) const {
    return in_range(node, nodes) ? node * layout.width : -1;
  }
};

// The same, but 0 in the columns where `winners`, shaped as `values`, names another edge. Their sum
// is the gradient of a minimum or a maximum of messages.
struct WinningMessages : Messages {
  const uint32_t* winners;
};

using Source = std::variant<PlainRows, Messages, WinningMessages>;

}  // namespace fastops::scatter
