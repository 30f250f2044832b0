// A checked call of a scatter or gather op, as plain data that a kernel can take by value.
#pragma once

#include "scatter/layout.h"

namespace fastops::scatter {

enum class Reduce { sum, mean, prod, min, max, std, logsumexp };

Reduce parse_reduce(const std::string& name);

// The rows in the order of their keys. It may come from the caller, so kernels trust none of it.
struct Grouping {
  const uint32_t* keys = nullptr;
  const uint32_t* order = nullptr;  // null if the rows are in that order already

  FASTOPS_INLINE explicit operator bool() const { return keys != nullptr; }
};

// One row of a grouping, after the checks.
struct Entry {
  uint32_t key, row;
  int64_t offset;  // of its values; -1 if it is padding
};

struct Problem {
  Layout layout;
  DType dtype;
  Indices index;
  const char* index_name = "index";
  Grouping grouping;
  bool validate;

  Array src;  // an entry for each row; in message passing, one for each node
  bool has_source;
  Indices source;
  int64_t src_rows;
  Array weights;
  int64_t heads = 1, head_width;

  Reduce reduce = Reduce::sum;
  bool unbiased = false;
  Array initial;
  // These have an entry for each key. A gather reads them; a softmax writes and then reads them.
  Array reduced, log_sums;
  int64_t* arg = nullptr;
  uint32_t* counts = nullptr;

  Array spread;  // the output of a gather or a softmax
  bool is_softmax = false, log = false;
  uint32_t *order_out, *keys_out;

  explicit Problem(const Call& call);

  int64_t reduced_elements() const { return layout.keys * layout.copies * layout.width; }
  bool returns_grouping() const { return wide() && !has_source; }
  bool wide() const { return layout.width >= kWide; }

  FASTOPS_INLINE uint32_t key_of(int64_t row) const { return layout.key(row, index[row]); }

  FASTOPS_INLINE int64_t node_offset(int64_t node) const {
    return in_range(node, src_rows) ? node * layout.width : -1;
  }
  FASTOPS_INLINE int64_t src_offset(int64_t row) const {
    return source ? node_offset(source[row]) : layout.row_offset(row);
  }

  FASTOPS_INLINE uint32_t row_at(int64_t at) const {
    return grouping.order ? grouping.order[at] : at;
  }

  FASTOPS_INLINE Entry grouped(int64_t at) const {
    const uint32_t key = grouping.keys[at], row = row_at(at);
    if (key >= layout.keys) return {kNone, row, -1};
    return {key, row, row < layout.rows ? src_offset(row) : -1};
  }

  template <class Check>
  void check_indices(Check check) const {
    if (!validate) return;
    check(source, RangeRule{"source", src_rows, "rows of values", true});
    check(index, RangeRule{index_name, layout.segments, "segments", true});
  }
};

// For each edge and head, the dot product of a row of `left` and a row of `right`.
struct EdgeDot {
  Array left, right, dots;
  Indices source, target;
  int64_t left_rows, right_rows, heads, head_width;

  explicit EdgeDot(const Call& call);

  // False for padding.
  FASTOPS_INLINE bool locate(int64_t dot, int64_t& in_left, int64_t& in_right) const {
    const int64_t edge = heads == 1 ? dot : dot / heads, head = dot - edge * heads;
    const int64_t from = source[edge], to = target[edge];
    if (!in_range(from, left_rows) || !in_range(to, right_rows)) return false;
    in_left = (from * heads + head) * head_width, in_right = (to * heads + head) * head_width;
    return true;
  }
};

}  // namespace fastops::scatter
