// The arithmetic of one tile on the CPU.
#pragma once

#include "core/cpu/simd.h"
#include "hadamard/cpu/plan.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::hadamard::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

template <class A>
struct Butterflies {
  using D = hn::ScalableTag<A>;
  using V = hn::Vec<D>;
  static constexpr int kLanes = hn::MaxLanes(D()), kLaneBits = ceil_log2(kLanes);
  static constexpr int kRadixBits = 3, kRadix = 1 << kRadixBits;
  // Tiles are padded to a multiple of this.
  static constexpr int kBlock = kRadix * kLanes;
  static constexpr int kCacheBits = sizeof(A) == 4 ? 12 : 11;  // half of a first-level cache
  static constexpr int kChunk = 1 << kCacheBits, kLine = 64 / sizeof(A);

  // Transforms bits [low, high) of the position, and scales. `from` may be `to`.
  static void run(const A* from, A* to, int count, int low, int high, A scale) {
    constexpr int kFirstBits = kLaneBits + kRadixBits;
    const int sweep_count =
        1 + ceil_div(max_of(min_of(high, kCacheBits) - max_of(low, kFirstBits), 0), kRadixBits);
    for (int at = 0; at < count; at += kChunk) {
      const int size = min_of(kChunk, count - at);
      Lookahead next{from + at + size, to + at + size, sweep_count};
      first_sweep(from + at, to + at, size, (1 << high) - (1 << low), scale, next);
      sweeps(to + at, size, max_of(low, kFirstBits), min_of(high, kCacheBits), next);
    }
    Idle idle;
    sweeps(to, count, max_of(low, kCacheBits), high, idle);
  }

 private:
  // Fetches the next chunk evenly over all sweeps of this one, so that memory never waits for them.
  struct Lookahead {
    const A *from, *to;
    int sweep_count, owed = 0;

    HWY_INLINE void after(int elements) {
      for (owed += elements; owed >= kLine * sweep_count; owed -= kLine * sweep_count) {
        __builtin_prefetch(from, 0, 2), __builtin_prefetch(to, 0, 2);
        from += kLine, to += kLine;
      }
    }
  };
  struct Idle {
    HWY_INLINE void after(int) {}
  };

  template <int kBit>
  static HWY_INLINE V partner(V v) {
    constexpr int kBytes = sizeof(A) << kBit;
    if constexpr (kBit == 0) {
      return hn::Reverse2(D(), v);
    } else if constexpr (kBytes == 8) {
      return hn::Shuffle1032(v);
    } else if constexpr (kBytes == 16) {
      return hn::SwapAdjacentBlocks(v);
    } else {
      return hn::ConcatLowerUpper(D(), v, v);
    }
  }

  template <int kBit = 0>
  static HWY_INLINE void within_vectors(V (&v)[kRadix], int mask) {
    if constexpr (kBit < kLaneBits) {
      if (mask >> kBit & 1) {
        const hn::RebindToSigned<D> di;
        const auto upper = hn::TestBit(hn::Iota(di, 0), hn::Set(di, 1 << kBit));
        const V sign =
            hn::IfThenElse(hn::RebindMask(D(), upper), hn::Set(D(), -1), hn::Set(D(), 1));
        FASTOPS_UNROLL
        for (int i = 0; i < kRadix; ++i) v[i] = hn::MulAdd(v[i], sign, partner<kBit>(v[i]));
      }
      within_vectors<kBit + 1>(v, mask);
    }
  }

  template <int kCount>
  static HWY_INLINE void across_vectors(V (&v)[kCount], int mask) {
    constexpr int kBits = ceil_log2(kCount);
    FASTOPS_UNROLL
    for (int bit = 0; bit < kBits; ++bit) {
      const int step = 1 << bit;
      if (!(mask & step)) continue;
      FASTOPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (i & step) continue;
        const V sum = v[i] + v[i + step];
        v[i + step] = v[i] - v[i + step];
        v[i] = sum;
      }
    }
  }

  static HWY_INLINE void first_sweep(const A* from, A* to, int count, int mask, A scale,
                                     Lookahead& next) {
    const V factor = hn::Set(D(), scale);
    for (int at = 0; at < count; at += kBlock) {
      next.after(kBlock);
      V v[kRadix];
      FASTOPS_UNROLL
      for (int i = 0; i < kRadix; ++i) v[i] = hn::LoadU(D(), from + at + i * kLanes);
      within_vectors(v, mask);
      across_vectors(v, mask >> kLaneBits);
      FASTOPS_UNROLL
      for (int i = 0; i < kRadix; ++i) hn::StoreU(v[i] * factor, D(), to + at + i * kLanes);
    }
  }

  template <int kCount, class Next>
  static HWY_INLINE void sweep(A* data, int count, int stride, Next& next) {
    for (A* group = data; group < data + count; group += kCount * stride) {
      for (A* at = group; at < group + stride; at += kLanes) {
        next.after(kCount * kLanes);
        V v[kCount];
        FASTOPS_UNROLL
        for (int i = 0; i < kCount; ++i) v[i] = hn::LoadU(D(), at + i * stride);
        across_vectors(v, kCount - 1);
        FASTOPS_UNROLL
        for (int i = 0; i < kCount; ++i) hn::StoreU(v[i], D(), at + i * stride);
      }
    }
  }

  template <class Next>
  static HWY_INLINE void sweeps(A* data, int count, int low, int high, Next& next) {
    for (; low + kRadixBits <= high; low += kRadixBits) sweep<kRadix>(data, count, 1 << low, next);
    if (high - low == 2) sweep<4>(data, count, 1 << low, next);
    if (high - low == 1) sweep<2>(data, count, 1 << low, next);
  }
};

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
