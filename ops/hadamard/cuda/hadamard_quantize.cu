// Rotated quantisation with one block for each tile. The rotation takes three rounds, with an
// exchange through shared memory between each two: the bits above a warp's, bits 5 to 9, and bits 0
// to 4. That leaves a thread 32 neighbours, which have one scale and fill whole words of codes. The
// way back is the same in reverse.
#include "core/pack.h"
#include "hadamard/cuda/butterflies.cuh"
#include "hadamard/cuda/pairs.cuh"
#include "hadamard/cuda/quantize_in_steps.h"
#include "hadamard/hadamard_quantize.h"

namespace fastops::hadamard {
namespace {

struct Job {
  Quantization q;
  int tile, groups_per_tile;
  int mask;         // the bits of a position that the rotation transforms
  int group_lanes;  // a power of two: so many neighbouring lanes always share a group
  int sign_step;    // from one of a thread's vectors to the next, modulo the length
  Divisor<int> by_group_threads, by_length;
  Divisor<int64_t> by_long_length;
};

// Each 32 elements are padded to 36, so that lanes 32 apart read their fours from different banks.
__device__ __forceinline__ constexpr int padded(int position) {
  return position + position / kHeld * (kSharedPer32 - kHeld);
}

// As `magnitude_bits` of the largest.
__device__ __forceinline__ uint32_t largest_of(const float (&held)[kHeld]) {
  float largest = 0;
#pragma unroll
  for (int r = 0; r < kHeld; ++r) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(largest) : "f"(fabsf(held[r])));
#else
    largest = bits_as<float>(max(magnitude_bits(largest), magnitude_bits(held[r])));
#endif
  }
  return magnitude_bits(largest);
}

// Powers of two, such as ±1, multiply bfloat16 exactly: two at a time, and without widening.
template <class T, int kVector>
#if __CUDA_ARCH__ >= 800
constexpr bool kInPairs = std::is_same_v<T, BFloat> && kVector == 4;
#else
constexpr bool kInPairs = false;
#endif

// Of four bfloat16 each. The addend is -0.
[[maybe_unused]] __device__ __forceinline__ uint2 bfloat_products(uint2 a, uint2 b) {
  return {fma_pairs(a.x, b.x, 0x80008000), fma_pairs(a.y, b.y, 0x80008000)};
}

template <int kTileBits>
class FusedTile {
 public:
  __device__ explicit FusedTile(const Job& job)
      : job_(job),
        q_(job.q),
        origin_(int64_t{blockIdx.x} * job.tile),
        limit_(min_of(q_.elements - origin_, job.tile)) {}

  __device__ __forceinline__ void run() {
    if (q_.x) {
      maxima()[threadIdx.x] = 0;
      load_rows();
      Top::transform(held_, job_.mask);
      exchange<true, Top::kVector>(top_slot(), padded(Top::kStride));
      __syncthreads();
      middle_round();
      exchange<false, 4>(own_slot(), 4);
      butterflies<kHeld - 1>(held_, job_.mask);
    }
    visit_format(q_.format, [&]<class F>(F) { q_.x ? encode<F>() : load_codes<F>(); });
    if (!q_.y) return visit_format(q_.format, [&]<class F>(F) { store_codes<F>(); });
    visit_format(q_.format, [&]<class F>(F) { decode<F>(); });
    butterflies<kHeld - 1>(held_, job_.mask);
    exchange<true, 4>(own_slot(), 4);
    __syncwarp();
    middle_round();
    __syncthreads();
    exchange<false, Top::kVector>(top_slot(), padded(Top::kStride));
    Top::transform(held_, job_.mask);
    store_rows();
  }

 private:
  using Top = TopRound<kTileBits>;
  static constexpr int kVector = Top::kVector;

  static __device__ float* top_slot() {
    return shared_memory<float>() + padded(threadIdx.x * kVector);
  }
  static __device__ float* own_slot() {
    return shared_memory<float>() + threadIdx.x * kSharedPer32;
  }
  static __device__ uint32_t* maxima() {
    return shared_memory<uint32_t>() + padded(1 << kTileBits);
  }

  // Writes the thread's elements to shared memory, or reads them, in runs that are `stride` apart.
  template <bool kWrite, int kRun>
  __device__ __forceinline__ void exchange(float* slot, int stride) {
#pragma unroll
    for (int r = 0; r < kHeld; r += kRun, slot += stride) {
      Pack<float, kRun> run;
      if constexpr (!kWrite) run = load_pack<kRun>(slot);
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        (kWrite ? run[i] : held_[r + i]) = kWrite ? held_[r + i] : run[i];
      if constexpr (kWrite) store_pack(slot, run);
    }
  }

