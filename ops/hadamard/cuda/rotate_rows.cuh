// Rotates the few rows of a product with packed weights. What counts here is the time of one block,
// so a thread holds only 16 elements: bits 8 to 11 of their position, then 4 to 7, then 0 to 3.
#pragma once

#include "core/divisor.h"
#include "core/pack.h"
#include "hadamard/cuda/butterflies.cuh"
#include "hadamard/cuda/quantized_matmul_plan.h"

namespace fastops::hadamard {

struct RowRotation {
  static constexpr int kRun = 16, kTile = kRun * kBlock;
  Array x;
  const float* signs;  // or null
  float scale;
  int elements, block;
  int sign_step;  // kBlock, modulo the length
  Divisor<int> by_length;
  void* to;
  MatmulTiling t;  // with no terms for plain float32
  Divisor<int> by_tile_rows;
  uint32_t* cleared;  // counters for the next kernel
  int cleared_count;
};

// A register of the tensor cores takes the codes that are half a word apart, so x does likewise.
template <int kPerWord>
__device__ __forceinline__ void store_terms(const RowRotation& job, int first,
                                            float (&held)[RowRotation::kRun], void* terms) {
  constexpr int kPieces = kPerWord / 2;  // of 16 bytes, for a chunk of codes
  const int length = job.by_length.value, row = job.by_length.quotient(first);
  const int piece = (first - row * length) / 8, tile = job.by_tile_rows.quotient(row);
  // Wide groups take the words of four chunks in turn.
  const int chunk = job.t.wide ? piece / 16 * 4 + piece % 4 : piece / kPieces;
  const int slot = job.t.wide ? piece / 4 % 4 : piece % kPieces;
  const int next = job.t.wide ? job.t.x_rows * kPieces : 1;
  uint4* to =
      static_cast<uint4*>(terms) + int64_t{tile} * job.t.x_rows * (length / 8) +
      (chunk * job.t.x_rows + (row - tile * job.by_tile_rows.value) * job.t.terms) * kPieces + slot;
  for (int term = 0; term < job.t.terms; ++term, to += kPieces) {
    Pack<uint32_t, RowRotation::kRun / 2> pairs;
#pragma unroll
    for (int i = 0; i < RowRotation::kRun / 2; ++i) {
      const int low = i / (kPerWord / 2) * kPerWord + i % (kPerWord / 2), high = low + kPerWord / 2;
      const __nv_bfloat162 pair = __floats2bfloat162_rn(held[low], held[high]);
      memcpy(&pairs[i], &pair, sizeof(pair));
      held[low] -= __low2float(pair), held[high] -= __high2float(pair);
    }
    to[0] = {pairs[0], pairs[1], pairs[2], pairs[3]};
    to[next] = {pairs[4], pairs[5], pairs[6], pairs[7]};
  }
}

// The usual mask gets code of its own; see `butterflies`.
__device__ __forceinline__ void four_stages(float (&held)[RowRotation::kRun], int mask) {
  (mask & 15) == 15 ? stages(held, 15) : stages(held, mask);
}

// For a block of kBlock threads, with kRotationBytes of shared memory.
__device__ __forceinline__ void rotate_tile(const RowRotation& job, int tile, float* shared,
                                            void* to) {
  constexpr int kRun = RowRotation::kRun, kTile = RowRotation::kTile;
  constexpr int kRunPitch = kRun + 4, kPitch = kRun * kRunPitch + 16;  // against bank conflicts
  static_assert(kRun * kPitch * sizeof(float) == MatmulTiling::kRotationBytes);
  const int thread = threadIdx.x, mask = job.block - 1, length = job.by_length.value;

  // Where a block is several tiles, each of those adds up all of them for itself.
  float held[kRun] = {};
  const int tile_mask = mask / kTile;
  visit_stored<float>(job.x.dtype, [&]<class T>(T) {
#pragma unroll 1
    for (int other = 0; other <= tile_mask; ++other) {
      const int first = ((tile & ~tile_mask) + other) * kTile + thread, left = job.elements - first;
      const float scale = __popc(tile & other) % 2 ? -job.scale : job.scale;
      T values[kRun] = {};
      float factors[kRun];
#pragma unroll
      for (int r = 0; r < kRun; ++r) {
        if (r * kBlock < left) values[r] = __ldg(job.x.as<T>() + first + r * kBlock);
      }
      unsigned sign = job.by_length.remainder(first);
#pragma unroll
      for (int r = 0; r < kRun; ++r) {
        factors[r] = job.signs ? __ldg(job.signs + sign) : 1;
        sign += job.sign_step, sign = min(sign, sign - length);
      }
#pragma unroll
      for (int r = 0; r < kRun; ++r) held[r] += widen(values[r]) * scale * factors[r];
    }
  });
  four_stages(held, mask >> 8);

  float* mine = shared + thread / kRun * kRunPitch + thread % kRun;
#pragma unroll
  for (int r = 0; r < kRun; ++r) mine[r * kPitch] = held[r];
  __syncthreads();
  mine = shared + thread / kRun * kPitch + thread % kRun;
#pragma unroll
  for (int r = 0; r < kRun; ++r) held[r] = mine[r * kRunPitch];
  four_stages(held, mask >> 4);
#pragma unroll
  for (int r = 0; r < kRun; ++r) mine[r * kRunPitch] = held[r];
  __syncwarp();
  const auto run = load_pack<kRun>(shared + thread / kRun * kPitch + thread % kRun * kRunPitch);
#pragma unroll
  for (int r = 0; r < kRun; ++r) held[r] = run[r];
  four_stages(held, mask);

  const int first = tile * kTile + thread * kRun;
  if (first >= job.elements) return;
  if (job.t.terms && job.t.x_chunk_bytes == 64) return store_terms<8>(job, first, held, to);
  if (job.t.terms) return store_terms<4>(job, first, held, to);
#pragma unroll
  for (int r = 0; r < kRun; ++r) {
    if (first + r < job.elements) static_cast<float*>(to)[first + r] = held[r];
  }
}

static __global__ void __launch_bounds__(kBlock)
    rotate_rows(const __grid_constant__ RowRotation job) {
  if (thread_index() < job.cleared_count) job.cleared[thread_index()] = 0;
  rotate_tile(job, blockIdx.x, shared_memory<float>(), job.to);
}

}  // namespace fastops::hadamard
