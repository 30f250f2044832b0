// A block of columns, and moves between its places in a tensor and a dense matrix.
#pragma once

#include "core/cpu/simd.h"
#include "scatter/cpu/plan.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

// The elements of a dense matrix that a task keeps in its first-level cache.
inline constexpr int kMatrixElements = 2048;

struct Block {
  bool is_first;
  int columns, copies, size;
  int64_t first_column;
  // Where each copy starts, in a tensor with an entry for each row and in one for each key.
  int64_t in_rows[kBlockColumns], in_keys[kBlockColumns];

  Block(const Layout& layout, const Blocking& blocking, int64_t number)
      : is_first(number == 0), first_column(number % blocking.per_copy * blocking.columns) {
    const int64_t first_copy = number / blocking.per_copy * blocking.copies;
    columns = min_of(layout.width - first_column, blocking.columns);
    copies = min_of(layout.copies - first_copy, blocking.copies);
    size = columns * copies;
    for (int i = 0; i < copies; ++i) {
      in_rows[i] = layout.row_copy(first_copy + i) + first_column;
      in_keys[i] = layout.key_copy(first_copy + i) + first_column;
    }
  }

  int matrix_rows() const { return min_of(kMatrixElements / size, kMostMatrixRows); }
  static constexpr int kMostMatrixRows = 256;
};

// Where the rows of a matrix of the block's columns lie in a tensor.
struct Places {
  const Block& block;
  const int64_t* copy_starts;
  const int64_t* offsets;  // a row with a negative one is left out
  int count;
  bool adjacent = false;  // the rows follow each other

  // Calls `body(place in the tensor, place in the matrix, length)` for each contiguous run.
  template <class Body>
  HWY_INLINE void for_runs(Body body) const {
    const int64_t columns = block.columns, copies = block.copies, size = block.size, rows = count;
    const int64_t *starts = copy_starts,
                  *row_offsets = offsets;  // so that stores cannot alias them
    if (adjacent) return body(starts[0] + row_offsets[0], 0, rows * size);
    if (columns == 1 && rows < 16) {  // the longer loop goes inside
      for (int64_t i = 0; i < rows; ++i) {
        const int64_t offset = row_offsets[i];
        for (int64_t copy = 0; offset >= 0 && copy < copies; ++copy)
          body(starts[copy] + offset, i * size + copy, 1);
      }
      return;
    }
    for (int64_t copy = 0; copy < copies; ++copy) {
      const int64_t start = starts[copy];
      for (int64_t i = 0; columns == 1 && i < rows; ++i) {
        if (row_offsets[i] >= 0) body(start + row_offsets[i], i * size + copy, 1);
      }
      for (int64_t i = 0; columns > 1 && i < rows; ++i) {
        if (row_offsets[i] >= 0) body(start + row_offsets[i], i * size + copy * columns, columns);
      }
    }
  }
};

template <class Value>
HWY_NOINLINE void read_matrix(const Array& tensor, const Places& places, Value* matrix) {
  visit_stored<Value>(tensor.dtype, [&]<class T>(T) HWY_ATTR {
    const T* from = tensor.as<T>();
    places.for_runs([&](int64_t at, int64_t in_matrix, int64_t length)
                        HWY_ATTR { convert_run(from + at, matrix + in_matrix, length); });
  });
}

template <class Value>
HWY_NOINLINE void write_matrix(const Value* matrix, const Places& places, const Array& tensor) {
  visit_stored<Value>(tensor.dtype, [&]<class T>(T) HWY_ATTR {
    T* to = tensor.as<T>();
    places.for_runs([&](int64_t at, int64_t in_matrix, int64_t length)
                        HWY_ATTR { convert_run(matrix + in_matrix, to + at, length); });
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