  __device__ __forceinline__ void middle_round() {
    if (job_.mask < kHeld) return;
    float* slot = own_slot() - threadIdx.x % kWarp * (kSharedPer32 - 1);
    exchange<false, 1>(slot, kSharedPer32);
    butterflies<kHeld - 1>(held_, job_.mask >> 5);
    exchange<true, 1>(slot, kSharedPer32);
    __syncwarp();
  }

  __device__ __forceinline__ bool has_vector(int g) const {
    return int(threadIdx.x * kVector) + g * Top::kStride < limit_;
  }

  template <class T>
  using Vectors = Raw<T, kVector>[Top::kVectors];

  template <class T>
  __device__ __forceinline__ void load_signs(Vectors<T>& signs) const {
    const unsigned length = job_.by_length.value;
    unsigned sign =
        job_.by_length.remainder(job_.by_long_length.remainder(origin_) + threadIdx.x * kVector);
#pragma unroll
    for (int g = 0; g < Top::kVectors; ++g) {
      signs[g] = load_raw<kVector>(q_.signs.as<T>() + sign);
      sign += job_.sign_step, sign = min(sign, sign - length);
    }
  }

  static __device__ __forceinline__ bool are_powers_of_two(const Vectors<BFloat>& signs) {
    uint32_t bits = 0;
#pragma unroll
    for (int g = 0; g < Top::kVectors; ++g) bits |= signs[g].words[0].x | signs[g].words[0].y;
    return (bits & 0x007f007f) == 0;
  }

  template <class T>
  __device__ __forceinline__ void multiply_by(const Vectors<T>& signs) {
#pragma unroll
    for (int r = 0; r < kHeld; ++r) held_[r] *= signs[r / kVector].widened()[r % kVector];
  }

  __device__ __forceinline__ void load_rows() {
    visit_stored<float>(q_.x.dtype, [&]<class T>(T) {
      const T* from = q_.x.as<T>() + origin_ + threadIdx.x * kVector;
      Vectors<T> raw = {}, signs;
#pragma unroll
      for (int g = 0; g < Top::kVectors; ++g) {
        if (has_vector(g)) raw[g] = load_raw<kVector>(from + g * Top::kStride);
      }
      if constexpr (kInPairs<T, kVector>) {
        if (q_.signs && (load_signs(signs), are_powers_of_two(signs))) {
          const uint32_t shrink = __byte_perm(__float_as_uint(q_.shrink), 0, 0x3232);
#pragma unroll
          for (int g = 0; g < Top::kVectors; ++g) {
            const uint2 factors = bfloat_products(signs[g].words[0], {shrink, shrink});
            const auto values =
                Raw<T, kVector>{bfloat_products(raw[g].words[0], factors)}.widened();
#pragma unroll
            for (int i = 0; i < kVector; ++i) held_[g * kVector + i] = values[i];
          }
          return;
        }
      }
#pragma unroll
      for (int r = 0; r < kHeld; ++r)
        held_[r] = raw[r / kVector].widened()[r % kVector] * q_.shrink;
      if (q_.signs) load_signs(signs), multiply_by(signs);
    });
  }

  __device__ __forceinline__ void store_rows() {
    visit_stored<float>(q_.y.dtype, [&]<class T>(T) {
      T* to = q_.y.as<T>() + origin_ + threadIdx.x * kVector;
      const auto vector = [&](int g) {
        Pack<float, kVector> values;
#pragma unroll
        for (int i = 0; i < kVector; ++i) {
          values[i] = held_[g * kVector + i] * q_.norm;
          if constexpr (std::is_same_v<T, Half>) values[i] = within_float16(values[i]);
        }
        return values;
      };
      if (Vectors<T> signs; q_.signs) {
        load_signs(signs);
        if constexpr (kInPairs<T, kVector>) {
          if (are_powers_of_two(signs)) {
#pragma unroll
            for (int g = 0; g < Top::kVectors; ++g) {
              const auto values = vector(g);
              const uint2 rounded{bits_as<uint32_t>(__floats2bfloat162_rn(values[0], values[1])),
                                  bits_as<uint32_t>(__floats2bfloat162_rn(values[2], values[3]))};
              auto* words = reinterpret_cast<uint2*>(to + g * Top::kStride);
              if (has_vector(g)) *words = bfloat_products(rounded, signs[g].words[0]);
            }
            return;
          }
        }
        multiply_by(signs);
      }
#pragma unroll
      for (int g = 0; g < Top::kVectors; ++g) {
        if (has_vector(g)) store_pack(to + g * Top::kStride, vector(g));
      }
    });
  }

  __device__ __forceinline__ int group() const {
    return job_.by_group_threads.quotient(threadIdx.x);
  }
  __device__ __forceinline__ bool has_codes() const { return int(threadIdx.x * kHeld) < limit_; }

