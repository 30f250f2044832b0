// A checked call of the Hadamard transform.
#pragma once

#include <string_view>

#include "core/number.h"
#include "core/op.h"

namespace fastops::hadamard {

double parse_scale(const std::string& text);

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

Transform transform_of(const Call& call);

inline Array from_element(const Array& array, int64_t first) {
  return {array.as<char>() + first * size_of(array.dtype), array.dtype};
}

}  // namespace fastops::hadamard
