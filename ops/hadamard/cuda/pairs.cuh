// Arithmetic on two bfloat16 in one word, for GPUs from compute capability 8.0.
#pragma once

#include "hadamard/formats.h"

namespace fastops::hadamard {

// a · b + c on pairs of bfloat16.
__device__ __forceinline__ uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// (word & mask) ^ flip, which the compiler would take two instructions for.
__device__ __forceinline__ uint32_t mask_and_flip(uint32_t word, uint32_t mask, uint32_t flip) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(flip));
  return word;
}

// Code i of each half of a word, as bfloat16. 0x4300 is 128, whose last bit counts 1.
template <class F>
__device__ __forceinline__ uint32_t decode_pair(uint32_t word, int i) {
  constexpr uint32_t kBoth = 0x00010001, kOne = 0x3f80 * kBoth, kMinus = 0x8000 * kBoth;
  word >>= i * F::kBits;
  if constexpr (std::is_same_v<F, Mxfp4>) {
    // Two copies, for the magnitude and the sign of a number that is 2^126 times too small.
    const uint32_t small = (word & 15 * kBoth) * (1 << 6 | 1 << 12) & 0x81c0 * kBoth;
    return fma_pairs(small, 0x7e80 * kBoth, kMinus);
  } else if constexpr (F::kBits == 4) {  // 128 + (code + 8), less 136
    return fma_pairs(mask_and_flip(word, 15 * kBoth, 0x4308 * kBoth), kOne, 0xc308 * kBoth);
  } else {  // 128 + the low seven bits, less 128 or, with the top bit, 256
    return fma_pairs(mask_and_flip(word, 0x7f * kBoth, 0x4300 * kBoth), kOne,
                     mask_and_flip(word, 0x80 * kBoth, 0xc300 * kBoth));
  }
}

}  // namespace fastops::hadamard
