// A block's product of 128 x 128: tiles stream through shared memory, and each warp sums a part.
#pragma once

#include "core/cuda/launch.cuh"
#include "graph/cuda/mma.cuh"
#include "graph/segment_matmul.h"

namespace fastops::segment_products {

inline constexpr int kChunkBytes = 16;  // a thread copies this much at once
inline constexpr int kStrip = 8;        // and gives out sums in strips of this many

// Starts to copy a chunk into shared memory, or zeros if it is not valid.
__device__ __forceinline__ void fetch_chunk(uint32_t to, const void* from, bool is_valid) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(is_valid ? kChunkBytes : 0));
#else
  *static_cast<uint4*>(__cvta_shared_to_generic(to)) =
      is_valid ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

// A thread's share of a tile: one chunk, in each of several rows.
template <class T, int kRows, int kColumns, int kPitch, int kThreads>
struct Share {
  static constexpr int kChunk = kChunkBytes / sizeof(T), kInRow = kColumns / kChunk;
  static constexpr int kRowStep = kThreads / kInRow, kPasses = kRows / kRowStep;

  __device__ static int row(int pass) { return pass * kRowStep + threadIdx.x / kInRow; }
  __device__ static int column() { return threadIdx.x % kInRow * kChunk; }

  // Starts to copy from rows of this width: `valid(pass)` elements at `from(pass)`, then zeros.
  template <class From, class Valid>
  __device__ __forceinline__ static void fetch(T* tile, int width, From from, Valid valid) {
    T* const first = tile + row(0) * kPitch + column();
    if (width % kChunk == 0) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        fetch_chunk(shared_address(first + pass * kRowStep * kPitch), from(pass), valid(pass) > 0);
      }
      return;
    }
#pragma unroll 1
    for (int i = 0; i < kChunk; ++i) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        first[pass * kRowStep * kPitch + i] = i < valid(pass) ? from(pass)[i] : T(0.f);
      }
    }
  }
};

__device__ __forceinline__ void end_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int kStillRunning>
__device__ __forceinline__ void await_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillRunning) : "memory");
#endif
  __syncthreads();
}

// The left factor lies in shared memory as [rows, depth], or if it is transposed as [depth, rows].
template <class Element, bool kTensorCores, bool kTransposedLeft>
struct Tiling {
  using T = Element;
  static constexpr bool kTransposed = kTransposedLeft;
  static constexpr int kWarpRows = 64, kWarpColumns = kTensorCores ? 64 : 32;
  static constexpr int kWarpsAcross = kGpuTile / kWarpColumns;
  static constexpr int kThreads = kGpuTile / kWarpRows * kWarpsAcross * kWarp;
  static constexpr int kDepth = 64 / sizeof(T), kStages = 3;
  // Padded, so that the rows of a fragment lie in different banks.
  static constexpr int kPitch = kGpuTile + 8;
  static constexpr int kLeftPitch = kTransposed ? kPitch : kDepth + kChunkBytes / sizeof(T);
  static constexpr int kLeftSize = (kTransposed ? kDepth : kGpuTile) * kLeftPitch;
  static constexpr int kStageSize = kLeftSize + kDepth * kPitch;
  static constexpr int kSharedBytes = kStages * kStageSize * sizeof(T);
#if __CUDA_ARCH__ >= 800
  static constexpr bool kHasMma = kTensorCores;
#else
  static constexpr bool kHasMma = std::is_same_v<T, Half>;
#endif

  using RowsByDepth = Share<T, kGpuTile, kDepth, kLeftPitch, kThreads>;
  using DepthByColumns = Share<T, kDepth, kGpuTile, kPitch, kThreads>;

  __device__ static int left_at(int row, int k) {
    return kTransposed ? k * kLeftPitch + row : row * kLeftPitch + k;
  }
};

// A warp's sums. `give(row, column, strip)` hands each strip out, by its place in the warp's part.
template <class Tiles>
struct SumsByThreads {
  using T = typename Tiles::T;
  static constexpr int kAcross = Tiles::kWarpColumns / kStrip, kDown = kWarp / kAcross;
  static constexpr int kOwnRows = Tiles::kWarpRows / kDown;
  Computed<T> sums[kOwnRows][kStrip] = {};

  __device__ __forceinline__ void add(const T* left, const T* right) {
    const int lane = threadIdx.x % kWarp;
#pragma unroll 1
    for (int k = 0; k < Tiles::kDepth; ++k) {
      Computed<T> strip[kStrip];
#pragma unroll
      for (int j = 0; j < kStrip; ++j) {
        strip[j] = widen(right[k * Tiles::kPitch + lane % kAcross * kStrip + j]);
      }
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) {
        const Computed<T> factor = widen(left[Tiles::left_at(i * kDown + lane / kAcross, k)]);
#pragma unroll
        for (int j = 0; j < kStrip; ++j) sums[i][j] += factor * strip[j];
      }
    }
  }

  template <class Give>
  __device__ __forceinline__ void finish(Give give) {
    const int lane = threadIdx.x % kWarp;
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      give(i * kDown + lane / kAcross, lane % kAcross * kStrip, sums[i]);
    }
  }
};

