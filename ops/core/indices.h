// Index tensors, and the check of their values. Kernels stay inside their buffers without that
// check: it exists to report the mistake.
#pragma once

#include "core/number.h"
#include "core/op.h"

namespace fastops {

// int32, int64 or uint32. uint32 reads as int32: it is a way to keep int32 on a GPU, where
// TensorFlow would move it to the host.
struct Indices {
  const void* data = nullptr;
  int64_t size = 0;
  bool is_64 = false;

  Indices() = default;
  Indices(const uint32_t* data, int64_t size) : data(data), size(size) {}
  Indices(const Call& call, const char* name) {
    if (!call.has(name)) return;
    data = call.read(name);
    size = call.shape(name).elements();
    is_64 = call.input(name).dtype == DType::i64;
  }

  FASTOPS_INLINE explicit operator bool() const { return data != nullptr; }
  FASTOPS_INLINE int64_t operator[](int64_t at) const {
    return is_64 ? static_cast<const int64_t*>(data)[at] : static_cast<const int32_t*>(data)[at];
  }
  // Calls `body` with a typed pointer, for a loop that should not ask at every entry.
  template <class Body>
  __attribute__((always_inline)) void visit(Body body) const {
    is_64 ? body(static_cast<const int64_t*>(data)) : body(static_cast<const int32_t*>(data));
  }
};

FASTOPS_INLINE bool in_range(int64_t index, int64_t limit) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(limit);
}

// The first of `count` positions where `reached` holds, if it holds from there on.
template <class Predicate>
FASTOPS_INLINE int64_t first_where(int64_t count, Predicate reached) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (reached(middle)) {
      count = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// Every index must be below `limit`, and not negative unless negatives are padding.
struct RangeRule {
  const char* name;
  int64_t limit;
  const char* counted;  // what `limit` counts, such as "segments"
  bool padding;

  FASTOPS_INLINE bool broken_at(const Indices& indices, int64_t at) const {
    const int64_t index = indices[at];
    return index >= limit || (index < 0 && !padding);
  }
  std::string complaint(int64_t at, int64_t index) const {
    return concat(name, " is ", index, " at position ", at, ", but there are ", limit, " ", counted,
                  "; it must be ", padding ? "" : "at least 0 and ", "below ", limit);
  }
};

}  // namespace fastops
