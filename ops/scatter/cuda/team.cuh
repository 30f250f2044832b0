// A thread's columns.
#pragma once

#include "scatter/cuda/access.cuh"

namespace fastops::scatter {

struct Place {
  int64_t column;            // the first
  int64_t in_rows, in_keys;  // from the offset of a row, and of a key
  int64_t vector;            // its number, over all copies
  Spacing spacing;
  bool active;

  __device__ __forceinline__ Place(const Layout& layout, const Vectors& vectors, int64_t copy,
                                   int64_t number)
      : column(vectors.column_of(number)),
        in_rows(column),
        in_keys(column),
        vector(number),
        spacing(vectors.spacing_at(column)),
        active(number < vectors.row_vectors) {
    if (copy == 0) return;
    in_rows += layout.row_copy(copy), in_keys += layout.key_copy(copy);
    vector += copy * vectors.row_vectors;
  }

  static __device__ __forceinline__ Place in_team(const Layout& layout, const Teams& teams,
                                                  int64_t copy, int64_t row_slice) {
    const int lane = threadIdx.x & (teams.column_lanes() - 1);
    return {layout, teams, copy, (row_slice << teams.column_bits) + lane};
  }
};

}  // namespace fastops::scatter
