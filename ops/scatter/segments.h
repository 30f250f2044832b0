// Building a Segments from a sorted index or from offsets, for both devices.
#pragma once

#include "scatter/membership.h"

namespace fastops::scatter {

// A sorted index has its padding at the front if it starts with some, and else at the back.
FASTOPS_INLINE int64_t sort_rank(const Indices& index, int64_t at) {
  if (index[at] >= 0) return index[at];
  return index[0] < 0 ? -1 : INT64_MAX;
}

// Where `segment` starts in a sorted index.
FASTOPS_INLINE int64_t offset_of(const Indices& sorted, int64_t segment) {
  return first_where(sorted.size, [&](int64_t at) { return sort_rank(sorted, at) >= segment; });
}

// Names the segment of the row at this position of a sort by the first position that has it.
FASTOPS_INLINE void renumber(const Layout& layout, const SortedRows& sorted, int64_t position,
                             uint32_t* numbers) {
  const uint32_t key = sorted.keys[position];
  numbers[sorted.order[position]] =
      key < layout.keys ? first_where(
                              position, [&](int64_t at) { return sorted.keys[at] == key; })
                        : kNone;
}

struct SortedRule {
  FASTOPS_INLINE bool broken_at(const Indices& index, int64_t at) const {
    return at > 0 && sort_rank(index, at) < sort_rank(index, at - 1);
  }
  std::string complaint(int64_t at, int64_t index) const {
    return concat("index is not sorted: it is ", index, " at position ", at,
                  "; sort it, with any padding at one end, or use Segments.from_index");
  }
};

struct OffsetsRule {
  int64_t size, length;
  bool cover;

  FASTOPS_INLINE bool broken_at(const Indices& offsets, int64_t at) const {
    if (cover && at == size - 1 && offsets[at] != length) return true;
    return at == 0 ? offsets[0] != 0 : offsets[at] < offsets[at - 1];
  }
  std::string complaint(int64_t at, int64_t offset) const {
    return concat("offsets is ", offset, " at position ", at, "; it must start at 0 and never fall",
                  cover ? concat(", and end at the length of the data, ", length) : "");
  }
};

// Writes the segments of positions [begin, end). One that no segment covers is padding.
FASTOPS_INLINE void expand(const Indices& offsets, int64_t begin, int64_t end, uint32_t* keys) {
  int64_t next = -1;
  for (int64_t at = begin; at < end; ++at) {
    if (next < 0 || (next < offsets.size && offsets[next] <= at)) {
      next = first_where(offsets.size, [&](int64_t i) { return offsets[i] > at; });
    }
    keys[at] = next < offsets.size ? next - 1 : kNone;
  }
}

}  // namespace fastops::scatter
