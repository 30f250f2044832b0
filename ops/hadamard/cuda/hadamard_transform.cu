// One block for each tile. A warp transforms 1024 consecutive positions in two rounds of five bits,
// with one exchange through shared memory between them. A second exchange, across the block, then
// brings either the bits above those or the base matrix's inputs into each thread.
//
// Which bits a pass transforms is a run-time mask, so one kernel serves every size up to its tile,
// with as many rows in a tile as fit.
#include "core/strategy.h"
#include "hadamard/cuda/matrix.cuh"
#include "hadamard/cuda/panels.h"
#include "hadamard/cuda/product.cuh"

namespace fastops::hadamard {
namespace {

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

template <class A, int kTileBits>
__global__ void FASTOPS_LAUNCH_BOUNDS(1 << (kTileBits - 5), (1 << (17 - kTileBits)) / sizeof(A))
    sylvester_kernel(const __grid_constant__ Pass pass) {
  using Top = TopRound<kTileBits>;
  constexpr int kVector = Top::kVector;
  const Tile tile(pass, blockIdx.x);
  A* shared = shared_memory<A>();
  transform_in_warps(pass, tile, shared);

  const int first = threadIdx.x * kVector;

  A held[kHeld];
#pragma unroll
  for (int g = 0; g < kHeld / kVector; ++g) {
    const auto values = load_pack<kVector>(shared + (swizzle(first) ^ swizzle(g * Top::kStride)));
#pragma unroll
    for (int i = 0; i < kVector; ++i) held[g * kVector + i] = values[i];
  }
  Top::transform(held, bit_mask(pass));
  store_tile<kVector>(
      pass, tile, held, first, [](int g) { return g * Top::kStride; }, [](int) { return true; });
}

template <class A>
__global__ void __launch_bounds__(sizeof(A) == 4 ? 1024 : 256)
    base_kernel(const __grid_constant__ Pass pass, const __grid_constant__ Product<A> product) {
  const Tile tile(pass, blockIdx.x);
  A* shared = shared_memory<A>();
  transform_in_warps(pass, tile, shared);
  product.run(pass, tile, shared);
}

// A bit for each of `packed_entries`, set if it is -1.
Base::Bytes pack_for_tiles(const Factor& factor) {
  const int order = factor.order();
  Base::Bytes bits(ceil_div(packed_entries(order), 8));
  for (int entry = 0; entry < packed_entries(order); ++entry) {
    const int i = entry / 4 / order * 4 + entry % 4, k = entry / 4 % order;
    bits[entry / 8] |= factor.is_minus(i, k) << entry % 8;
  }
  return bits;
}

template <class A>
__global__ void expand_signs(const __grid_constant__ Parcel minus, int count, A* matrix) {
  const int i = thread_index();
  if (i < count) matrix[i] = minus.words[i / 32] >> i % 32 & 1 ? -1 : 1;
}

template <class A>
void upload_matrix(const Transform& p, A* matrix, Stream stream) {
  const auto base = Base::of(p.order, p.given_base);
  for_parcels(base->packed(pack_for_tiles, p.transpose), [&](const Parcel& minus, int word) {
    const int count = min_of(packed_entries(p.order) - 32 * word, 32 * Parcel::kWords);
    launch(expand_signs<A>, grid_for(count), stream, minus, count, matrix + 32 * word);
  });
}

template <class A, int kTileBits = sizeof(A) == 4 ? kLargestTileBits : kLargestDoubleTileBits>
auto sylvester_kernel_for(int tile_size) {
  if constexpr (kTileBits > kSmallestTileBits) {
    if (tile_size < 1 << kTileBits) return sylvester_kernel_for<A, kTileBits - 1>(tile_size);
  }
  return sylvester_kernel<A, kTileBits>;
}

template <class A>
void run_passes(const Transform& p, const CudaBuffers& buffers, Stream stream) {
  A* matrix = reinterpret_cast<A*>(buffers.matrix);
  const CudaPlan plan = plan_on_gpu(p, buffers, gpu_limits(), p.has_base && has_tensor_code());
  if (plan.product == CudaProduct::panels) return run_in_panels(p, buffers.matrix, stream);
  if (p.has_base) upload_matrix(p, matrix, stream);
  for (const Pass& pass : plan.passes) {
    const int size = round_up(pass.tile_size(), 1 << kWarpTileBits);
    const auto grid_of = [&](int held) {
      return Grid{pass.tiles(), held / kHeld, held * int{sizeof(A)}};
    };
    if (pass.has_base) {
      const Product<A> product(pass, matrix, plan.product);
      const int least = product.is_bound_by_matrix() ? 1 << kLargestDoubleTileBits : 0;
      launch(base_kernel<A>, grid_of(max_of(size, least)), stream, pass, product);
    } else {
      launch(sylvester_kernel_for<A>(size), grid_of(size), stream, pass);
    }
  }
}

int ask_least_shared_bytes() {
  int count = 0, least = INT32_MAX;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return cudaGetLastError(), kSharedBytesOfT4;
  for (int device = 0, bytes; device < count; ++device) {
    check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    least = min_of(least, bytes);
  }
  return least;
}

}  // namespace

// The GPU's own capability does not tell: it may run PTX that was compiled for an older one.
bool has_tensor_code() {
  cudaFuncAttributes kernel;
  check_cuda(cudaFuncGetAttributes(&kernel, base_kernel<float>));
  return kernel.ptxVersion >= 80;
}

int least_shared_bytes() {
  static const int least = ask_least_shared_bytes();
  const Steering* test = steering();
  return test && test->shared_bytes ? min_of(least, test->shared_bytes) : least;
}

void run_on_cuda(const Transform& p, void* scratch, Stream stream) {
  const CudaBuffers buffers(p, scratch);
  visit_float(p.x.dtype, [&]<class T>(T) { run_passes<Computed<T>>(p, buffers, stream); });
}

}  // namespace fastops::hadamard
