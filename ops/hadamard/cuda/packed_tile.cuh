// One block's share of a product with packed weights, on tensor cores; see `MatmulTiling`.
//
// Each warp streams its codes through registers, one step ahead, and reads the terms through the
// first-level cache. Asynchronous copies, terms in shared memory and prefetches were all slower.
// The weights are A of the
// m16n8k16 product (panel.cuh has its layout), and the terms are B. Codes become bfloat16 exactly,
// and a scale multiplies a float32 sum.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/divisor.h"
#include "core/pack.h"
#include "hadamard/cuda/pairs.cuh"
#include "hadamard/cuda/rotate_rows.cuh"

namespace fastops::hadamard {

struct PackedJob {
  QuantizedMatmul p;
  MatmulTiling t;
  const char* terms;
  float* partial_sums;
  uint32_t* arrivals;
  int steps, across_bits, along_bits;
  Divisor<int> by_group_chunks, by_unit_tiles;
  RowRotation rotation;  // if each block does it
};

#if __CUDA_ARCH__ >= 800
// A lane loads a whole chunk, but one product takes a word from each of four lanes. That suits
// `kWide` groups, in which those four chunks share a scale. Else the lanes first trade words.
template <class F, int kXTiles, bool kWide, bool kRotates>
class PackedTile {
 public:
  __device__ explicit PackedTile(const PackedJob& job)
      : job_(job),
        p_(job.p),
        t_(job.t),
        first_unit_(job.by_unit_tiles.remainder(blockIdx.x) * t_.units()),
        row_tile_(job.by_unit_tiles.quotient(blockIdx.x)),
        end_(min_of<int>((blockIdx.y + 1) * job.steps * t_.chunks(), p_.row_bytes / kChunkBytes)) {}

  __device__ __forceinline__ void run() {
    const int unit = first_unit_ + warp_unit() + lane() / 4, stride = t_.chunks();
    int chunk = blockIdx.y * job_.steps * stride + warp_along() * kParts * kChunks;
    Cursor at{.codes = p_.codes + int64_t{unit} * p_.row_bytes + (chunk + lane() % 4) * kChunkBytes,
              .scale = unsigned(unit) * p_.groups,
              .chunk = chunk + lane() % 4,
              .units = static_cast<int>(p_.units) - unit};
    // A warp waits for all its loads at once, so only one step's can be in flight.
    Loaded next[kParts] = {};
    load(at, next);
    if constexpr (kRotates) rotate();
    const char* terms = kRotates ? shared(t_.trade_bytes())
                                 : job_.terms + int64_t{row_tile_} * t_.x_rows * p_.length * 2;
#pragma unroll 1
    for (int step = 0; step < job_.steps; ++step, chunk += stride) {
      Loaded now[kParts];
#pragma unroll
      for (int part = 0; part < kParts; ++part) now[part] = next[part];
      at.codes += stride * kChunkBytes, at.chunk += stride;
      load(at, next);
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        // This branch also keeps the compiler from putting off the loads above.
        if (chunk + part * kChunks < end_) multiply(now[part], terms, chunk + part * kChunks);
      }
    }
    __syncthreads();
    share_sums();
    __syncthreads();
    finish();
  }

 private:
  using Scale = typename F::Scale;
  using Four = Pack<float, 4>;
  using Sums = float[kXTiles][4][2];  // [row / 8][unit / 8][row % 2]
  static constexpr int kChunkBytes = MatmulTiling::kChunkBytes, kChunks = MatmulTiling::kWarpChunks;
  static constexpr int kParts = MatmulTiling::parts(kXTiles);
  static constexpr int kProducts = 8 / F::kBits, kXBytes = 32 * kProducts;  // for each chunk

  // A lane's chunk of four rows, which are 8 apart.
  struct Loaded {
    Pack<uint32_t, 4> codes[4];
    Scale scales[kWide ? 1 : 4];  // of wide groups, each of the four lanes loads one
  };

  using Decoded = uint32_t[4][2 * kProducts];  // [unit / 8]: pairs of bfloat16
  // The first of those rows.
  struct Cursor {
    const uint8_t* codes;
    unsigned scale;
    int chunk, units;
  };

