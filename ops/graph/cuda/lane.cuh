// A thread's columns, and its accesses to them. See Lanes.
#pragma once

#include "graph/entries.h"
#include "scatter/cuda/team.cuh"

namespace fastops::graph {

struct Lane {
  uint32_t head, column;  // a lane without a head has the last, and a column past every end
  const int& head_bits;

  __device__ __forceinline__ Lane(const Lanes& lanes, uint32_t slice) : head_bits(lanes.head_bits) {
    const uint32_t in_team = threadIdx.x & ((1 << lanes.team_bits) - 1);
    const uint32_t group = lanes.by_chunks.quotient(slice);
    const uint32_t chunk = slice - group * lanes.by_chunks.value;
    head = (group << (lanes.team_bits - head_bits)) + (in_team >> head_bits);
    column = ((chunk << head_bits) + (in_team & ((1 << head_bits) - 1))) * lanes.vector;
    if (head >= lanes.heads) head = lanes.heads - 1, column = kMostColumns;
  }

  // One lane of each head, over all slices.
  __device__ __forceinline__ bool leads() const { return column == 0; }

  // Gives every lane of a head the same sums.
  template <class Value, int kCount>
  __device__ __forceinline__ void add_over_head(Value (&terms)[kCount]) const {
    const auto add = [&](int distance) {
#pragma unroll
      for (Value& term : terms) term += __shfl_xor_sync(kAllLanes, term, distance);
    };
    if (head_bits >= 3) {
      add(1), add(2), add(4);
      if (head_bits == 3) return;
      add(8);
      if (head_bits == 5) add(16);
    } else if (head_bits > 0) {
      add(1);
      if (head_bits == 2) add(2);
    }
  }
};

// A lane's columns of a tensor [rows, heads, width]. A lane that has none is at the first.
struct Columns {
  bool exist;
  uint32_t start, stride;

  __device__ __forceinline__ Columns(const Lane& lane, uint32_t heads, uint32_t width)
      : exist(lane.column < width),
        start(exist ? lane.head * width + lane.column : 0),
        stride(heads * width) {}
  __device__ __forceinline__ Columns(bool exist, uint32_t start, uint32_t stride)
      : exist(exist), start(start), stride(stride) {}

  // One number for each head.
  static __device__ __forceinline__ Columns of_heads(const Lane& lane, uint32_t heads) {
    return {true, lane.head, heads};
  }
  __device__ __forceinline__ int64_t operator()(uint32_t row) const {
    return uint64_t{row} * stride + start;
  }
};

// Unlike a Pack it is not aligned, so a state that holds one has no gaps.
template <class Value, int kSize>
struct Numbers {
  Value of[kSize];

  __device__ __forceinline__ Value& operator[](int i) { return of[i]; }
  __device__ __forceinline__ const Value& operator[](int i) const { return of[i]; }
  __device__ __forceinline__ Pack<Value, kSize> packed() const {
    return as<Pack<Value, kSize>>(*this);
  }
  static __device__ __forceinline__ Numbers from(const Pack<Value, kSize>& pack) {
    return as<Numbers>(pack);
  }

  __device__ __forceinline__ void add(Value factor, const Numbers& terms) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) of[i] += factor * terms[i];
  }
  __device__ __forceinline__ Numbers times(Value factor) const {
    Numbers products;
#pragma unroll
    for (int i = 0; i < kSize; ++i) products[i] = of[i] * factor;
    return products;
  }
  __device__ __forceinline__ Value dot(const Numbers& other, Value sum = 0) const {
#pragma unroll
    for (int i = 0; i < kSize; ++i) sum = fma(of[i], other[i], sum);
    return sum;
  }

 private:
  template <class To, class From>
  static __device__ __forceinline__ To as(const From& from) {
    To to;
#pragma unroll
    for (int i = 0; i < kSize; ++i) to[i] = from[i];
    return to;
  }
};

// The two kinds of access load and store vectors of kSize elements. A *Cursor* is where a lane's
// columns of a tensor begin.

// For any type that is computed in V, and any shape. Columns that do not exist give zeros.
template <class V, int kSize>
struct GeneralAccess {
  using Value = V;
  using Vector = Numbers<Value, kSize>;
  using Loaded = Vector;
  using OfScalars = GeneralAccess<Value, 1>;
  static constexpr int kVector = kSize;
  static constexpr bool kIsGeneral = true;

  struct Cursor {
    const Array& array;
    Columns columns;

    __device__ __forceinline__ Cursor(const Array& array, const Columns& columns)
        : array(array), columns(columns) {}
    __device__ __forceinline__ Loaded load(uint32_t row) const {
      return columns.exist ? read(array, columns(row)) : Loaded{};
    }
  };

  static __device__ __forceinline__ Vector widened(const Array&, const Loaded& loaded) {
    return loaded;
  }
  static __device__ __forceinline__ Vector read(const Array& from, int64_t at) {
    return Vector::from(load_row<Value, kSize>(from, at));
  }
  static __device__ __forceinline__ void store(const Array& to, int64_t at, const Vector& values) {
    store_row(to, at, values.packed());
  }
};

// A load is two instructions, and is converted later. It is never skipped, so a column that does
// not exist gives another's value. Half stands for both 16-bit types, which load alike.
template <class Stored, int kSize>
struct LeanAccess {
  using Value = float;
  using Vector = Numbers<Value, kSize>;
  using Loaded = Raw<Stored, kSize>;
  using OfScalars = LeanAccess<Stored, 1>;
  static constexpr int kVector = kSize;
  static constexpr bool kIsGeneral = false;

  struct Cursor {
    const char* first;
    uint32_t row_bytes;

    __device__ __forceinline__ Cursor(const Array& array, const Columns& columns)
        : first(held(array.as<char>() + columns.start * uint32_t{sizeof(Stored)})),
          row_bytes(columns.stride * sizeof(Stored)) {}
    __device__ __forceinline__ Loaded load(uint32_t row) const {
      return load_raw<kSize>(reinterpret_cast<const Stored*>(first + uint64_t{row} * row_bytes));
    }
  };

  static __device__ __forceinline__ Vector widened(const Array& from, const Loaded& loaded) {
    if constexpr (kIs16BitFloat<Stored>) {
      if (from.dtype == DType::bf16)
        return Vector::from(Raw<BFloat, kSize>{loaded.words}.widened());
    }
    return Vector::from(loaded.widened());
  }
  static __device__ __forceinline__ Vector read(const Array& from, int64_t at) {
    return widened(from, load_raw<kSize>(from.as<Stored>() + at));
  }
  static __device__ __forceinline__ void store(const Array& to, int64_t at, const Vector& values) {
    if constexpr (kIs16BitFloat<Stored>) {
      if (to.dtype == DType::bf16) return store_pack(to.as<BFloat>() + at, values.packed());
    }
    store_pack(to.as<Stored>() + at, values.packed());
  }
};

// Calls `body` with an access for these lanes: a lean one, if that is `allowed` and there is one.
template <class Body>
void visit_access(DType dtype, const Lanes& lanes, bool allowed, Body body) {
  if (dtype == DType::f64) return body(GeneralAccess<double, 1>{});
  if (lanes.vector == 1) return body(GeneralAccess<float, 1>{});
  if (!allowed) return body(GeneralAccess<float, 4>{});
  dtype == DType::f32 ? body(LeanAccess<float, 4>{}) : body(LeanAccess<Half, 4>{});
}

}  // namespace fastops::graph
