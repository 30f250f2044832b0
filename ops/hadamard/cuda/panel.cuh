// The work of a team of warps on one panel; see panels.cu.
//
// In an m16n8k16 product D += A B, PTX gives lane 4 * major + minor these entries:
//
//   A[major + 8 * (r % 2)][2 * minor + 8 * (r / 2) + half]    in register r of 4: F
//   B[2 * minor + 8 * r + half][major]                        in register r of 2: X
//   D[major + 8 * (r / 2)][2 * minor + r % 2]                 in register r of 4
#pragma once

#include "core/pack.h"
#include "hadamard/cuda/butterflies.cuh"
#include "hadamard/cuda/plan.h"

namespace fastops::hadamard {

struct PanelJob {
  Panels panels;
  Array x, y, signs_before, signs_after;
  const uint32_t* matrix;
  float scale;
  int64_t transforms;
  bool in_blocks;  // a row is several transforms
  int panels_per_block;
  Divisor<int> by_team;  // the threads that share a panel
  Divisor<int64_t> by_length;
};

#if __CUDA_ARCH__ >= 800
inline constexpr int kChunk = 8;  // 16 bytes of a panel
inline constexpr uint32_t kSignBits = 0x80008000;
template <class T>
inline constexpr uint32_t kOnes = std::is_same_v<T, Half> ? 0x3c003c00 : 0x3f803f80;

// One panel, as a thread of its team sees it.
template <class T, int kSpan>
class Panel {
 public:
  static constexpr int kChunks = kSpan / kChunk, kPitch = kChunks + Panels::kPadding / kChunk;
  using Sums = float[2][kSpan / 4];  // [row / 8][column / 8 * 2 + column % 2]

  __device__ explicit Panel(const PanelJob& job)
      : job_(job), column_bits_(kSpan == 128 ? Panels::kMostColumnBits : job.panels.column_bits) {
    const int panel = __shfl_sync(kAllLanes, job.by_team.quotient(threadIdx.x), 0);
    chunks_ = shared_memory<uint4>() + panel * (job.panels.shared_bytes() / sizeof(uint4));
    first_transform_ =
        (int64_t{blockIdx.x} * job.panels_per_block + panel) * (kSpan >> column_bits_);
  }

  // Through a shuffle, so that the compiler knows that a warp's lanes branch alike.
  __device__ int warp() const {
    return __shfl_sync(kAllLanes, job_.by_team.remainder(threadIdx.x) / kWarp, 0);
  }
  static __device__ int lane() { return threadIdx.x % kWarp; }

  // Copies the data as it is stored. False, in the whole block, unless every sign is ±1.
  __device__ __forceinline__ bool load_as_stored() const {
    const Column column = column_at(lane() % kChunks * kChunk);
    for_my_chunks(column, [&](uint4* chunk, int offset, bool exists) {
      const T* from = data_at(column) + offset;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address_of(chunk)),
                   "l"(from), "r"(exists ? 16 : 0));  // the rest is filled with zeros
    });
    asm volatile("cp.async.wait_all;" ::: "memory");
    if (!job_.signs_before) return __syncthreads(), true;

