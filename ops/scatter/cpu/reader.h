// Brings a batch of rows from any source to the cells.
#pragma once

#include "scatter/cpu/cells.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

template <class Value>
class Reader {
 public:
  Reader(const Cells<Value>& cells, const Scope& scope, const Table& table)
      : cells_(cells), scope_(scope), table_(table) {}

  void fold(const PlainRows& source, Batch& batch) const { fold_tensor(source.values, batch); }

  void fold(const Products& source, Batch& batch) const {
    through_matrix(source.values, batch,
                   [&](int, const Places& places, const Value* values, Value* results) HWY_ATTR {
                     Value buffer[kMatrixElements];
                     const Value* factors = read_matrix(source.factors, places, buffer);
                     for (int i = 0, size = places.size(); i < size; ++i)
                       results[i] = Products::of(values[i], factors[i]);
                   });
  }

  void fold(const Exponentials& source, Batch& batch) const {
    if constexpr (std::is_floating_point_v<Value>) {
      int64_t offsets[kMatrixRows + kAhead];
      const Places keys = scope_.locate(batch.cells, batch.size, offsets);
      through_matrix(
          source.values, batch,
          [&](int first, const Places& places, const Value* values, Value* results) HWY_ATTR {
            Value buffer[kMatrixElements];
            const Value* peaks = read_matrix(source.peaks, keys.part(first, places.count), buffer);
            for (int i = 0, size = places.size(); i < size; ++i)
              results[i] = exponential(LogSumExp<Value, double>::step(peaks[i], values[i]));
          });
    }
  }

  void fold(const Messages& source, Batch& batch) const { fold_messages(source, nullptr, batch); }
  void fold(const WinningMessages& source, Batch& batch) const {
    fold_messages(source, source.winners, batch);
  }

  // The rows at the batch's offsets.
  void fold_tensor(const Array& tensor, const Batch& batch, const Value* weights = nullptr) const {
    if (!stores_directly<Value>(tensor)) {
      return through_matrix(
          tensor, batch, [](int, const Places&, const Value*, Value*) {}, weights);
    }
    cells_.fold(table_, {tensor.as<Value>(), batch.places(scope_.columns), batch.rows, batch.cells,
                         weights});
  }

 private:
  // `edit(first row, places, values, results)` gets a few rows at a time. If they were converted,
  // its last two are the same.
  template <class Edit>
  HWY_INLINE void through_matrix(const Array& tensor, const Batch& batch, Edit edit,
                                 const Value* weights = nullptr) const {
    const Places all = batch.places(scope_.columns);
    Value matrix[kMatrixElements];
    int64_t offsets[kMatrixRows + kAhead];
    for (int i = 0, rows = min_of(all.most_rows(), all.count) + kAhead; i < rows; ++i)
      offsets[i] = i * all.columns;
    all.for_matrices([&](int first, const Places& places) HWY_ATTR {
      edit(first, places, read_matrix(tensor, places, matrix), matrix);
      cells_.fold(table_, {matrix,
                           {offsets, places.count, all.columns},
                           batch.rows + first,
                           batch.cells + first,
                           weights ? weights + first : nullptr});
    });
  }

  // Calls `body(i, the entry of row i)`. Entries in a row let the compiler make vector code.
  template <class T, class Body>
  static HWY_INLINE void for_entries(const T* entries, const Batch& batch, Body body) {
    const int size = batch.size;
    if (batch.adjacent) {
      entries += batch.rows[0];
      for (int i = 0; i < size; ++i) body(i, entries[i]);
      if (size == kMatrixRows) prefetch_batch(entries + size);
    } else {
      for (int i = 0; i < size; ++i) body(i, entries[batch.rows[i]]);
    }
  }

  // Messages have one copy.
  void fold_messages(const Messages& source, const uint32_t* winners, Batch& batch) const {
    if (source.nodes == 0) return void(batch.joined = 0);
    Value weights[kMatrixRows];
    const bool shares_weights = source.weights && source.heads == 1;
    if (shares_weights) read_weights(source, batch, weights);
    locate_nodes(source, batch);
    if (!winners && (shares_weights || !source.weights))
      return fold_tensor(source.values, batch, shares_weights ? weights : nullptr);

    const int columns = scope_.columns;
    through_matrix(source.values, batch,
                   [&](int first, const Places& places, const Value*, Value* results) HWY_ATTR {
                     uint32_t won[kMatrixElements];
                     if (winners) collect_rows(winners, 4, places, won);
                     for (int i = 0; i < places.count; ++i) {
                       const uint32_t edge = batch.rows[first + i];
                       Value* row = results + i * columns;
                       if (source.weights) weigh(source, edge, row);
                       for (int c = 0; winners && c < columns; ++c)
                         row[c] = pick(won[i * columns + c] == edge, row[c], 0);
                     }
                   });
  }

  void read_weights(const Messages& source, Batch& batch, Value* HWY_RESTRICT weights) const {
    visit_stored<Value>(source.weights.dtype, [&]<class T>(T) HWY_ATTR {
      for_entries(source.weights.as<T>(), batch,
                  [&](int i, T weight) HWY_ATTR { weights[i] = widen(weight); });
    });
    const uint32_t spare = scope_.spare();
    for (int i = 0, size = source.skips_zeros ? batch.size : 0; i < size; ++i)
      batch.cells[i] = weights[i] == 0 ? spare : batch.cells[i];
  }

  void locate_nodes(const Messages& source, Batch& batch) const {
    const int64_t nodes = source.nodes, width = scope_.layout.width, start = scope_.first_column;
    const uint32_t spare = scope_.spare();
    int64_t* HWY_RESTRICT offsets = batch.offsets;
    source.source.visit([&](const auto* entries) HWY_ATTR {
      for_entries(entries, batch, [&](int i, int64_t node) HWY_ATTR { offsets[i] = node; });
      // A short batch is one of a window, which knows the rows that follow.
      const int ahead = batch.far && batch.size < 128 ? Lookahead(4 * scope_.columns).rows : 0;
      for (int i = batch.size; i < batch.size + kAhead; ++i)
        offsets[i] = i < batch.size + ahead ? entries[batch.rows[i]] : 0;
    });
    int missing = 0;
    for (int i = 0, size = batch.size; i < size; ++i) {
      missing += !in_range(offsets[i], nodes);
      batch.cells[i] = in_range(offsets[i], nodes) ? batch.cells[i] : spare;
    }
    for (int i = 0, size = batch.size + kAhead; i < size; ++i)
      offsets[i] = start + (in_range(offsets[i], nodes) ? offsets[i] : 0) * width;
    batch.joined -= missing;
    batch.adjacent = false, batch.far = is_far(nodes * width * size_of(source.values.dtype));
  }

  HWY_INLINE void weigh(const Messages& source, int64_t edge, Value* HWY_RESTRICT row) const {
    const Messages messages = source;
    int64_t head = messages.by_head_width.quotient(scope_.first_column);
    for (int begin = 0, end; begin < scope_.columns; begin = end, ++head) {
      const Value weight = messages.weights.get<Value>(edge * messages.heads + head);
      end = min_of<int64_t>((head + 1) * messages.head_width - scope_.first_column, scope_.columns);
      for (int c = begin; c < end; ++c) row[c] = messages.weighed(row[c], weight);
    }
  }

  const Cells<Value>& cells_;
  const Scope& scope_;
  const Table table_;
};

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
