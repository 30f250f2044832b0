// Turns finished cells into the outputs of a reduction.
#pragma once

#include <numeric>

#include "scatter/cpu/reader.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

inline void write_winners(const Reduction& p, const Places& places, uint32_t* rows) {
  const Reduced& output = p.output;
  for (int i = 0; !p.layout().flat && i < places.size(); ++i) {
    if (rows[i] != kNone) rows[i] = p.layout().position(rows[i]);
  }
  if (output.winners) write_matrix(rows, places, {output.winners, DType::u32});
  if (!output.arg) return;
  const Array arg(output.arg, DType::i64);
  int64_t buffer[kMatrixElements], *positions = matrix_for(arg, places, buffer);
  for (int i = 0, size = places.size(); i < size; ++i)
    positions[i] = int64_t{rows[i] + 1} - 1;  // kNone becomes -1
  write_matrix(positions, places, arg);
}

// Cells [begin, end) of the scope's table.
template <class Value>
void write_cells(const Reduction& p, const Cells<Value>& cells, const Scope& scope,
                 const Table& table, int64_t begin, int64_t end) {
  const Reduced& output = p.output;
  Batch batch;
  batch.adjacent = scope.has_whole_rows(), batch.far = false;
  for (; begin < end; begin += batch.size) {
    batch.size = min_of(end - begin, batch.places(scope.columns).most_rows());
    const int listed = batch.adjacent && !output.initial ? 1 : batch.size;
    std::iota(batch.cells, batch.cells + listed, begin);
    scope.locate(batch.cells, listed, batch.offsets);
    if (output.initial) {
      std::fill_n(batch.rows, batch.size, kInitialRow);
      std::fill_n(batch.cells + batch.size, kAhead, begin);
      Reader<Value>(cells, scope, table).fold_tensor(output.initial, batch);
    }

    const Places places = batch.places(scope.columns);
    Value buffer[kMatrixElements], *values = matrix_for(output.values, places, buffer);
    uint32_t rows[kMatrixElements];
    cells.finish(table.from(begin), batch.size, values, rows);
    write_matrix(values, places, output.values);
    if (p.reducer.names_winners) write_winners(p, places, rows);
    if (output.counts && scope.first_copy + scope.first_column == 0 && begin < scope.span) {
      std::copy_n(table.counts + begin, min_of(scope.span - begin, batch.size),
                  output.counts + scope.low + begin);
    }
  }
}

// Whether `fill_empty` can write the segments that have no rows.
inline bool fills_empty(const Reduction& p, const Scope& scope) {
  return scope.has_whole_rows() && !p.output.initial && p.reducer.of_nothing() == 0;
}

// Keys [begin, end) of the scope's one copy.
inline void fill_empty(const Reduction& p, const Scope& scope, int64_t begin, int64_t end) {
  const Reduced& output = p.output;
  const Layout& layout = p.layout();
  const int64_t at = (scope.first_copy * layout.keys + begin) * layout.width;
  const int64_t count = (end - begin) * layout.width, bytes = size_of(output.values.dtype);
  std::memset(output.values.as<char>() + at * bytes, 0, count * bytes);
  if (output.arg) std::fill_n(output.arg + at, count, -1);
  if (output.winners) std::fill_n(output.winners + at, count, kNone);
  if (output.counts && scope.first_copy == 0) std::fill_n(output.counts + begin, end - begin, 0);
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
