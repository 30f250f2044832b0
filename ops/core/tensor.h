// Shapes, and non-owning views of tensors.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <ostream>
#include <vector>

#include "core/dtype.h"

namespace fastops {

// A size that graph construction does not know yet. Not -1, which a caller can pass by mistake.
inline constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

constexpr bool known(int64_t size) { return size != kUnknown; }
constexpr bool compatible(int64_t a, int64_t b) { return a == b || !known(a) || !known(b); }
constexpr int64_t either(int64_t a, int64_t b) { return known(a) ? a : b; }

// The product of two sizes. The limit leaves room to count bytes and add up scratch buffers.
inline int64_t times(int64_t a, int64_t b) {
  if (!known(a) || !known(b)) return kUnknown;
  int64_t product;
  require(!__builtin_mul_overflow(a, b, &product) && product <= int64_t{1} << 50, "a tensor of ", a,
          " x ", b, " elements is too large to allocate");
  return product;
}

struct Shape {
  std::vector<int64_t> dims;
  bool ranked = true;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : dims(sizes) {}
  static Shape unknown(int rank) {
    Shape shape;
    shape.dims.assign(rank, kUnknown);
    return shape;
  }
  static Shape unranked() {
    Shape shape;
    shape.ranked = false;
    return shape;
  }

  int rank() const { return static_cast<int>(dims.size()); }
  // Rules check the rank first, so an axis past the end belongs to a shape of unknown rank.
  int64_t operator[](int axis) const { return axis < rank() ? dims[axis] : kUnknown; }
  bool may_have_rank(int wanted) const { return !ranked || rank() == wanted; }

  int64_t elements(int begin, int end) const {
    int64_t product = ranked ? 1 : kUnknown;
    for (int axis = begin; axis < end; ++axis) product = times(product, dims[axis]);
    return product;
  }
  int64_t elements() const { return elements(0, rank()); }

  bool matches(const Shape& other) const {
    if (!ranked || !other.ranked) return true;
    bool same = rank() == other.rank();
    for (int axis = 0; same && axis < rank(); ++axis) same = compatible(dims[axis], other[axis]);
    return same;
  }
};

inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  if (!shape.ranked) return out << "<unknown>";
  out << '[';
  for (int axis = 0; axis < shape.rank(); ++axis) {
    out << (axis ? ", " : "") << (known(shape[axis]) ? std::to_string(shape[axis]) : "?");
  }
  return out << ']';
}

// Resolves a negative `axis` of the tensor called `name`.
inline int resolve_axis(int64_t axis, const Shape& shape, const char* name) {
  require(shape.rank() > 0, name, " is a scalar; it needs at least one axis");
  require(-shape.rank() <= axis && axis < shape.rank(), "axis is ", axis, ", but ", name,
          " has shape ", shape, "; use an axis from ", -shape.rank(), " to ", shape.rank() - 1);
  return static_cast<int>(axis < 0 ? axis + shape.rank() : axis);
}

// Kernels rely on this for vector accesses; the adapters copy any input that lacks it.
inline constexpr int kAlignment = 16;

// Dense and row-major. `data` is null if there are no elements. Shape rules ignore it, and scratch
// bounds may ask only whether it is null.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::f32;
  Shape shape;
};

}  // namespace fastops
