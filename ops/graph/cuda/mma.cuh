// A warp's product of 16 rows and 8 columns on tensor cores, 32 bytes deep. nvcc's own wmma would
// read the factors with generic loads, which are slower.
#pragma once

#include "core/cuda/launch.cuh"

namespace fastops::segment_products {

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return uint32_t(__cvta_generic_to_shared(pointer));
}

// Four blocks of 8 rows of 16 bytes. Lane 8b + r names row r of block b.
template <bool kTransposed>
__device__ __forceinline__ void load_blocks(uint32_t (&to)[4], const void* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)));
  }
}

// To TensorFloat-32, as the cores would only cut the digits off.
__device__ __forceinline__ uint32_t rounded(float value) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

// 16 rows, from shared memory that is [rows, depth], or if it is transposed [depth, rows].
template <int kPitch, bool kTransposed, class T>
__device__ __forceinline__ void load_left(uint32_t (&to)[4], const T* from) {
  const int lane = threadIdx.x % kWarp;
  if constexpr (!kTransposed) {
    load_blocks<false>(to, from + lane % 16 * kPitch + lane / 16 * (16 / sizeof(T)));
  } else if constexpr (sizeof(T) == 2) {
    load_blocks<true>(to, from + (lane % 8 + lane / 16 * 8) * kPitch + lane / 8 % 2 * 8);
  }
  if constexpr (sizeof(T) == 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      to[i] = rounded(kTransposed ? from[(lane % 4 + i / 2 * 4) * kPitch + lane / 4 + i % 2 * 8]
                                  : __uint_as_float(to[i]));
    }
  }
}

// Twice 8 columns, each in two words, from shared memory that is [depth, columns].
template <int kPitch, class T>
__device__ __forceinline__ void load_right(uint32_t (&to)[4], const T* from) {
  const int lane = threadIdx.x % kWarp;
  if constexpr (sizeof(T) == 2) {
    load_blocks<true>(to, from + lane % 16 * kPitch + lane / 16 * 8);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      to[i] = rounded(from[(lane % 4 + i % 2 * 4) * kPitch + lane / 4 + i / 2 * 8]);
    }
  }
}

// Lane 4r + c sums columns 2c and 2c + 1, of rows r and r + 8.
template <class T>
__device__ __forceinline__ void add_product(float (&sums)[4], const uint32_t (&left)[4],
                                            uint32_t right_0, uint32_t right_1) {
#define FASTOPS_SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#if __CUDA_ARCH__ >= 800
#define FASTOPS_MMA(shape, type)                                             \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : FASTOPS_SUMS                                                         \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_0), "r"(right_1))
  if constexpr (std::is_same_v<T, Half>) FASTOPS_MMA("m16n8k16", "f16");
  if constexpr (std::is_same_v<T, BFloat>) FASTOPS_MMA("m16n8k16", "bf16");
  if constexpr (std::is_same_v<T, float>) FASTOPS_MMA("m16n8k8", "tf32");
#undef FASTOPS_MMA
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : FASTOPS_SUMS
        : "r"(left[2 * half]), "r"(left[2 * half + 1]), "r"(half ? right_1 : right_0));
  }
#endif
#undef FASTOPS_SUMS
}

}  // namespace fastops::segment_products
