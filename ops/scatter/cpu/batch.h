// Lists rows, and the cell that each joins, a few hundred at a time. No branch depends on a key.
#pragma once

#include "scatter/cpu/matrix.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// What a table covers: one block of keys [low, low + span). Its cells go by copy, and then by key.
struct Scope {
  const Layout& layout;
  int64_t first_copy, copies, first_column;
  int columns;
  int64_t low = 0, span;
  bool has_own_tables = false;  // the tensors by key hold just these cells

  Scope(const Layout& layout, const Blocking& blocking, int64_t block);
  uint32_t spare() const { return copies * span; }
  bool has_whole_rows() const { return layout.flat && columns == layout.width; }
  // Where some cells are in a tensor with an entry for each key. The spare one is at the first's.
  Places locate(const uint32_t* cells, int count, int64_t* offsets) const;
};

struct Batch {
  int size;
  int joined;  // those whose cell is not the spare one
  bool adjacent, far;
  uint32_t rows[kMatrixRows + kAhead], cells[kMatrixRows + kAhead];
  int64_t offsets[kMatrixRows + kAhead];  // of the rows

  Places places(int columns) const { return {offsets, size, columns, adjacent, far}; }
};

using BatchTaker = std::function<void(Batch&)>;

// Rows [begin, end) of each copy. If the scope has only some keys, the other rows are left out.
void list_in_order(const Membership& members, const Scope& scope, int64_t begin, int64_t end,
                   const BatchTaker& take);

// Rows in the order of their keys, without the padding at its ends.
struct Ordered {
  Indices keys;
  const uint32_t* order;  // null if the rows are in that order already
  int64_t begin, end;

  // Nothing, unless the keys never fall.
  static std::optional<Ordered> of(const Indices& keys, const uint32_t* order, int64_t count,
                                   const Threads& threads);
  // The first position from `at` on whose key is not below `key`.
  int64_t skip_to(int64_t key, int64_t at) const;
};

// Positions [begin, end), whose keys are all in the scope, which has one copy.
void list_in_groups(const Ordered& ordered, const Scope& scope, int64_t begin, int64_t end,
                    const BatchTaker& take);

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
