// A policy's work on cells, behind an interface, so that each strategy is compiled once for all.
#pragma once

#include <memory>

#include "scatter/cpu/block.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// A larger table is worth prefetching.
inline constexpr int64_t kCachedTableBytes = 128 << 10;

// Rows, and for each the cell that it joins. Prefetching reads kAhead entries past the last.
struct Batch {
  static constexpr int kRows = 256, kAhead = 16;
  int size = 0;
  uint32_t rows[kRows], cells[kRows + kAhead];
  int64_t offsets[kRows + kAhead];

  void pad() {
    std::fill_n(cells + size, kAhead, size ? cells[size - 1] : 0);
    std::fill_n(offsets + size, kAhead, size ? offsets[size - 1] : 0);
  }
};

// Rows [begin, end) of a batch, whose columns lie together at `values + offsets[i]`.
template <class Value>
struct Folded {
  const Batch& batch;
  int begin, end;
  const Value* values;
  const int64_t* offsets;
  bool prefetches_values, prefetches_cells;
};

// Rows [begin, end) of a matrix, and the vector index that names their cells. One that is out of
// range joins the spare cell after the last.
template <class Value>
struct IndexedRows {
  const Value* values;
  Indices index;
  int64_t begin, end, keys;
};

// A policy fills the matrices that its Result has.
template <class Value>
struct Results {
  Value values[kMatrixElements];
  uint32_t rows[kMatrixElements];
  Normaliser<Value> normalisers[kMatrixElements];
  uint32_t counts[Block::kMostMatrixRows];
};

// `columns` is the size of the cells' block.
template <class Value>
class Cells {
 public:
  static std::unique_ptr<Cells> of(const Reducer& reducer);
  virtual ~Cells() = default;

  virtual int64_t bytes(int columns) const = 0;
  virtual void clear(char* cells, int64_t count, int columns) const = 0;
  virtual void fold(char* cells, const Folded<Value>& rows, int columns) const = 0;
  // A loop with no batches, for rows so cheap that listing them would be much of their cost. Only
  // some policies and widths have one. It returns how many rows were in range.
  virtual bool folds_directly(int columns) const = 0;
  virtual int64_t fold_directly(char* cells, const IndexedRows<Value>& rows, int columns) const = 0;
  virtual void merge(char* cells, const char* later, int64_t count, int columns) const = 0;
  virtual void finish(const char* cells, int count, int columns, Results<Value>& results) const = 0;
};

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
