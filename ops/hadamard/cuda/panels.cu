// Transforms rows with a base matrix in one pass. As a matrix X of at most 128 columns, a row
// becomes F X H, where F is H_K with the Sylvester bits that the columns leave over. F goes first,
// on tensor cores: its entries are ±1, so its products with 16-bit data are exact. A warp computes
// one slab of a panel, and applies H to the float32 sums where they lie, in its registers.
//
// Float32 data, and data under signs other than ±1, goes through as a sum of bfloat16 terms.
#include "core/pack.h"
#include "hadamard/cuda/butterflies.cuh"
#include "hadamard/cuda/matrix.cuh"
#include "hadamard/cuda/panels.h"

namespace fastops::hadamard {
namespace {

constexpr int kChunk = 8;  // 16 bytes of a panel
constexpr int kMostWarps = 16, kLeastWarps = 4;
constexpr uint32_t kSignBits = 0x80008000;

struct Job {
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

// In an m16n8k16 product D += A B, PTX gives lane 4 * major + minor these entries:
//
//   A[major + 8 * (r % 2)][2 * minor + 8 * (r / 2) + half]    in register r of 4: F
//   B[2 * minor + 8 * r + half][major]                        in register r of 2: X
//   D[major + 8 * (r / 2)][2 * minor + r % 2]                 in register r of 4
//
// A word has a lane's signs of A for four steps along k, placed so that a shift by 4 * step + r
// brings them to the sign bits of both halves. Words go by [slab][step / 4][lane].
Base::Bytes pack_for_panels(const Factor& factor) {
  const int slabs = ceil_div(factor.order(), Panels::kSlabRows), fours = ceil_div(slabs, 4);
  Base::Bytes bytes(slabs * fours * kWarp * sizeof(uint32_t));
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    const int shift = 15 - bit % 16, half = bit / 16 % 2, lane = bit / 32 % kWarp;
    const int slab = bit / 1024 / fours, step = bit / 1024 % fours * 4 + shift / 4, r = shift % 4;
    const int i = 16 * slab + lane / 4 + r % 2 * 8, k = 16 * step + lane % 4 * 2 + r / 2 * 8 + half;
    bytes[bit / 8] |= factor.is_minus(i, k) << bit % 8;
  }
  return bytes;
}

__global__ void copy_words(const __grid_constant__ Parcel parcel, int count, uint32_t* to) {
  const int i = thread_index();
  if (i < count) to[i] = parcel.words[i];
}

#if __CUDA_ARCH__ >= 800
template <class T>
constexpr uint32_t kOnes = std::is_same_v<T, Half> ? 0x3c003c00 : 0x3f803f80;

// One panel, as a thread of its team sees it.
template <class T, int kSpan>
class Panel {
 public:
  static constexpr int kChunks = kSpan / kChunk, kPitch = kChunks + Panels::kPadding / kChunk;
  using Sums = float[2][kSpan / 4];  // [row / 8][column / 8 * 2 + column % 2]

  __device__ explicit Panel(const Job& job)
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
      const T* from = job_.x.as<T>() + (column.exists ? column.start : 0) + offset;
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

  // Each term is the top 16 bits of what the earlier ones left. Three hold all of a float32.
  __device__ __forceinline__ void load_term(int term) const {
    const Column column = column_at(lane() % kChunks * kChunk);
    const T* signs = job_.signs_before ? signs_at(job_.signs_before, column) : nullptr;
    __syncthreads();
    for_my_chunks(column, [&](uint4* chunk, int offset, bool exists) {
      Pack<float, kChunk> rest{};
      if (exists) rest = load_widened<kChunk>(job_.x.as<T>() + column.start + offset);
      if (exists && signs) multiply_by(signs + offset, rest);
      for (int earlier = 0; earlier < term; ++earlier) {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) {
          const float top = __uint_as_float(__float_as_uint(rest[i]) & 0xffff0000);
          rest[i] = rest[i] == top ? 0 : rest[i] - top;  // an infinity must not leave NaN
        }
      }
      const auto tops = [&](int i) {
        return __byte_perm(__float_as_uint(rest[i]), __float_as_uint(rest[i + 1]), 0x7632);
      };
      *chunk = {tops(0), tops(2), tops(4), tops(6)};
    });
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

  const Job& job_;
  const int column_bits_;
  uint4* chunks_;
  int64_t first_transform_;
};
#endif

// The bounds leave a thread 96 or 64 registers.
template <class T, int kSpan>
__global__ void __launch_bounds__(kSpan == 128 ? 640 : 1024)
    panel_kernel(const __grid_constant__ Job job) {
#if __CUDA_ARCH__ >= 800
  const Panel<T, kSpan> panel(job);
  const int warps = job.by_team.value / kWarp, slabs = job.panels.slabs;
  if constexpr (kIs16BitFloat<T>) {
    if (panel.load_as_stored()) {
      for (int slab = panel.warp(); slab < slabs; slab += warps) {
        float sums[2][kSpan / 4] = {};
        panel.template multiply<T>(slab, sums);
        panel.finish(slab, sums);
      }
      return;
    }
  }
  constexpr int kTerms = std::is_same_v<T, BFloat> ? 2 : 3;
  for (int first = 0; first < slabs; first += warps) {
    const int slab = first + panel.warp();
    float sums[2][kSpan / 4] = {};
#pragma unroll 1
    for (int term = 0; term < kTerms; ++term) {
      panel.load_term(term);
      if (slab < slabs) panel.template multiply<BFloat>(slab, sums);
    }
    panel.finish(slab, sums);
  }
#endif
}

}  // namespace

void run_in_panels(const Transform& p, void* matrix, Stream stream) {
  const Panels panels(p);
  const auto words = static_cast<uint32_t*>(matrix);
  const auto base = Base::of(p.order, p.given_base);
  for_parcels(base->packed(pack_for_panels, p.transpose, p.bits - panels.column_bits),
              [&](const Parcel& parcel, int first) {
                const int count = min_of(panels.matrix_bytes() / 4 - first, Parcel::kWords);
                launch(copy_words, grid_for(count), stream, parcel, count, words + first);
              });

  const int warps = ceil_div(panels.slabs, ceil_div(panels.slabs, kMostWarps));
  const Job job{.panels = panels,
                .x = p.x,
                .y = p.y,
                .signs_before = p.transpose ? Array() : p.signs,
                .signs_after = p.transpose ? p.signs : Array(),
                .matrix = words,
                .scale = static_cast<float>(p.scale),
                .transforms = p.elements / (p.order << p.bits),
                .in_blocks = p.length > p.order << p.bits,
                .panels_per_block = max_of(kLeastWarps / warps, 1),
                .by_team = Divisor<int>(warps * kWarp),
                .by_length = Divisor<int64_t>(p.length)};
  const int per_block = job.panels_per_block * panels.span >> panels.column_bits;
  const Grid grid{ceil_div(job.transforms, per_block), job.panels_per_block * warps * kWarp,
                  job.panels_per_block * panels.shared_bytes()};
  visit_among<Half, BFloat, float>(p.x.dtype, [&]<class T>(T) {
    launch(panels.span == 128 ? panel_kernel<T, 128> : panel_kernel<T, 64>, grid, stream, job);
  });
}

}  // namespace fastops::hadamard
