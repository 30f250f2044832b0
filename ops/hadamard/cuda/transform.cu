// One block for each tile. A warp transforms 1024 consecutive positions in two rounds of five bits,
// with one exchange through shared memory between them. A second exchange, across the block, then
// brings either the bits above those or the base matrix's inputs into each thread.
//
// Which bits a pass transforms is a run-time mask, so one kernel serves every size up to its tile,
// with as many rows in a tile as fit.
#include <algorithm>
#include <bit>

#include "hadamard/base.h"
#include "hadamard/cuda/product.cuh"
#include "hadamard/ops.h"

namespace fastops::hadamard {
namespace {

// Transforms the bits of the register number that `mask` has.
template <class A>
__device__ __forceinline__ void stages(A (&held)[kHeld], int mask) {
#pragma unroll
  for (int step = 1; step < kHeld; step *= 2) {
    if (!(mask & step)) continue;
#pragma unroll
    for (int r = 0; r < kHeld; ++r) {
      if (r & step) continue;
      const A sum = held[r] + held[r + step];
      held[r + step] = held[r] - held[r + step];
      held[r] = sum;
    }
  }
}

// A stage that may be skipped costs half as much again in register moves. So the masks of
// contiguous rows, which are kMask less some of its top bits, get code of their own.
template <int kMask, class A>
__device__ __forceinline__ void butterflies(A (&held)[kHeld], int mask) {
  if (mask % kHeld == kMask) return stages(held, kMask);
  if constexpr (kMask == 0) {
    stages(held, mask);
  } else {
    butterflies<kMask - int(std::bit_floor<unsigned>(kMask))>(held, mask);
  }
}

__device__ __forceinline__ int bit_mask(const Pass& pass) {
  return ((1 << pass.bits) - 1) << pass.column_bits;
}

// Loads the tile, transforms bits 0 to 9, and leaves it in shared memory. Of a position's bits:
//
//                  9 8 7      6 5 4 3 2      1 0
//   first round    register   lane           register
//   second round   lane       register       lane
template <class A>
__device__ __forceinline__ void transform_in_warps(const Pass& pass, const Tile& tile, A* shared) {
  const int lane = threadIdx.x % kWarp, start = threadIdx.x / kWarp << kWarpTileBits;
  const int mask = bit_mask(pass);
  A held[kHeld];
  load_tile(pass, tile, start + 4 * lane, held);
  butterflies<kHeld - 1>(held, (mask & 3) | (mask >> 5 & 0x1c));
#pragma unroll
  for (int g = 0; g < kHeld / 4; ++g) {
    const Pack<A, 4> values{held[4 * g], held[4 * g + 1], held[4 * g + 2], held[4 * g + 3]};
    store_pack(shared + 128 * g + (swizzle(start + 4 * lane) ^ swizzle(128 * g) % 32), values);
  }
  if (mask & 0x7c) {
    __syncwarp();
    const int mine = swizzle(start + lane / 4 * 128 + lane % 4);
    const auto slot = [&](int r) -> A& {
      return shared[r / 8 * 32 + (mine ^ swizzle(4 * r) % 32)];
    };
#pragma unroll
    for (int r = 0; r < kHeld; ++r) held[r] = slot(r);
    butterflies<kHeld - 1>(held, mask >> 2);
#pragma unroll
    for (int r = 0; r < kHeld; ++r) slot(r) = held[r];
  }
  __syncthreads();
}

// A thread's last round has the tile's top bits, and as many of its lowest as there is room for.
template <class A, int kTileBits>
__global__ void __launch_bounds__(1 << (kTileBits - 5), (1 << (17 - kTileBits)) / sizeof(A))
    sylvester_kernel(const __grid_constant__ Pass pass) {
  constexpr int kVectorBits = min_of(kLargestTileBits - kTileBits, 2), kVector = 1 << kVectorBits;
  constexpr int kStrideBits = kTileBits - 5 + kVectorBits;
  const Tile tile(pass, blockIdx.x);
  A* shared = shared_memory<A>();
  transform_in_warps(pass, tile, shared);

  const int first = threadIdx.x * kVector;

  A held[kHeld];
#pragma unroll
  for (int g = 0; g < kHeld / kVector; ++g) {
    const auto values = load_pack<kVector>(shared + (swizzle(first) ^ swizzle(g << kStrideBits)));
#pragma unroll
    for (int i = 0; i < kVector; ++i) held[g * kVector + i] = values[i];
  }
  constexpr int kShift = kWarpTileBits - kStrideBits + kVectorBits;
  butterflies<kHeld - (1 << kShift)>(held, bit_mask(pass) >> kWarpTileBits << kShift);
  store_tile<kVector>(
      pass, tile, held, first, [](int g) { return g << kStrideBits; }, [](int) { return true; });
}

template <class A>
__global__ void __launch_bounds__(sizeof(A) == 4 ? 1024 : 256)
    base_kernel(const __grid_constant__ Pass pass, const __grid_constant__ Product<A> product) {
  const Tile tile(pass, blockIdx.x);
  A* shared = shared_memory<A>();
  transform_in_warps(pass, tile, shared);
  product.run(pass, tile, shared);
}

// The matrix travels as kernel arguments, since a copy from the host's heap would wait.
struct SignBits {
  static constexpr int kCount = 30 << 10;
  uint32_t words[kCount / 32];
};

template <class A>
__global__ void expand_signs(const __grid_constant__ SignBits minus, int count, A* matrix) {
  const int i = thread_index();
  if (i < count) matrix[i] = minus.words[i / 32] >> i % 32 & 1 ? -1 : 1;
}

template <class A>
void upload_matrix(const Transform& p, A* matrix, Stream stream) {
  const std::vector<uint32_t> minus = packed_minus_bits(p.order, p.given_base, p.transpose);
  for (int first = 0; first < packed_entries(p.order); first += SignBits::kCount) {
    const int count = min_of(packed_entries(p.order) - first, SignBits::kCount);
    SignBits bits{};
    std::copy_n(minus.begin() + first / 32, ceil_div(count, 32), bits.words);
    launch(expand_signs<A>, grid_for(count), stream, bits, count, matrix + first);
  }
}

template <class A, int kTileBits = sizeof(A) == 4 ? kLargestTileBits : kLargestDoubleTileBits>
auto sylvester_kernel_for(int tile_size) {
  if constexpr (kTileBits > kSmallestTileBits) {
    if (tile_size < 1 << kTileBits) return sylvester_kernel_for<A, kTileBits - 1>(tile_size);
  }
  return sylvester_kernel<A, kTileBits>;
}

// The GPU's own capability does not tell: it may run PTX that was compiled for an older one.
bool has_tf32_code() {
  cudaFuncAttributes kernel;
  check_cuda(cudaFuncGetAttributes(&kernel, base_kernel<float>));
  return kernel.ptxVersion >= 80;
}

template <class A>
void run_passes(const Transform& p, const Buffers& buffers, Stream stream) {
  A* matrix = reinterpret_cast<A*>(buffers.matrix);
  if (p.has_base) upload_matrix(p, matrix, stream);
  const CudaPlan plan =
      plan_on_gpu(p, buffers.between, gpu_limits(), p.has_base && has_tf32_code());
  for (const Pass& pass : plan.passes) {
    const int size = round_up(pass.tile_size(), 1 << kWarpTileBits);
    const Grid grid{pass.tiles(), size / kHeld, size * int{sizeof(A)}};
    if (pass.has_base) {
      launch(base_kernel<A>, grid, stream, pass, Product<A>(pass, matrix, plan.product));
    } else {
      launch(sylvester_kernel_for<A>(size), grid, stream, pass);
    }
  }
}

}  // namespace

void run_on_cuda(const Transform& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const Buffers buffers(arena, p, Device::cuda);
  visit_float(p.x.dtype, [&]<class T>(T) { run_passes<Computed<T>>(p, buffers, stream); });
}

}  // namespace fastops::hadamard