  __device__ __forceinline__ uint32_t largest_in_group() const {
    uint32_t largest = largest_of(held_);
    for (int step = 1; step < job_.group_lanes; step *= 2) {
      largest = max(largest, __shfl_xor_sync(kAllLanes, largest, step));
    }
    if (job_.group_lanes == job_.by_group_threads.value) return largest;
    if ((threadIdx.x & (job_.group_lanes - 1)) == 0) atomicMax(maxima() + group(), largest);
    __syncthreads();
    return maxima()[group()];
  }

  template <class F>
  __device__ __forceinline__ void encode() {
#pragma unroll
    for (int r = 0; r < kHeld; ++r) held_[r] = fmaf(held_[r], q_.norm, q_.zero);
    const auto scale = F::scale_for(largest_in_group());
    scale_ = scale;
    const typename F::Encoder encode(scale);
    if (!encode.has_codes) return;
#pragma unroll
    for (int r = 0; r < kHeld; ++r) {
      uint32_t& word = words_[r * F::kBits / 32];
      word = __funnelshift_r(word, encode(held_[r]), F::kBits);
    }
  }

  template <class F>
  __device__ __forceinline__ void decode() {
    const float step = F::step(scale_) * q_.shrink;
#pragma unroll
    for (int r = 0; r < kHeld; ++r) {
      held_[r] = F::value(words_[r * F::kBits / 32] >> r * F::kBits % 32) * step;
    }
  }

  // 32 codes are as many words as one has bits.
  template <class F>
  __device__ __forceinline__ uint32_t* stored_words() const {
    return reinterpret_cast<uint32_t*>(q_.codes) + (origin_ / kHeld + threadIdx.x) * F::kBits;
  }
  template <class F>
  __device__ __forceinline__ auto& stored_scale() const {
    const int64_t first = int64_t{blockIdx.x} * job_.groups_per_tile;
    return static_cast<typename F::Scale*>(q_.scales)[first + group()];
  }

  template <class F>
  __device__ __forceinline__ void load_codes() {
    if (!has_codes()) return;
    const auto words = load_pack<F::kBits>(stored_words<F>());
    scale_ = stored_scale<F>();
#pragma unroll
    for (int i = 0; i < F::kBits; ++i) words_[i] = words[i];
  }

  template <class F>
  __device__ __forceinline__ void store_codes() const {
    if (!has_codes()) return;
    Pack<uint32_t, F::kBits> words;
#pragma unroll
    for (int i = 0; i < F::kBits; ++i) words[i] = words_[i];
    store_pack(stored_words<F>(), words);
    if (job_.by_group_threads.remainder(threadIdx.x) == 0) stored_scale<F>() = scale_;
  }

  const Job& job_;
  const Quantization& q_;
  const int64_t origin_;
  const int limit_;
  float held_[kHeld];
  uint32_t words_[8] = {};
  float scale_ = 0;  // holds any format's
};

template <int kTileBits>
__global__ void FASTOPS_LAUNCH_BOUNDS(1 << (kTileBits - 5), 1 << (kLargestTileBits - kTileBits))
    fused_kernel(const __grid_constant__ Job job) {
  FusedTile<kTileBits>(job).run();
}

template <int kTileBits = kSmallestTileBits>
void run_fused(const Quantization& q, const QuantizationPlan& plan, Stream stream) {
  if constexpr (kTileBits < kLargestTileBits) {
    if (plan.tile_bits > kTileBits) return run_fused<kTileBits + 1>(q, plan, stream);
  }
  const int group_threads = q.group / kHeld;
  const Job job{.q = q,
                .tile = plan.tile,
                .groups_per_tile = static_cast<int>(plan.tile / q.group),
                .mask = static_cast<int>(q.block - 1),
                .group_lanes = min_of(group_threads & -group_threads, kWarp),
                .sign_step = static_cast<int>(TopRound<kTileBits>::kStride % q.length),
                .by_group_threads = Divisor<int>(group_threads),
                .by_length = Divisor<int>(q.length),
                .by_long_length = Divisor<int64_t>(q.length)};
  const Grid grid{ceil_div(q.elements, plan.tile), (1 << kTileBits) / kHeld,
                  shared_bytes_of_tile(kTileBits)};
  launch(fused_kernel<kTileBits>, grid, stream, job);
}

}  // namespace

void run_on_cuda(const Quantization& q, void* scratch, Stream stream) {
  const QuantizationPlan plan(q, Device::cuda, scratch);
  if (plan.rotation == Rotation::fused) return run_fused(q, plan, stream);
  run_in_steps_on_cuda(q, plan, stream);
}

}  // namespace fastops::hadamard
