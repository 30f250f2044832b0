// Images of any type. The full range of an integer type means [0, 1].
#pragma once

#include "core/bits.h"
#include "core/op.h"

namespace fastops::bilateral {

inline constexpr char kImageTypes[] = "T: {half, bfloat16, float, double, uint8, uint16}";
// Of what goes with an image: a grid, a table, a guide or weights.
inline constexpr char kUnitTypes[] = "Tunit: {float, double} = DT_FLOAT";

// The type in which an image of T is computed.
template <class T>
using Unit = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr DType unit_dtype(DType image) { return image == DType::f64 ? DType::f64 : DType::f32; }

// Graphs have no dtypes when they run a shape rule, so problems check this as they are built.
inline void check_unit_dtype(const Call& call, const char* name) {
  const DType image = call.input("image").dtype;
  require(!call.has(name) || call.input(name).dtype == unit_dtype(image), name, " must have dtype ",
          traits_of(unit_dtype(image)).name, " for an image of ", traits_of(image).name);
}

// Calls `body` with a value of the image type, among those computed in A, that `dtype` names.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class A, class Body>
FASTOPS_INLINE void visit_image_in(DType dtype, Body&& body) {
  if constexpr (std::is_same_v<A, float>) {
    if (dtype == DType::u8) return body(uint8_t{});
    if (dtype == DType::u16) return body(uint16_t{});
  }
  visit_stored<A>(dtype, body);
}

template <class Body>
void visit_image(DType dtype, Body&& body) {
  visit_among<Half, BFloat, float, double, uint8_t, uint16_t>(dtype, body);
}

template <class T>
inline constexpr float kFullRange = (1 << 8 * sizeof(T)) - 1;

template <class T>
FASTOPS_INLINE Unit<T> to_unit(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value * (1 / kFullRange<T>);
  } else {
    return widen(value);
  }
}

// Integers are rounded to nearest and saturated. A NaN becomes 0.
template <class T>
FASTOPS_INLINE T from_unit(Unit<T> value) {
  if constexpr (std::is_integral_v<T>) {
#ifdef __CUDA_ARCH__
    const float inside = __saturatef(value);
#else
    const float inside = min_of(max_of(0.0f, value), 1);
#endif
    // Adding 2^23 rounds, and leaves the integer in the low bits.
    return static_cast<T>(bits_as<uint32_t>(inside * kFullRange<T> + 0x1p23f));
  } else {
    return convert<T>(value);
  }
}

// `clamp`, in a form that a CPU's loops can vectorise.
template <class A>
FASTOPS_INLINE A clamp_lanes(A value, std::type_identity_t<A> low, std::type_identity_t<A> high) {
  return pick(value < low, low, pick(value > high, high, value));
}

// BT.601
FASTOPS_INLINE constexpr double luma_weight(int channel) {
  return channel == 0 ? 0.299 : channel == 1 ? 0.587 : 0.114;
}

// Fused by hand, so that both passes of an op put a pixel on the same side of a kink.
template <class A>
FASTOPS_INLINE A luma(A red, A green, A blue) {
  return std::fma(blue, A(luma_weight(2)),
                  std::fma(green, A(luma_weight(1)), red * A(luma_weight(0))));
}

template <class T>
FASTOPS_INLINE Unit<T> luma(const T* pixel) {
  return luma(to_unit(pixel[0]), to_unit(pixel[1]), to_unit(pixel[2]));
}

}  // namespace fastops::bilateral
