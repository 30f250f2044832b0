// Element types, the types that they are computed in, and dispatch on them.
#pragma once

#include <cmath>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "core/tensor.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define FASTOPS_INLINE __host__ __device__ __forceinline__
// For rare paths: inlined many times over, they would push a kernel out of the instruction cache.
#define FASTOPS_OUTLINE __host__ __device__ __noinline__
#define FASTOPS_UNROLL _Pragma("unroll")
#else
#include <hwy/base.h>
#define FASTOPS_INLINE inline __attribute__((always_inline))
#define FASTOPS_OUTLINE
#define FASTOPS_UNROLL _Pragma("GCC unroll 16")
#endif

namespace fastops {

#ifdef __CUDACC__
using Half = __half;
using BFloat = __nv_bfloat16;
#else
using Half = hwy::float16_t;
using BFloat = hwy::bfloat16_t;
#endif

// The type that T is computed and summed in.
template <class T>
using Computed = std::conditional_t<std::is_integral_v<T>, int64_t,
                                    std::conditional_t<std::is_same_v<T, double>, double, float>>;

template <class T>
inline constexpr bool kIs16BitFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat>;

// In the order of DType.
using ElementTypes =
    std::tuple<Half, BFloat, float, double, int32_t, int64_t, uint32_t, uint16_t, uint8_t, int8_t>;

template <class T, int kRow = 0>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, std::tuple_element_t<kRow, ElementTypes>>) {
    static_assert(kDTypes[kRow].bytes == sizeof(T));
    return kDTypes[kRow].dtype;
  } else {
    return dtype_of<T, kRow + 1>();
  }
}

template <class To, class From>
FASTOPS_INLINE To convert(From value) {
#ifdef __CUDACC__
  return static_cast<To>(value);
#else
  return hwy::ConvertScalarTo<To>(value);
#endif
}

template <class T>
FASTOPS_INLINE Computed<T> widen(T value) {
  return convert<Computed<T>>(value);
}

template <class T>
FASTOPS_INLINE constexpr T min_of(T a, std::type_identity_t<T> b) {
  return b < a ? b : a;
}

template <class T>
FASTOPS_INLINE constexpr T max_of(T a, std::type_identity_t<T> b) {
  return a < b ? b : a;
}

// A NaN passes through.
template <class T>
FASTOPS_INLINE constexpr T clamp(T value, std::type_identity_t<T> low,
                                 std::type_identity_t<T> high) {
  return min_of(max_of(value, low), high);
}

template <class T>
FASTOPS_INLINE constexpr T ceil_div(T a, std::type_identity_t<T> b) {
  return (a + b - 1) / b;
}

template <class T>
FASTOPS_INLINE constexpr T round_up(T a, std::type_identity_t<T> b) {
  return ceil_div(a, b) * b;
}

constexpr int ceil_log2(int64_t value) {
  int bits = 0;
  while ((int64_t{1} << bits) < value) ++bits;
  return bits;
}

// Calls `body` with a value of the one of Types that `dtype` names. Throws if there is none.
template <class... Types, class Body>
void visit_among(DType dtype, Body&& body) {
  if (!((dtype == dtype_of<Types>() && (body(Types{}), true)) || ...)) reject_dtype(dtype);
}

template <class Body>
void visit_float(DType dtype, Body&& body) {
  visit_among<Half, BFloat, float, double>(dtype, body);
}

// Calls `body` with a value of the type that `dtype` is computed in. Throws unless `visit_stored`
// knows `dtype`.
template <class Body>
void visit_computed(DType dtype, Body&& body) {
  if (dtype == DType::i32 || dtype == DType::i64) return body(int64_t{});
  if (!is_float(dtype)) reject_dtype(dtype);
  visit_among<float, double>(traits_of(dtype).computed_in, body);
}

// Calls `body` with a value of the type, among those computed in A, that `dtype` names. One kernel
// thus serves several element types, and branches once around each batch of loads or stores. A
// kernel cannot throw, so A must come from `visit_computed`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class A, class Body>
FASTOPS_INLINE void visit_stored(DType dtype, Body&& body) {
  if constexpr (std::is_same_v<A, float>) {
    if (dtype == DType::f16) return body(Half{});
    if (dtype == DType::bf16) return body(BFloat{});
  } else if constexpr (std::is_same_v<A, int64_t>) {
    if (dtype == DType::i32) return body(int32_t{});
  }
  body(A{});
}

// A number of either precision, so that kernels need not convert it.
struct Real {
  float single;
  double precise;

  Real(double value = 0) : single(static_cast<float>(value)), precise(value) {}
  template <class A>
  FASTOPS_INLINE A as() const {
    return std::is_same_v<A, float> ? A(single) : A(precise);
  }
};

// Elements whose type is known at run time.
struct Array {
  void* data = nullptr;
  DType dtype = DType::f32;

  Array() = default;
  FASTOPS_INLINE Array(const void* data, DType dtype)
      : data(const_cast<void*>(data)), dtype(dtype) {}
  FASTOPS_INLINE explicit operator bool() const { return data != nullptr; }

  template <class T>
  FASTOPS_INLINE T* as() const {
    return static_cast<T*>(data);
  }
  template <class A>
  FASTOPS_INLINE A get(int64_t at) const {
    A value;
    visit_stored<A>(dtype, [&](auto tag) { value = widen(as<decltype(tag)>()[at]); });
    return value;
  }
  template <class A>
  FASTOPS_INLINE void set(int64_t at, A value) const {
    visit_stored<A>(dtype,
                    [&](auto tag) { as<decltype(tag)>()[at] = convert<decltype(tag)>(value); });
  }
};

}  // namespace fastops