    const T* signs = signs_at(job_.signs_before, column);
    uint32_t other_bits = 0;
    for_my_chunks(column, [&](uint4* chunk, int offset, bool) {
      const auto factors = load_pack<4>(reinterpret_cast<const uint32_t*>(signs + offset));
      auto words = load_pack<4>(reinterpret_cast<uint32_t*>(chunk));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        words[i] ^= factors[i] & kSignBits;
        other_bits |= factors[i] ^ kOnes<T>;
      }
      *chunk = {words[0], words[1], words[2], words[3]};
    });
    return !__syncthreads_or(other_bits & ~kSignBits);
  }

  // Term t is byte t of a float32's 24 significant bits: what one mask keeps beyond the last.
  __device__ __forceinline__ void load_term(int term) const {
    const Column column = column_at(lane() % kChunks * kChunk);
    const uint32_t mask = ~0u << (16 - 8 * term), last_mask = term ? mask << 8 : 0;
    const auto load = [&](const T* signs, bool with_signs) {
      for_my_chunks(column, [&](uint4* chunk, int offset, bool exists) {
        auto values = load_widened<kChunk>(data_at(column) + offset);
        if (with_signs) multiply_by(signs + offset, values);
        const auto part = [&](int i) {
          const float all = __uint_as_float(__float_as_uint(values[i]) & mask);
          const float earlier = __uint_as_float(__float_as_uint(values[i]) & last_mask);
          // An infinity must not leave NaN.
          return __float_as_uint(exists && all != earlier ? all - earlier : 0);
        };
        const auto pair = [&](int i) { return __byte_perm(part(i), part(i + 1), 0x7632); };
        *chunk = {pair(0), pair(2), pair(4), pair(6)};
      });
    };
    __syncthreads();
    if (kIs16BitFloat<T> || job_.signs_before) {
      load(signs_at(job_.signs_before, column), true);
    } else {
      load(nullptr, false);
    }
    __syncthreads();
  }

  // Adds a slab of F times the panel, which holds elements of type Term.
  template <class Term>
  __device__ __forceinline__ void multiply(int slab, Sums& sums) const {
    const int steps = job_.panels.slabs;
    const uint32_t* words = job_.matrix + slab * ceil_div(steps, 4) * kWarp + lane();
    uint32_t from = address_of(chunks_ + lane() % 16 * kPitch + lane() / 16), signs = 0,
             next = *words;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, signs <<= 4, from += 16 * kPitch * sizeof(uint4)) {
      if (step % 4 == 0) {
        signs = next;
        if (step + 4 < steps) next = *(words += kWarp);
      }
      uint32_t a[4];
#pragma unroll
      for (int r = 0; r < 4; ++r) a[r] = (signs << r & kSignBits) | kOnes<Term>;
#pragma unroll
      for (int chunk = 0; chunk < kChunks; chunk += 2) {
        uint32_t b[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                     : "r"(from + chunk * 16));
        add_product<Term>(a, b, sums[0] + 2 * chunk, sums[1] + 2 * chunk);
        add_product<Term>(a, b + 2, sums[0] + 2 * chunk + 2, sums[1] + 2 * chunk + 2);
      }
    }
  }

  // Transforms the columns, and stores. Of a column's bits:
  //
  //             6 5        4 3        2 1        0
  //   before    register   register   lane       register
  //   after     register   lane       register   register
  __device__ __forceinline__ void finish(int slab, Sums& sums) const {
    const int major = lane() / 4, minor = lane() % 4;
    const float flips[] = {minor & 1 ? -1.0f : 1.0f, minor & 2 ? -1.0f : 1.0f};
    const float scales[] = {job_.scale, job_.scale * flips[0], job_.scale * flips[1],
                            job_.scale * flips[0] * flips[1]};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first_row = Panels::kSlabRows * slab + 8 * half, row = first_row + major;
      if (first_row >= job_.panels.rows) break;
      auto& held = sums[half];
      stages(held, kSpan == 128 ? 0b11001 : 1);
      if (kSpan == 64 && column_bits_ > 5) stages(held, 0b1000);
      trade<1, true>(held, flips[0]);
      column_bits_ > 4 ? trade<2, true>(held, flips[1]) : trade<2, false>(held, flips[1]);
#pragma unroll
      for (int g = 0; g < kSpan / 32; ++g) {
        const Column column = column_at(32 * g + kChunk * minor);
        if (!column.exists || row >= job_.panels.rows) continue;
        const int offset = row << column_bits_;
        Pack<float, kChunk> values;
#pragma unroll
        for (int i = 0; i < kChunk; ++i) values[i] = held[kChunk * g + i] * scales[i / 2];
        if (job_.signs_after) multiply_by(signs_at(job_.signs_after, column) + offset, values);
        store_pack(job_.y.as<T>() + column.start + offset, values);
      }
    }
  }

 private:
  struct Column {
    int64_t origin, start;  // in the tensor: of its transform, and of its own first row
    bool exists;
  };

  __device__ __forceinline__ Column column_at(int column) const {
    const int64_t transform = first_transform_ + (kSpan == 128 ? 0 : column >> column_bits_);
    const int64_t origin = transform * (job_.panels.rows << column_bits_);
    const int within = kSpan == 128 ? column : column & ((1 << column_bits_) - 1);
    return {origin, origin + within, transform < job_.transforms};
  }

  // Somewhere in the tensor, even for a column that does not exist.
  __device__ __forceinline__ const T* data_at(const Column& column) const {
    return job_.x.as<T>() + (column.exists ? column.start : 0);
  }

  __device__ __forceinline__ const T* signs_at(const Array& signs, const Column& column) const {
    const int64_t first = job_.in_blocks ? job_.by_length.remainder(column.origin) : 0;
    return signs.as<T>() + first + (column.start - column.origin);
  }

  // Calls `body(chunk, its distance from the column's start, whether the tensor has it)`. The
  // distance is 0 if not.
  template <class Body>
  __device__ __forceinline__ void for_my_chunks(const Column& column, Body body) const {
    const int rows = column.exists ? job_.panels.rows : 0;
#pragma unroll 1
    for (int slab = warp(); slab < job_.panels.slabs; slab += job_.by_team.value / kWarp) {
#pragma unroll
      for (int down = 0; down < Panels::kSlabRows; down += kWarp / kChunks) {
        const int row = Panels::kSlabRows * slab + lane() / kChunks + down;
        body(chunks_ + row * kPitch + lane() % kChunks, row < rows ? row << column_bits_ : 0,
             row < rows);
      }
    }
  }

  static __device__ __forceinline__ uint32_t address_of(const uint4* chunk) {
    return __cvta_generic_to_shared(chunk);
  }

  static __device__ __forceinline__ void multiply_by(const T* signs, Pack<float, kChunk>& values) {
    const auto factors = load_widened<kChunk>(signs);
#pragma unroll
    for (int i = 0; i < kChunk; ++i) values[i] *= factors[i];
  }

  template <class Term>
  static __device__ __forceinline__ void add_product(const uint32_t* a, const uint32_t* b,
                                                     float* upper, float* lower) {
#define FASTOPS_MMA(type)                                              \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type           \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"     \
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (std::is_same_v<Term, Half>) {
      FASTOPS_MMA("f16");
    } else {
      FASTOPS_MMA("bf16");
    }
#undef FASTOPS_MMA
  }

  // Register bit 2 * kLaneBit and that bit of the lane change places, and both are transformed,
  // or only the lane's. `flip` is -1 in the lanes that have the bit. Those keep a pair's difference
  // and send its sum, and the others the reverse, so one shuffle serves two elements. Their second
  // result comes out negated, which the final scale makes good.
  template <int kLaneBit, bool kBoth>
  static __device__ __forceinline__ void trade(float (&held)[kSpan / 4], float flip) {
    constexpr int kStep = 2 * kLaneBit;
#pragma unroll
    for (int r = 0; r < kSpan / 4; ++r) {
      if (r & kStep) continue;
      const float a = held[r], b = held[r + kStep];
      const float kept = kBoth ? fmaf(b, flip, a) : flip < 0 ? b : a;
      const float sent = kBoth ? fmaf(b, -flip, a) : flip < 0 ? a : b;
      const float received = __shfl_xor_sync(kAllLanes, sent, kLaneBit);
      held[r] = kept + received, held[r + kStep] = kept - received;
    }
  }

  const PanelJob& job_;
  const int column_bits_;
  uint4* chunks_;
  int64_t first_transform_;
};
#endif

}  // namespace fastops::hadamard
