// How an index lines up with the data.
//
// Each element of the index names a *row*, and gives it a *key*: its segment, together with its
// place on the index's other axes. The axes that the index is broadcast along are the row's
// columns: `width` contiguous ones at the end, repeated in `copies` places.
#pragma once

#include <algorithm>

#include "core/divisor.h"
#include "core/indices.h"

namespace fastops::scatter {

// Rows and keys are 32-bit; this one is neither.
inline constexpr uint32_t kNone = 0xffffffff;
inline constexpr int64_t kMaxRows = kNone - 1, kMaxKeys = INT32_MAX;

// The offset of the i-th combination of some axes.
class Strides {
 public:
  // Axes come innermost first.
  void add(int64_t size, int64_t stride) {
    if (size == 1) return;
    if (rank_ && stride == sizes_[rank_ - 1].value * strides_[rank_ - 1]) {
      sizes_[rank_ - 1] = Divisor<int64_t>(sizes_[rank_ - 1].value * size);
      return;
    }
    require(rank_ < kMaxRank, "index alternates between its own and broadcast axes more than ",
            kMaxRank, " times; transpose it so that they are together");
    sizes_[rank_] = Divisor<int64_t>(size);
    strides_[rank_++] = stride;
  }

  // `single` promises at most one axis.
  FASTOPS_INLINE int64_t operator()(int64_t i, bool single = false) const {
    return single || rank_ <= 1 ? i * strides_[0] : over_axes(i);
  }

  // Whether the offsets are 0, step, 2 * step and so on.
  bool is_dense(int64_t step) const { return rank_ == 0 || (rank_ == 1 && strides_[0] == step); }

 private:
  FASTOPS_OUTLINE int64_t over_axes(int64_t i) const {
    int64_t offset = 0;
    for (int axis = 0; axis < rank_; ++axis) {
      const int64_t rest = sizes_[axis].quotient(i);
      offset += (i - rest * sizes_[axis].value) * strides_[axis];
      i = rest;
    }
    return offset;
  }

  static constexpr int kMaxRank = 5;
  int rank_ = 0;
  Divisor<int64_t> sizes_[kMaxRank];
  int64_t strides_[kMaxRank] = {};
};

// The shape of the index with as many axes as the data: 1 where it is broadcast.
inline Shape lined_up(const Shape& index, int rank, int axis) {
  Shape shape;
  shape.dims.assign(rank, 1);
  if (index.rank() == 1) {
    shape.dims[axis] = index[0];
  } else {
    std::copy(index.dims.begin(), index.dims.end(), shape.dims.begin());
  }
  return shape;
}

struct Layout {
  int64_t segments, rows, keys, width = 1, copies = 1;
  bool flat =
      true;  // the index has only the one axis, so a row is a position and a key is a segment
  Divisor<int64_t> by_inner, by_length;
  // Into the tensor that has an entry for each row, and into the one with an entry for each key.
  Strides row_offset, key_offset, row_copy, key_copy;

  Layout(const Shape& data, const Shape& index_shape, int axis, int64_t segments)
      : segments(segments), rows(index_shape.elements()), keys(1) {
    const Shape index = lined_up(index_shape, data.rank(), axis);
    by_inner = Divisor<int64_t>(index.elements(axis + 1, index.rank()));
    by_length = Divisor<int64_t>(index[axis]);
    int64_t row_stride = 1, key_stride = 1;
    bool trailing = true;
    for (int at = data.rank() - 1; at >= 0; --at) {
      const int64_t row_size = at == axis ? index[at] : data[at];
      const int64_t key_size = at == axis ? segments : data[at];
      if (at == axis || index[at] != 1) {
        row_offset.add(row_size, row_stride), key_offset.add(key_size, key_stride);
        keys = times(keys, key_size);
        trailing = false;
        flat &= at == axis;
      } else if (trailing) {
        width *= row_size;
      } else {
        row_copy.add(row_size, row_stride), key_copy.add(key_size, key_stride);
        copies *= row_size;
      }
      row_stride = times(row_stride, row_size), key_stride = times(key_stride, key_size);
    }
  }

  // The same rows, with keys for another number of segments. Those lie by copy, key and column.
  Layout with_segments(int64_t count) const {
    Layout other = *this;
    other.segments = count, other.keys = times(keys / segments, count);
    other.key_offset = other.key_copy = {};
    other.key_offset.add(other.keys, width), other.key_copy.add(copies, other.keys * width);
    return other;
  }

  // Row r then starts at r * width, and key k at k * width.
  FASTOPS_INLINE bool is_matrix() const { return flat && copies == 1; }
  int64_t row_elements() const { return rows * copies * width; }
  int64_t key_elements() const { return keys * copies * width; }
  // Such rows cost less to reduce than to sort.
  bool is_narrow() const { return width < kNarrowBelow; }
  static constexpr int kNarrowBelow = 8;

  // kNone for padding.
  FASTOPS_INLINE uint32_t key(int64_t row, int64_t segment) const {
    if (!in_range(segment, segments)) return kNone;
    return flat ? segment : key_among_axes(row, segment);
  }
  // Along the axis.
  FASTOPS_INLINE int64_t position(int64_t row) const {
    return flat ? row : position_among_axes(row);
  }

 private:
  // With row = (outer * length + position) * inner + i, the key has `segment` for `position` and
  // `segments` for `length`.
  FASTOPS_OUTLINE uint32_t key_among_axes(int64_t row, int64_t segment) const {
    const int64_t line = by_inner.quotient(row);
    return (by_length.quotient(line) * segments + segment - line) * by_inner.value + row;
  }
  FASTOPS_OUTLINE uint32_t position_among_axes(int64_t row) const {
    return by_length.remainder(by_inner.quotient(row));
  }
};

}  // namespace fastops::scatter
