// Brings a batch of rows from any source to the cells.
#pragma once

#include "scatter/cpu/cells.h"
#include "scatter/cpu/spread.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// Whether a batch's rows, and its cells, are where the hardware cannot foresee.
struct Leaps {
  bool rows, cells;
};

template <class Value>
class Reader {
 public:
  Reader(const Layout& layout, const Source& source, const Cells<Value>& cells, const Block& block)
      : layout_(layout), source_(source), cells_(cells), block_(block) {}

  // Fills in the batch's offsets, drops the rows that have none, and folds the rest.
  void fold(Batch& batch, char* cells, Leaps leaps) const {
    if (const auto* plain = std::get_if<PlainRows>(&source_)) {
      locate(batch);
      return fold_tensor(plain->values, block_.in_rows, batch, cells, leaps);
    }
    const auto* winning = std::get_if<WinningMessages>(&source_);
    const Messages& messages = winning ? *winning : std::get<Messages>(source_);
    locate(messages, batch);
    leaps.rows = true;
    if (!winning && !messages.weights) {
      return fold_tensor(messages.values, block_.in_rows, batch, cells, leaps);
    }
    through_matrix(messages.values, block_.in_rows, batch, cells, leaps,
                   [&](int i, Value* row) HWY_ATTR {
                     if (messages.weights) weigh(messages, batch.rows[i], row);
                     if (winning) keep_won(*winning, batch, i, row);
                   });
  }

  // Folds rows that are at the batch's offsets in `tensor`.
  void fold_tensor(const Array& tensor, const int64_t* copy_starts, Batch& batch, char* cells,
                   Leaps leaps) const {
    if (block_.copies > 1 || !stores_directly<Value>(tensor)) {
      return through_matrix(tensor, copy_starts, batch, cells, leaps, [](int, Value*) {});
    }
    batch.pad();
    const Value* values = tensor.as<Value>() + copy_starts[0];
    cells_.fold(cells, {batch, 0, batch.size, values, batch.offsets, leaps.rows, leaps.cells},
                block_.size);
  }

 private:
  void locate(Batch& batch) const {
    const int size = batch.size;
    if (layout_.flat) {
      const int64_t step = layout_.row_offset(1);
      for (int i = 0; i < size; ++i) batch.offsets[i] = batch.rows[i] * step;
    } else {
      for (int i = 0; i < size; ++i) batch.offsets[i] = layout_.row_offset(batch.rows[i]);
    }
  }

  void locate(const Messages& messages, Batch& batch) const {
    for (int i = 0; i < batch.size; ++i) {
      batch.offsets[i] = messages.offset_of(layout_, batch.rows[i]);
    }
    int kept = 0;
    for (int i = 0, size = batch.size; i < size; ++i) {
      const int64_t offset = batch.offsets[kept] = batch.offsets[i];
      batch.rows[kept] = batch.rows[i], batch.cells[kept] = batch.cells[i];
      kept += offset >= 0;
    }
    batch.size = kept;
  }

  // A few rows at a time are converted into a matrix, and changed by `edit(i, its row there)`.
  template <class Edit>
  void through_matrix(const Array& tensor, const int64_t* copy_starts, Batch& batch, char* cells,
                      Leaps leaps, Edit edit) const {
    batch.pad();
    const int size = block_.size, element = size_of(tensor.dtype);
    // Few enough that the next ones arrive while these are folded.
    const int step = leaps.rows ? clamp(512 / size, 2, Batch::kAhead) : block_.matrix_rows();
    Value matrix[kMatrixElements];
    int64_t offsets[Block::kMostMatrixRows];
    for (int i = 0; i < min_of(step, batch.size); ++i) offsets[i] = i * size;
    for (int begin = 0; begin < batch.size; begin += step) {
      const int end = min_of(begin + step, batch.size);
      for (int i = begin; leaps.rows && i < end; ++i) {
        prefetch(tensor.as<char>() + (copy_starts[0] + batch.offsets[i + step]) * element,
                 block_.columns * element);
      }
      read_matrix(tensor, {block_, copy_starts, batch.offsets + begin, end - begin}, matrix);
      for (int i = begin; i < end; ++i) edit(i, matrix + (i - begin) * size);
      cells_.fold(cells, {batch, begin, end, matrix, offsets, false, leaps.cells}, size);
    }
  }

  // Messages have one copy.
  HWY_INLINE void weigh(const Messages& messages, int64_t edge, Value* HWY_RESTRICT row) const {
    const int size = block_.size;
    if (messages.head_width == 1) {
      Value buffer[kBlockColumns];
      const Value* weights =
          read_run(messages.weights, edge * messages.heads + block_.first_column, size, buffer);
      for (int c = 0; c < size; ++c) row[c] *= weights[c];
      return;
    }
    int64_t head = messages.by_head_width.quotient(block_.first_column);
    for (int begin = 0, end; begin < size; begin = end, ++head) {
      const Value weight = messages.weights.get<Value>(edge * messages.heads + head);
      end = min_of<int64_t>((head + 1) * messages.head_width - block_.first_column, size);
      for (int c = begin; c < end; ++c) row[c] *= weight;
    }
  }

  HWY_INLINE void keep_won(const WinningMessages& messages, const Batch& batch, int i,
                           Value* HWY_RESTRICT row) const {
    const uint32_t *winners = messages.winners + block_.first_column, edge = batch.rows[i];
    const int size = block_.size;
    prefetch(winners + batch.offsets[i + 8], size * sizeof(uint32_t));
    winners += batch.offsets[i];
    for (int c = 0; c < size; ++c) row[c] = pick(winners[c] == edge, row[c], 0);
  }

  const Layout& layout_;
  const Source& source_;
  const Cells<Value>& cells_;
  const Block& block_;
};

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
