// A checked call of the Hadamard transform.
#pragma once

#include <string_view>

#include "core/cpu/entry.h"
#include "core/number.h"
#include "core/op.h"

namespace fastops::hadamard {

// The tensor is not empty, and is seen as [outer, order * 2^bits, inner]. `x` and `y` are computed
// in one type, and the signs are stored as the one that they multiply.
struct Transform {
  const Array x, y, signs;
  const int64_t elements, length, inner;  // `length` is the whole axis, which may be many blocks
  const int order, bits;
  const bool has_base, has_signs, transpose;
  const double scale;
  const std::string_view given_base;  // the call's attribute
  const int64_t scratch_limit;
};

Shapes infer_hadamard_transform(const Call& call);
Transform transform_of(const Call& call);

// A step of another op: the transform of each `block` neighbours. Signs repeat after `length`.
Transform rotation_of(Array from, Array to, int64_t elements, int64_t block, double scale = 1,
                      bool back = false, Array signs = {}, int64_t length = 0);

FASTOPS_RUN_ON_CPU(Transform)
void run_on_cuda(const Transform& p, void* scratch, Stream stream);

inline Array from_element(const Array& array, int64_t first) {
  return {array.as<char>() + first * size_of(array.dtype), array.dtype};
}

}  // namespace fastops::hadamard
