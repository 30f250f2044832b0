// A thread's columns, and its accesses to them.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/pack.h"
#include "scatter/cuda/plan.h"

namespace fastops::scatter {

struct Place {
  int64_t column;
  int64_t in_rows, in_keys;  // from the offset of a row, and of a key
  int64_t vector;            // its number, over all copies
  bool active;

  __device__ __forceinline__ Place(const Layout& layout, const Teams& teams, int64_t copy,
                                   int64_t row_slice) {
    vector = (row_slice << teams.column_bits) + (threadIdx.x & (teams.column_lanes() - 1));
    active = vector < teams.row_vectors;
    in_rows = in_keys = column = vector * teams.vector;
    if (copy == 0) return;
    in_rows += layout.row_copy(copy), in_keys += layout.key_copy(copy);
    vector += copy * teams.row_vectors;
  }

  // For a thread that is in no team, and has one column.
  __device__ __forceinline__ Place(const Layout& layout, int64_t copy, int64_t column)
      : column(column),
        in_rows(layout.row_copy(copy) + column),
        in_keys(layout.key_copy(copy) + column),
        vector(copy * layout.width + column),
        active(true) {}
};

// In a register: the compiler would rather work the sum out again for every load.
template <class T>
__device__ __forceinline__ T* held(T* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

// Issues all the loads before it converts any. A row whose bit in `present` is 0 gives zeros.
template <class Value, int kVector, int kCount>
__device__ __forceinline__ void load_rows(const Array& from, int64_t shift,
                                          const int64_t (&offsets)[kCount], unsigned present,
                                          Pack<Value, kVector> (&values)[kCount]) {
  visit_stored<Value>(from.dtype, [&](auto tag) {
    Raw<decltype(tag), kVector> raw[kCount] = {};
    const auto* start = from.as<decltype(tag)>() + shift;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (present & 1 << i) raw[i] = load_raw<kVector>(start + offsets[i]);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = raw[i].widened();
  });
}

template <class Value, int kVector>
__device__ __forceinline__ Pack<Value, kVector> load_row(const Array& from, int64_t at) {
  Pack<Value, kVector> values;
  visit_stored<Value>(
      from.dtype, [&](auto tag) { values = load_widened<kVector>(from.as<decltype(tag)>() + at); });
  return values;
}

template <class Value, int kVector>
__device__ __forceinline__ void store_row(const Array& to, int64_t at,
                                          const Pack<Value, kVector>& values) {
  visit_stored<Value>(to.dtype, [&](auto tag) { store_pack(to.as<decltype(tag)>() + at, values); });
}

// Calls `body(Value, vector)` with the two as a value and as an integral constant.
template <class Body>
void visit_teams(DType dtype, const Teams& teams, Body body) {
  if (teams.vector == 4) return body(float{}, std::integral_constant<int, 4>{});
  visit_computed(dtype, [&](auto tag) { body(tag, std::integral_constant<int, 1>{}); });
}

}  // namespace fastops::scatter