  static __device__ int lane() { return threadIdx.x % kWarp; }
  __device__ int warp_along() const { return threadIdx.x / kWarp & (t_.warps_along - 1); }
  __device__ int warp_unit() const {
    return (threadIdx.x / kWarp >> job_.along_bits) * MatmulTiling::kWarpUnits;
  }
  __device__ int x_pitch() const { return (kXTiles == 1 ? t_.x_rows : 8 * kXTiles) * kXBytes; }
  static __device__ char* shared(int offset) { return shared_memory<char>() + offset; }
  static __device__ uint32_t address(const void* in_shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(in_shared));
  }

  // What lies past the end keeps its old value.
  __device__ __forceinline__ void load(const Cursor& at, Loaded (&loaded)[kParts]) const {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int chunk = at.chunk + part * kChunks, units = chunk < end_ ? at.units : 0;
      const unsigned scale = at.scale + job_.by_group_chunks.quotient(chunk);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        auto& words = loaded[part].codes[i];
        asm volatile(
            "{.reg .pred p; setp.gt.s32 p, %5, %6;"
            "@p ld.global.nc.L1::no_allocate.L2::128B.v4.b32 {%0,%1,%2,%3}, [%4];}"
            : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
            : "l"(at.codes + 8u * i * p_.row_bytes + part * kChunks * kChunkBytes), "r"(units),
              "r"(8 * i));
        const int row = 8 * (kWide ? lane() % 4 : i);
        if ((kWide && i > 0) || row >= units) continue;
        loaded[part].scales[i] =
            __ldg(static_cast<const Scale*>(p_.scales) + (scale + row * p_.groups));
      }
    }
  }

  __device__ __forceinline__ void rotate() const {
    char* terms = shared(t_.trade_bytes());
    auto* room = reinterpret_cast<float*>(terms + t_.x_rows * p_.length * 2);
    for (int tile = 0; tile * RowRotation::kTile < job_.rotation.elements; ++tile) {
      rotate_tile(job_.rotation, tile, room, terms);
      __syncthreads();
    }
  }

  // Where the warp trades this chunk of this row, in an order that avoids bank conflicts.
  static __device__ uint32_t* traded(int row, int chunk) {
    const int slot = (threadIdx.x / kWarp * kWarp + row) * kChunks + (chunk ^ row / 2 % 4);
    return reinterpret_cast<uint32_t*>(shared(slot * kChunkBytes));
  }

  __device__ __forceinline__ void multiply(const Loaded& loaded, const char* x, int chunk) {
    const int major = lane() / 4, minor = lane() % 4;
    x += (kXTiles == 1 ? min(major, t_.x_rows - 1) : major) * kXBytes + minor * kXBytes / 4;
    float steps[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      steps[i] = kWide || chunk + minor < end_ ? F::step(loaded.scales[kWide ? 0 : i]) : 0;
    }
    if constexpr (!kWide) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) store_pack(traded(major + 8 * i, minor), loaded.codes[i]);
      __syncwarp();
    }
    Sums unscaled = {};
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
      // Always true. Without a branch, the compiler loads all terms at once, and spills registers.
      if (kXTiles < 8 || chunk + c / 2 < end_) {
        Decoded a;
        decode(loaded, c, a);
        const char* terms = x + (kWide ? chunk + c : min(chunk + c, end_ - 1)) * x_pitch();
#pragma unroll
        for (int tile = 0; tile < kXTiles; ++tile)
          add_products(a, terms + 8 * tile * kXBytes, unscaled[tile]);
      }
      if (kWide && c + 1 < kChunks) continue;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float step = __shfl_sync(kAllLanes, steps[i], kWide ? i : c, 4);
#pragma unroll
        for (int r = 0; r < 2 * kXTiles; ++r) {
          sums_[r / 2][i][r % 2] += unscaled[r / 2][i][r % 2] * step;
          unscaled[r / 2][i][r % 2] = 0;
        }
      }
    }
  }

  static __device__ __forceinline__ void decode(const Loaded& loaded, int c, Decoded& a) {
    uint32_t words[4] = {loaded.codes[0][c], loaded.codes[1][c], loaded.codes[2][c],
                         loaded.codes[3][c]};
    if constexpr (!kWide) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                   : "r"(address(traded(lane(), c)))
                   : "memory");
    }
