// A block's product of 128 x 128: tiles stream through shared memory, and each warp sums a part.
#pragma once

#include <mma.h>

#include "core/cuda/launch.cuh"
#include "graph/segment_matmul.h"

namespace fastops::segment_products {

inline constexpr int kChunkBytes = 16;  // a thread copies this much at once
inline constexpr int kStrip = 8;        // and gives out sums in strips of this many

// Starts to copy a chunk that has `valid` elements, and zeros for the rest.
template <class T>
__device__ __forceinline__ void fetch_chunk(T* to, const T* from, int64_t valid, bool aligned) {
  if (aligned) {
#if __CUDA_ARCH__ >= 800
    const uint32_t address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(valid > 0 ? kChunkBytes : 0));
#else
    *reinterpret_cast<uint4*>(to) = valid > 0 ? *reinterpret_cast<const uint4*>(from) : uint4{};
#endif
    return;
  }
#pragma unroll
  for (int i = 0; i < kChunkBytes / int(sizeof(T)); ++i) to[i] = i < valid ? from[i] : T(0.f);
}

// Columns from `first` on, of rows of a matrix. `row_of(i)` is negative for a row of zeros.
template <int kRows, int kColumns, int kPitch, int kThreads, class T, class RowOf>
__device__ __forceinline__ void fetch_tile(T* tile, const T* matrix, int64_t width, int64_t first,
                                           RowOf row_of) {
  constexpr int kChunk = kChunkBytes / sizeof(T), kInRow = kColumns / kChunk;
  const int column = threadIdx.x % kInRow * kChunk;
  const int64_t valid = width - first - column;
  const auto each_row = [&](bool aligned, int step) {
    const int i = step + threadIdx.x / kInRow;
    const int64_t row = row_of(i);
    const bool real = row >= 0 && valid > 0;
    fetch_chunk(tile + i * kPitch + column, matrix + (real ? row * width + first + column : 0),
                real ? valid : 0, aligned);
  };
  if (width % kChunk == 0) {
#pragma unroll
    for (int step = 0; step < kRows; step += kThreads / kInRow) each_row(true, step);
  } else {
#pragma unroll 1
    for (int step = 0; step < kRows; step += kThreads / kInRow) each_row(false, step);
  }
}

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

namespace wmma = nvcuda::wmma;

template <class T>
struct FactorType {
  using Type = T;
};
#if __CUDA_ARCH__ >= 800
template <>
struct FactorType<float> {
  using Type = wmma::precision::tf32;
};
#endif

template <class Tiles>
struct SumsByTensorCores {
  using T = typename Tiles::T;
  using Factor = typename FactorType<T>::Type;
  using LeftOrder = std::conditional_t<Tiles::kTransposed, wmma::col_major, wmma::row_major>;
  static constexpr int kSide = 16, kStep = 32 / sizeof(T);
  static constexpr int kDown = Tiles::kWarpRows / kSide, kAcross = Tiles::kWarpColumns / kSide;
  wmma::fragment<wmma::accumulator, kSide, kSide, kStep, float> sums[kDown][kAcross];

  __device__ __forceinline__ SumsByTensorCores() {
#pragma unroll
    for (int i = 0; i < kDown * kAcross; ++i) {
      wmma::fill_fragment(sums[i / kAcross][i % kAcross], 0.f);
    }
  }

  template <class Fragment>
  __device__ __forceinline__ static void load(Fragment& fragment, const T* from, int pitch) {
    wmma::load_matrix_sync(fragment, from, pitch);
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<T, float>) {  // else the cores would cut the digits off
#pragma unroll
      for (float& value : fragment.x) value = wmma::__float_to_tf32(value);
    }
#endif
  }

  __device__ __forceinline__ void add(const T* left, const T* right) {
#pragma unroll
    for (int k = 0; k < Tiles::kDepth; k += kStep) {
      wmma::fragment<wmma::matrix_a, kSide, kSide, kStep, Factor, LeftOrder> rows;
      wmma::fragment<wmma::matrix_b, kSide, kSide, kStep, Factor, wmma::row_major> columns[kAcross];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        load(columns[j], right + k * Tiles::kPitch + j * kSide, Tiles::kPitch);
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        load(rows, left + Tiles::left_at(i * kSide, k), Tiles::kLeftPitch);
#pragma unroll
        for (int j = 0; j < kAcross; ++j) wmma::mma_sync(sums[i][j], rows, columns[j], sums[i][j]);
      }
    }
  }

  // A fragment's layout is not given, so it passes through shared memory, which must be free.
  template <class Give>
  __device__ __forceinline__ void finish(Give give) {
    constexpr int kPitch = Tiles::kWarpColumns + 4, kInRow = Tiles::kWarpColumns / kStrip;
    float* patch = shared_memory<float>() + threadIdx.x / kWarp * kSide * kPitch;
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        wmma::store_matrix_sync(patch + j * kSide, sums[i][j], kPitch, wmma::mem_row_major);
      }
      __syncwarp();
#pragma unroll 1
      for (int at = threadIdx.x % kWarp; at < kSide * kInRow; at += kWarp) {
        const int row = at / kInRow, column = at % kInRow * kStrip;
        const float4* from = reinterpret_cast<const float4*>(patch + row * kPitch + column);
        const float4 a = from[0], b = from[1];
        const float strip[kStrip] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
        give(i * kSide + row, column, strip);
      }
      __syncwarp();
    }
  }
};

// Stores the first `valid` of a strip.
template <class T, class A>
__device__ __forceinline__ void store_strip(T* to, const A (&strip)[kStrip], int64_t valid) {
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
__device__ __forceinline__ void multiply_tiles(int64_t rows, int64_t columns, int64_t depth,
                                               Fetch fetch, Give give) {
  using T = typename Tiles::T;
  const int warp = threadIdx.x / kWarp, row = warp / Tiles::kWarpsAcross * Tiles::kWarpRows;
  const int column = warp % Tiles::kWarpsAcross * Tiles::kWarpColumns;
  const bool has_part = row < rows && column < columns;
  const int steps = ceil_div(depth, Tiles::kDepth);
  const auto stage = [](int step) {
    return shared_memory<T>() + uint32_t(step) % Tiles::kStages * Tiles::kStageSize;
  };
  const auto start = [&](int step) {
    if (step < steps) {
      fetch(stage(step), stage(step) + Tiles::kLeftSize, int64_t{step} * Tiles::kDepth);
    }
    end_fetches();
  };

  std::conditional_t<Tiles::kHasMma, SumsByTensorCores<Tiles>, SumsByThreads<Tiles>> sums;
#pragma unroll 1
  for (int step = 0; step < Tiles::kStages - 1; ++step) start(step);
  for (int step = 0; step < steps; ++step) {
    await_fetches<Tiles::kStages - 2>();
    start(step + Tiles::kStages - 1);
    if (has_part) {
      sums.add(stage(step) + Tiles::left_at(row, 0), stage(step) + Tiles::kLeftSize + column);
    }
  }
  __syncthreads();
  if (!has_part) return;
  sums.finish([&](int i, int j, const auto& strip) {
    if (row + i < rows && column + j < columns) give(row + i, column + j, strip);
  });
}

}  // namespace fastops::segment_products
