// Which segment each row belongs to.
#pragma once

#include <array>

#include "scatter/layout.h"

namespace fastops::scatter {

// The rows in the order of their keys, with padding at one end or both. It may come from the
// caller, so kernels trust none of it.
struct Grouping {
  const uint32_t* keys;
  const uint32_t* order;   // null if the rows are in that order already
  const int64_t* offsets;  // where each key starts, and where the last one ends

  FASTOPS_INLINE uint32_t row_at(int64_t position) const {
    return order ? order[position] : position;
  }
};

// Where a sort puts a grouping.
struct SortedRows {
  uint32_t *keys, *order;
};

struct Membership {
  Layout layout;
  Indices index;

  // For rows of `width` along the first axis.
  static Membership of_vector(const Indices& index, int64_t segments, int64_t width = 1) {
    return {{{index.size, width}, {index.size}, 0, segments}, index};
  }
  FASTOPS_INLINE uint32_t key_of(int64_t row) const { return layout.key(row, index[row]); }
};

// An index whose values the op must check. It is empty if there is no need.
struct IndexCheck {
  Indices index;
  RangeRule rule;
};

// Of an index; or of a source and a target.
using IndexChecks = std::array<IndexCheck, 2>;

}  // namespace fastops::scatter
