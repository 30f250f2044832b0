// A thread's place in its team, and its accesses to a row.
#pragma once

#include "core/cuda/launch.cuh"
#include "scatter/cuda/plan.h"

namespace fastops::scatter {

// Blocks are numbered slice first, so that those which share rows run together.
struct Place {
  int64_t tile, slice, column, in_rows, in_keys;
  int team, lane;
  bool active;

  // For a vector of scalars.
  __device__ __forceinline__ Place()
      : tile(blockIdx.x),
        slice(0),
        column(0),
        in_rows(0),
        in_keys(0),
        team(threadIdx.x),
        lane(0),
        active(true) {}

  __device__ __forceinline__ Place(const Layout& layout, const Teams& teams)
      : tile(teams.by_slices.quotient(blockIdx.x)),
        slice(blockIdx.x - tile * teams.slices()),
        team(threadIdx.x >> teams.lane_bits),
        lane(threadIdx.x & (teams.lanes() - 1)) {
    const int64_t copy = teams.by_row_slices.quotient(slice);
    column =
        (((slice - copy * teams.by_row_slices.value) << teams.lane_bits) + lane) * teams.vector;
    in_rows = layout.row_copy(copy) + column, in_keys = layout.key_copy(copy) + column;
    active = column < layout.width;
  }
};

// Issues all the loads before it converts any. A negative offset gives zeros.
template <class A, int kVector, int kCount>
__device__ __forceinline__ void load_rows(const Array& from, int64_t shift,
                                          const int64_t (&offsets)[kCount],
                                          Pack<A, kVector> (&values)[kCount]) {
  visit_stored<A>(from.dtype, [&](auto tag) {
    Raw<decltype(tag), kVector> raw[kCount] = {};
    const auto* start = from.as<decltype(tag)>() + shift;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (offsets[i] >= 0) raw[i] = load_raw<kVector>(start + offsets[i]);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = raw[i].widened();
  });
}

template <class A, int kVector>
__device__ __forceinline__ Pack<A, kVector> load_row(const Array& from, int64_t at) {
  Pack<A, kVector> values;
  visit_stored<A>(from.dtype,
                  [&](auto tag) { values = load_widened<kVector>(from.as<decltype(tag)>() + at); });
  return values;
}

template <class A, int kVector>
__device__ __forceinline__ void store_row(const Array& to, int64_t at,
                                          const Pack<A, kVector>& values) {
  visit_stored<A>(to.dtype, [&](auto tag) { store_pack(to.as<decltype(tag)>() + at, values); });
}

// Calls `body(A, vector)` with the two as a value and as an integral constant.
template <class Body>
void visit_teams(DType dtype, const Teams& teams, Body body) {
  if (teams.vector == 4) return body(float{}, std::integral_constant<int, 4>{});
  visit_computed(dtype, [&](auto tag) { body(tag, std::integral_constant<int, 1>{}); });
}

}  // namespace fastops::scatter
