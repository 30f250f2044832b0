// `segment_matmul` of 16-bit floats by `wgmma`, which only compute capability 9.0 has. Four warps,
// a *warpgroup*, multiply 64 rows straight from shared memory, while the next tiles come in.
#include "core/pack.h"
#include "graph/cuda/tile_product.cuh"
#include "graph/cuda/warpgroup_product.h"

namespace fastops::segment_products {
namespace {

constexpr int kGroupRows = 64, kGroupThreads = 4 * kWarp;
constexpr int kThreads = kGpuTile / kGroupRows * kGroupThreads;
constexpr int kChunk = kChunkBytes / 2;

// Both factors lie in *panels* of lines of 128 bytes: the left one as [rows, depth], and the right
// one as [depth, 64 columns] for each 64 columns.
constexpr int kLine = 64, kLineBytes = 2 * kLine, kPanelBytes = kLine * kLineBytes;
constexpr int kLeftBytes = kGpuTile * kLineBytes,
              kStageBytes = kLeftBytes + kGpuTile / kLine * kPanelBytes;
constexpr int kStages = 3, kSwizzleBytes = 8 * kLineBytes;

// The cores expect each line's chunks in this order, which spreads a column over the banks.
__device__ __forceinline__ int swizzled(int line, int chunk) {
  return line * kLineBytes + (chunk ^ line % 8) * kChunkBytes;
}

// In units of 16 bytes: the address, and the steps to the next panel and to the next 8 lines.
__device__ __forceinline__ uint64_t describe(uint32_t address) {
  constexpr uint64_t kSwizzledBy128 = uint64_t{1} << 62;
  return (address & 0x3ffff) >> 4 | uint64_t{kPanelBytes >> 4} << 16 |
         uint64_t{kSwizzleBytes >> 4} << 32 | kSwizzledBy128;
}

// Starts a product of 64 rows and 128 columns, 16 deep. Lane 4r + c of warp w sums, for each 8
// columns, columns 2c and 2c + 1 of rows 16w + r and 16w + r + 8.
template <class T>
__device__ __forceinline__ void start_product(float (&sums)[64], uint32_t left, uint32_t right) {
#define FASTOPS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define FASTOPS_16(i) FASTOPS_4(i), FASTOPS_4(i + 4), FASTOPS_4(i + 8), FASTOPS_4(i + 12)
#define FASTOPS_TEN(t) \
  "%" t "0, %" t "1, %" t "2, %" t "3, %" t "4, %" t "5, %" t "6, %" t "7, %" t "8, %" t "9, "
#define FASTOPS_WGMMA(type)                                                                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type " {" FASTOPS_TEN("") \
                   FASTOPS_TEN("1") FASTOPS_TEN("2") FASTOPS_TEN("3") FASTOPS_TEN("4")           \
                       FASTOPS_TEN("5") "%60, %61, %62, %63}, %64, %65, 1, 1, 1, 0, 1;"          \
               : FASTOPS_16(0), FASTOPS_16(16), FASTOPS_16(32), FASTOPS_16(48)                   \
               : "l"(describe(left)), "l"(describe(right)))
  if constexpr (std::is_same_v<T, Half>) FASTOPS_WGMMA("f16");
  if constexpr (std::is_same_v<T, BFloat>) FASTOPS_WGMMA("bf16");
#undef FASTOPS_WGMMA
#undef FASTOPS_TEN
#undef FASTOPS_16
#undef FASTOPS_4
}

// The empty statements keep the compiler from reading a sum before the wait.
__device__ __forceinline__ void await_products(float (&sums)[64]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// Through shared memory, which must be free, so that a lane stores whole chunks.
template <class T>
__device__ __forceinline__ void store_sums(const SegmentMatmul& p, const Piece& piece, int first,
                                           const float (&sums)[64]) {
  constexpr int kPitch = kGpuTile + kChunk, kChunks = kGpuTile / kChunk;
  const int lane = threadIdx.x % kWarp, top = threadIdx.x / kWarp * 16;
  T* patch = shared_memory<T>() + top * kPitch;
#pragma unroll
  for (int i = 0; i < 64; i += 2) {
    T* to = patch + (lane / 4 + i % 4 * 4) * kPitch + i / 4 * 8 + lane % 4 * 2;
    store_pack(to, Pack<float, 2>{sums[i], sums[i + 1]});
  }
  __syncwarp();
  const int column = lane % kChunks * kChunk;
#pragma unroll 4
  for (int row = lane / kChunks; row < 16; row += kWarp / kChunks) {
    const int64_t position = piece.begin + top + row;
    if (position >= piece.end || first + column >= p.outputs) continue;
    T* to = static_cast<T*>(p.output) + p.runs.row_at(position) * p.outputs + first + column;
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(patch + row * kPitch + column);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2) multiply_tile(SegmentMatmul p, int across) {
  Piece piece;
  if (!p.runs.find(blockIdx.x / across, kGpuTile, piece) || piece.begin == piece.end) return;
  const int inputs = p.inputs, outputs = p.outputs, first = blockIdx.x % across * kGpuTile;
  const uint32_t stages = round_up(shared_address(shared_memory<char>()), kSwizzleBytes);

  // A thread fetches one chunk of every 32nd line.
  constexpr int kLinesAtOnce = kThreads / 8;
  const int line = threadIdx.x / 8, chunk = threadIdx.x % 8, rows = piece.end - piece.begin;
  const T* own_rows[kGpuTile / kLinesAtOnce];
#pragma unroll
  for (int i = 0; i < kGpuTile / kLinesAtOnce; ++i) {
    const int64_t row = p.runs.row_at(piece.begin + min_of(line + i * kLinesAtOnce, rows - 1));
    own_rows[i] = static_cast<const T*>(p.x) + row * inputs + chunk * kChunk;
  }
  const T* kernel =
      static_cast<const T*>(p.other) + piece.segment * inputs * outputs + first + chunk * kChunk;
  const auto fetch = [&](uint32_t stage, int k) {
    const uint32_t to = stage + swizzled(line, chunk);
#pragma unroll
    for (int i = 0; i < kGpuTile / kLinesAtOnce; ++i) {
      fetch_chunk(to + i * kLinesAtOnce * kLineBytes, own_rows[i] + k,
                  k + chunk * kChunk < inputs && line + i * kLinesAtOnce < rows);
    }
#pragma unroll
    for (int i = 0; i < kGpuTile / kLinesAtOnce; ++i) {
      const int depth = k + line + i * kLinesAtOnce % kLine;
      const int column = i * kLinesAtOnce / kLine * kLine;
      fetch_chunk(to + kLeftBytes + i * kLinesAtOnce * kLineBytes,
                  kernel + int64_t{depth} * outputs + column,
                  depth < inputs && first + column + chunk * kChunk < outputs);
    }
  };

  float sums[64] = {};
  constexpr int kAhead = kStages - 1;
  const int steps = piece.segment < 0 ? 0 : ceil_div<int64_t>(inputs, kLine);
  const auto stage_of = [&](int step) { return stages + step % kStages * kStageBytes; };
  const auto fetch_step = [&](int step) {
    if (step < steps) fetch(stage_of(step), step * kLine);
    end_fetches();
  };
#pragma unroll 1
  for (int step = 0; step < kAhead; ++step) fetch_step(step);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    asm volatile("cp.async.wait_group %0; fence.proxy.async.shared::cta;" ::"n"(kAhead - 1)
                 : "memory");
    __syncthreads();
    const uint32_t left = stage_of(step) + threadIdx.x / kGroupThreads * kGroupRows * kLineBytes;
    const uint32_t right = stage_of(step) + kLeftBytes;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < kLine; k += 16)
      start_product<T>(sums, left + 2 * k, right + k * kLineBytes);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    fetch_step(step + kAhead);
    await_products(sums);
  }
  __syncthreads();
  store_sums<T>(p, piece, first, sums);
}

}  // namespace

void multiply_by_warpgroups(const SegmentMatmul& p, Stream stream) {
  const int64_t across = ceil_div(p.outputs, kGpuTile);
  launch(p.dtype == DType::f16 ? multiply_tile<Half> : multiply_tile<BFloat>,
         {times(p.runs.pieces(kGpuTile), across), kThreads, kStages * kStageBytes + kSwizzleBytes},
         stream, p, across);
}

}  // namespace fastops::segment_products
