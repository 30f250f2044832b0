// Element types, and the one table of what is known about them.
#pragma once

#include "core/error.h"

namespace fastops {

enum class DType { f16, bf16, f32, f64, i32, i64, u32, u16, u8, i8 };

struct DTypeTraits {
  DType dtype;
  const char* name;  // as NumPy spells it
  int bytes;
  bool is_float;
  DType computed_in;
};

// In the order of the enum.
inline constexpr DTypeTraits kDTypes[] = {
    {DType::f16, "float16", 2, true, DType::f32}, {DType::bf16, "bfloat16", 2, true, DType::f32},
    {DType::f32, "float32", 4, true, DType::f32}, {DType::f64, "float64", 8, true, DType::f64},
    {DType::i32, "int32", 4, false, DType::i64},  {DType::i64, "int64", 8, false, DType::i64},
    {DType::u32, "uint32", 4, false, DType::i64}, {DType::u16, "uint16", 2, false, DType::i64},
    {DType::u8, "uint8", 1, false, DType::i64},   {DType::i8, "int8", 1, false, DType::i64},
};

constexpr const DTypeTraits& traits_of(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }
constexpr int size_of(DType dtype) { return traits_of(dtype).bytes; }
constexpr bool is_float(DType dtype) { return traits_of(dtype).is_float; }
constexpr int computed_size_of(DType dtype) { return size_of(traits_of(dtype).computed_in); }

static_assert([] {
  for (const DTypeTraits& row : kDTypes) {
    if (&traits_of(row.dtype) != &row) return false;
  }
  return true;
}());

[[noreturn]] inline void reject_dtype(DType dtype) {
  reject("this op has no kernel for tensors of type ", traits_of(dtype).name);
}

}  // namespace fastops
