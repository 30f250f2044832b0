// A policy's work on cells, behind an interface, so that each strategy is compiled once for all.
#pragma once

#include <memory>

#include "scatter/cpu/batch.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

struct Table {
  char* cells;
  uint32_t* counts;
  int columns;
  int64_t cell_bytes;
  bool far = false;

  Table from(int64_t cell) const {
    return {cells + cell * cell_bytes, counts + cell, columns, cell_bytes, far};
  }
};

// Rows at those places in `values`, each times its weight if there are any.
template <class Value>
struct Folded {
  const Value* values;
  Places places;
  const uint32_t *rows, *cells;
  const Value* weights = nullptr;
};

template <class Value>
class Cells {
 public:
  static std::unique_ptr<Cells> of(const Reducer& reducer, int lanes);
  virtual ~Cells() = default;

  virtual void clear(const Table& table, int64_t count) const = 0;
  virtual void fold(const Table& table, const Folded<Value>& rows) const = 0;
  virtual void merge(const Table& table, const Table& later, int64_t count) const = 0;
  // Into matrices. Only an extreme that names its winners fills the second.
  virtual void finish(const Table& table, int count, Value* values, uint32_t* rows) const = 0;
};

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
