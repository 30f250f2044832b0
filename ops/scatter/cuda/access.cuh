// A thread's loads and stores of its columns, in any stored type.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/pack.h"
#include "scatter/cuda/plan.h"

namespace fastops::scatter {

// In a register: the compiler would rather work the sum out again for every load.
template <class T>
__device__ __forceinline__ T* held(T* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

// A bit for each element of kCount vectors, from one for each vector and one for each column.
template <int kVector, int kCount>
__device__ __forceinline__ unsigned elements_of(unsigned present, unsigned columns) {
  unsigned elements = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) elements |= (present & 1 << i ? columns : 0) << i * kVector;
  return elements;
}

// Issues all the loads before it converts any. An element whose bit is 0 gives 0.
template <class Value, int kVector, int kCount>
__device__ __forceinline__ void load_apart(const Array& from, int64_t shift,
                                           const int64_t (&offsets)[kCount], int step,
                                           unsigned elements,
                                           Pack<Value, kVector> (&values)[kCount]) {
  visit_stored<Value>(from.dtype, [&]<class T>(T) {
    T stored[kCount * kVector] = {};
#pragma unroll
    for (int i = 0; i < kCount * kVector; ++i) {
      const T* first = from.as<T>() + shift + offsets[i / kVector];
      if (elements & 1 << i) stored[i] = first[i % kVector * step];
    }
#pragma unroll
    for (int i = 0; i < kCount * kVector; ++i) values[i / kVector][i % kVector] = widen(stored[i]);
  });
}

// The same by rows: one whose bit in `present` is 0 gives zeros.
template <class Value, int kVector, int kCount>
__device__ __forceinline__ void load_rows(const Array& from, int64_t shift,
                                          const int64_t (&offsets)[kCount], unsigned present,
                                          Pack<Value, kVector> (&values)[kCount],
                                          Spacing spacing = {}) {
  if (kVector > 1 && spacing.step) {
    return load_apart(from, shift, offsets, spacing.step,
                      elements_of<kVector, kCount>(present, spacing.columns), values);
  }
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
__device__ __forceinline__ Pack<Value, kVector> load_row(const Array& from, int64_t at,
                                                         Spacing spacing = {}) {
  Pack<Value, kVector> values[1];
  load_rows(from, at, {0}, 1, values, spacing);
  return values[0];
}

// Elements of one known type.
template <int kVector, class T>
__device__ __forceinline__ Pack<T, kVector> load_columns(const T* from, Spacing spacing) {
  Pack<T, kVector> values = {};
  if (kVector > 1 && spacing.step) {
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if (spacing.columns & 1 << i) values[i] = from[i * spacing.step];
    }
  } else {
    values = load_pack<kVector>(from);
  }
  return values;
}

template <class T, class Value, int kVector>
__device__ __forceinline__ void store_columns(T* to, const Pack<Value, kVector>& values,
                                              Spacing spacing) {
  if (kVector > 1 && spacing.step) {
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if (spacing.columns & 1 << i) to[i * spacing.step] = convert<T>(values[i]);
    }
  } else {
    store_pack(to, values);
  }
}

template <class Value, int kVector>
__device__ __forceinline__ void store_row(const Array& to, int64_t at,
                                          const Pack<Value, kVector>& values,
                                          Spacing spacing = {}) {
  visit_stored<Value>(
      to.dtype, [&](auto tag) { store_columns(to.as<decltype(tag)>() + at, values, spacing); });
}

// Calls `body(Value, vector)` with the two as a value and as an integral constant.
template <class Body>
void visit_vectors(DType dtype, const Vectors& vectors, Body body) {
  if (vectors.vector == 4) return body(float{}, std::integral_constant<int, 4>{});
  visit_computed(dtype, [&](auto tag) { body(tag, std::integral_constant<int, 1>{}); });
}

template <class Body>
void visit_float_vectors(DType dtype, const Vectors& vectors, Body body) {
  visit_vectors(dtype, vectors, [&]<class Value, class Vector>(Value value, Vector vector) {
    if constexpr (std::is_integral_v<Value>) {
      reject_dtype(dtype);
    } else {
      body(value, vector);
    }
  });
}

}  // namespace fastops::scatter