template <class Tiles>
struct SumsByTensorCores {
  using T = typename Tiles::T;
  static constexpr int kStep = 32 / sizeof(T);
  static constexpr int kDown = Tiles::kWarpRows / 16, kAcross = Tiles::kWarpColumns / 8;
  float sums[kDown][kAcross][4] = {};

  __device__ __forceinline__ void add(const T* left, const T* right) {
#pragma unroll
    for (int k = 0; k < Tiles::kDepth; k += kStep) {
      uint32_t columns[kAcross / 2][4];
#pragma unroll
      for (int j = 0; j < kAcross / 2; ++j) {
        load_right<Tiles::kPitch>(columns[j], right + k * Tiles::kPitch + j * 16);
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        uint32_t rows[4];
        load_left<Tiles::kLeftPitch, Tiles::kTransposed>(rows, left + Tiles::left_at(i * 16, k));
#pragma unroll
        for (int j = 0; j < kAcross; ++j) {
          add_product<T>(sums[i][j], rows, columns[j / 2][j % 2 * 2],
                         columns[j / 2][j % 2 * 2 + 1]);
        }
      }
    }
  }

  // A lane holds pairs, which become strips in shared memory. That must be free.
  template <class Give>
  __device__ __forceinline__ void finish(Give give) {
    constexpr int kPitch = Tiles::kWarpColumns + 8;
    const int lane = threadIdx.x % kWarp;
    float* patch = shared_memory<float>() + threadIdx.x / kWarp * 32 * kPitch;
#pragma unroll
    for (int top = 0; top < kDown; top += 2) {
#pragma unroll
      for (int at = 0; at < 4 * kAcross; ++at) {
        const int eighth = at / kAcross, j = at % kAcross;
        const float* pair = sums[top + eighth / 2][j] + eighth % 2 * 2;
        float* to = patch + (eighth * 8 + lane / 4) * kPitch + j * 8 + lane % 4 * 2;
        *reinterpret_cast<float2*>(to) = {pair[0], pair[1]};
      }
      __syncwarp();
#pragma unroll 2
      for (int row = lane / kAcross; row < 32; row += kWarp / kAcross) {
        const int column = lane % kAcross * kStrip;
        const float4* from = reinterpret_cast<const float4*>(patch + row * kPitch + column);
        const float4 a = from[0], b = from[1];
        const float strip[kStrip] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
        give(top * 16 + row, column, strip);
      }
      __syncwarp();
    }
  }
};

// Stores the first `valid` of a strip.
template <class T, class A>
__device__ __forceinline__ void store_strip(T* to, const A (&strip)[kStrip], int valid) {
  struct alignas(kChunkBytes) {
    T values[kStrip];
  } stored;
#pragma unroll
  for (int j = 0; j < kStrip; ++j) stored.values[j] = convert<T>(strip[j]);
  if (valid >= kStrip && reinterpret_cast<uintptr_t>(to) % kChunkBytes == 0) {
    *reinterpret_cast<decltype(stored)*>(to) = stored;
    return;
  }
#pragma unroll
  for (int j = 0; j < kStrip; ++j) {
    if (j < valid) to[j] = stored.values[j];
  }
}

// `fetch(left, right, k)` starts to copy both factors' tiles from depth k on. Then
// `give(row, column, strip)` gets the strips that start within `rows` and `columns`.
template <class Tiles, class Fetch, class Give>
__device__ __forceinline__ void multiply_tiles(int rows, int columns, int depth, Fetch fetch,
                                               Give give) {
  using T = typename Tiles::T;
  const int warp = threadIdx.x / kWarp, row = warp / Tiles::kWarpsAcross * Tiles::kWarpRows;
  const int column = warp % Tiles::kWarpsAcross * Tiles::kWarpColumns;
  const bool has_part = row < rows && column < columns;
  const int steps = ceil_div<int64_t>(depth, Tiles::kDepth);
  constexpr int kAhead = Tiles::kStages - 1;

  std::conditional_t<Tiles::kHasMma, SumsByTensorCores<Tiles>, SumsByThreads<Tiles>> sums;
  int filled = 0;
#pragma unroll 1
  for (int step = -kAhead; step < steps; ++step) {
    if (step >= 0) await_fetches<kAhead - 1>();
    T* const coming = shared_memory<T>() + filled * Tiles::kStageSize;
    if (step + kAhead < steps) {
      fetch(coming, coming + Tiles::kLeftSize, (step + kAhead) * Tiles::kDepth);
    }
    end_fetches();
    filled = filled == kAhead ? 0 : filled + 1;  // the next to fill is the one to read now
    const T* const ready = shared_memory<T>() + filled * Tiles::kStageSize;
    if (has_part && step >= 0) {
      sums.add(ready + Tiles::left_at(row, 0), ready + Tiles::kLeftSize + column);
    }
  }
  __syncthreads();
  if (!has_part) return;
  sums.finish([&](int i, int j, const auto& strip) {
    if (row + i < rows && column + j < columns) give(row + i, column + j, strip);
  });
}

}  // namespace fastops::segment_products
