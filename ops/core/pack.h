// A few elements that move as one access.
#pragma once

#include "core/number.h"

namespace fastops {

template <class T, int N>
struct alignas(min_of<int>(sizeof(T) * N, kAlignment)) Pack {
  T lane[N];

  FASTOPS_INLINE T& operator[](int i) { return lane[i]; }
  FASTOPS_INLINE const T& operator[](int i) const { return lane[i]; }
};

template <class To, class From, int N>
FASTOPS_INLINE Pack<To, N> convert_pack(const Pack<From, N>& from) {
  Pack<To, N> to;
  FASTOPS_UNROLL
  for (int i = 0; i < N; ++i) to[i] = convert<To>(from[i]);
  return to;
}

#ifdef __CUDACC__
// nvcc splits the copy of a struct of 16-bit floats unless it goes through a built-in vector.
template <int Bytes>
using Word = std::conditional_t<
    Bytes >= 16, uint4,
    std::conditional_t<Bytes == 8, uint2, std::conditional_t<Bytes == 4, uint32_t, uint16_t>>>;

template <class T, int N>
using Words = Pack<Word<sizeof(T) * N>, ceil_div<int>(sizeof(T) * N, 16)>;

// Elements as they were loaded. A kernel can issue many loads before it waits to widen the first.
template <class T, int N>
struct Raw {
  Words<T, N> words;

  __device__ __forceinline__ Pack<T, N> stored() const {
    Pack<T, N> pack;
    memcpy(&pack, &words, sizeof(pack));
    return pack;
  }
  __device__ __forceinline__ Pack<Computed<T>, N> widened() const {
    if constexpr (kIs16BitFloat<T> && N == 4) {
      // By whole words: one instruction an element, where nvcc would spend three.
      const auto pair = [](uint32_t word) {
        if constexpr (std::is_same_v<T, Half>)
          return __half22float2(reinterpret_cast<__half2&>(word));
        return make_float2(__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000));
      };
      const float2 low = pair(words[0].x), high = pair(words[0].y);
      return {low.x, low.y, high.x, high.y};
    } else {
      return convert_pack<Computed<T>>(stored());
    }
  }
};

template <int N, class T>
__device__ __forceinline__ Raw<T, N> load_raw(const T* from) {
  return {*reinterpret_cast<const Words<T, N>*>(from)};
}

template <int N, class T>
__device__ __forceinline__ Pack<T, N> load_pack(const T* from) {
  return load_raw<N>(from).stored();
}

template <int N, class T>
__device__ __forceinline__ Pack<Computed<T>, N> load_widened(const T* from) {
  return load_raw<N>(from).widened();
}

template <class T, class A, int N>
__device__ __forceinline__ void store_pack(T* to, const Pack<A, N>& values) {
  const Pack<T, N> pack = convert_pack<T>(values);
  Words<T, N> words;
  memcpy(&words, &pack, sizeof(pack));
  *reinterpret_cast<Words<T, N>*>(to) = words;
}
#endif

}  // namespace fastops
