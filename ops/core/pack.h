// A few elements that move as one access.
#pragma once

#include "core/number.h"

namespace fastops {

template <class T, int N>
struct alignas(lesser<int>(sizeof(T) * N, kAlignment)) Pack {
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

// `from` and `to` are aligned for the pack.
template <int N, class T>
__device__ __forceinline__ Pack<T, N> load_pack(const T* from) {
  const auto words = *reinterpret_cast<const Words<T, N>*>(from);
  Pack<T, N> pack;
  memcpy(&pack, &words, sizeof(pack));
  return pack;
}

template <int N, class T>
__device__ __forceinline__ Pack<Wide<T>, N> load_wide(const T* from) {
  return convert_pack<Wide<T>>(load_pack<N>(from));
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
