// Moves rows between their places in a tensor and a dense matrix, over which any loop fills whole
// vectors, however narrow the rows.
#pragma once

#include "core/cpu/simd.h"
#include "scatter/cpu/plan.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

// Prefetching reads this many offsets past the last.
inline constexpr int kAhead = 32;

HWY_INLINE void prefetch(const void* data, int64_t bytes) {
  const char* start = static_cast<const char*>(data);
  for (int64_t at = 0; at < bytes - 1; at += 64) __builtin_prefetch(start + at);
  __builtin_prefetch(start + bytes - 1);
}

// The entries of the next batch. The hardware's prefetcher would start anew at each.
template <class T>
HWY_INLINE void prefetch_batch(const T* entries) {
  for (size_t at = 0; at < kMatrixRows * sizeof(T); at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(entries) + at, 0, 2);
}

// How many rows ahead to prefetch, and how much of each: the hardware follows a long row by itself.
struct Lookahead {
  int rows, bytes;

  explicit Lookahead(int64_t row_bytes)
      : rows(clamp(2048 / (row_bytes + 32), 3, kAhead)), bytes(min_of(row_bytes, 512)) {}
};

// Whether random reads of a tensor of that size are worth prefetching.
inline bool is_far(int64_t bytes) { return bytes > 768 << 10; }

struct Places {
  const int64_t* offsets;
  int count, columns;
  bool adjacent = false;  // the rows follow each other
  bool far = false;

  int size() const { return count * columns; }
  int most_rows() const { return min_of(kMatrixElements / columns, kMatrixRows); }
  Places part(int begin, int rows) const {
    return {offsets + begin, min_of(count - begin, rows), columns, adjacent, far};
  }
  // Calls `body(first row, places)` with as many at a time as a matrix holds.
  template <class Body>
  HWY_INLINE void for_matrices(Body body) const {
    for (int begin = 0; begin < count; begin += most_rows()) body(begin, part(begin, most_rows()));
  }
};

// These two move elements of any type, as their bytes.
void collect_rows(const void* tensor, int element_bytes, const Places& places, void* matrix);
void place_rows(const void* matrix, const Places& places, void* tensor, int element_bytes);

// In place if the rows are stored so, else in `buffer`.
template <class Value>
HWY_NOINLINE const Value* read_matrix(const Array& tensor, const Places& places, Value* buffer) {
  if (places.adjacent) return read_run(tensor, places.offsets[0], places.size(), buffer);
  Value stored[kMatrixElements];
  const bool converts = !stores_directly<Value>(tensor);
  collect_rows(tensor.data, size_of(tensor.dtype), places, converts ? stored : buffer);
  if (converts) read_run({stored, tensor.dtype}, 0, places.size(), buffer);
  return buffer;
}

// Where to compute what `write_matrix` will then put in those places.
template <class Value>
HWY_INLINE Value* matrix_for(const Array& tensor, const Places& places, Value* buffer) {
  return places.adjacent ? staging(tensor, places.offsets[0], buffer) : buffer;
}

template <class Value>
HWY_NOINLINE void write_matrix(const Value* matrix, const Places& places, const Array& tensor) {
  if (places.adjacent) return write_run(tensor, places.offsets[0], places.size(), matrix);
  Value stored[kMatrixElements];
  const bool converts = !stores_directly<Value>(tensor);
  if (converts) write_run({stored, tensor.dtype}, 0, places.size(), matrix);
  place_rows(converts ? stored : matrix, places, tensor.data, size_of(tensor.dtype));
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