#pragma unroll
    for (int i = 0; i < 8 * kProducts; ++i) a[i % 4][i / 4] = decode_pair<F>(words[i % 4], i / 4);
  }

  static __device__ __forceinline__ void add_products(const Decoded& a, const char* x,
                                                      float (&d)[4][2]) {
    const auto* from = reinterpret_cast<const Word<kXBytes / 4>*>(x);
    const auto b = Raw<uint32_t, 2 * kProducts>{{kRotates ? *from : __ldg(from)}}.stored();
#pragma unroll
    for (int n = 0; n < 2 * kProducts; ++n) {
      const int k = n / 2 * 2, i = n % 2 * 2;
      asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
          "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i + 1][0]), "+f"(d[i + 1][1])
          : "r"(a[i][k]), "r"(a[i + 1][k]), "r"(a[i][k + 1]), "r"(a[i + 1][k + 1]), "r"(b[k]),
            "r"(b[k + 1]));
    }
  }

  // In shared memory, the sums are [warp along][row of terms][unit].
  __device__ float* shared_sums(int along, int row) const {
    return reinterpret_cast<float*>(shared((along * 8 * kXTiles + row) * t_.sum_pitch()));
  }

  __device__ __forceinline__ void share_sums() const {
#pragma unroll
    for (int r = 0; r < 2 * kXTiles; ++r) {
      float* to = shared_sums(warp_along(), r / 2 * 8 + lane() % 4 * 2 + r % 2);
#pragma unroll
      for (int i = 0; i < 4; ++i) to[warp_unit() + 8 * i + lane() / 4] = sums_[r / 2][i][r % 2];
    }
  }

  static __device__ void add(Four& total, const Four& more) {
#pragma unroll
    for (int i = 0; i < 4; ++i) total[i] += more[i];
  }

  // Outputs go in fours, by rows.
  __device__ int row_of(int four) const { return four / 8 >> job_.across_bits; }
  __device__ int unit_of(int four) const { return 4 * four & (t_.units() - 1); }

  __device__ __forceinline__ void store(int four, const Four& total) const {
    const int64_t unit = first_unit_ + unit_of(four);
    visit_stored<float>(p_.y.dtype, [&]<class T>(T) {
      T* to = p_.y.as<T>() + (row_tile_ * t_.rows + row_of(four)) * p_.units + unit;
      if (p_.units % 4 == 0 && unit < p_.units) return store_pack(to, total);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (unit + i < p_.units) to[i] = convert<T>(total[i]);
      }
    });
  }

  // Of the blocks that share a tile, the last to finish adds up all their sums, always in one
  // order.
  __device__ __forceinline__ void finish() const {
    const int rows = min_of<int>(p_.rows - row_tile_ * t_.rows, t_.rows);
    const int fours = rows * t_.units() / 4, split_fours = t_.rows * t_.units() / 4;
    auto* partial = reinterpret_cast<float4*>(job_.partial_sums) +
                    int64_t{blockIdx.x} * t_.splits * split_fours;
    for (int four = threadIdx.x; four < fours; four += blockDim.x) {
      Four total{};
      for (int row = row_of(four) * t_.terms, end = row + t_.terms; row < end; ++row) {
#pragma unroll 4
        for (int along = 0; along < t_.warps_along; ++along) {
          add(total, load_pack<4>(shared_sums(along, row) + unit_of(four)));
        }
      }
      if (t_.splits == 1) {
        store(four, total);
      } else {
        partial[blockIdx.y * split_fours + four] = {total[0], total[1], total[2], total[3]};
      }
    }
    if (t_.splits == 1) return;

    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
      __threadfence();
      last = atomicInc(job_.arrivals + blockIdx.x, gridDim.y - 1) == gridDim.y - 1;
      __threadfence();
    }
    if (!__syncthreads_or(last)) return;
    constexpr int kBatch = kXTiles == 8 ? 4 : 1;  // so that many loads are in flight
    for (int first = threadIdx.x; first < fours; first += kBatch * blockDim.x) {
      Four totals[kBatch] = {};
#pragma unroll 4
      for (int split = 0; split < t_.splits; ++split) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const int four = min_of<int>(first + i * blockDim.x, fours - 1);
          const float4 more = __ldcg(partial + split * split_fours + four);
          add(totals[i], {more.x, more.y, more.z, more.w});
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (const int four = first + i * blockDim.x; four < fours) store(four, totals[i]);
      }
    }
  }

  const PackedJob& job_;
  const QuantizedMatmul& p_;
  const MatmulTiling& t_;
  const int first_unit_, row_tile_;
  const int end_;  // of the block's chunks
  Sums sums_ = {};
};
#endif

}  // namespace fastops::hadamard
