// The arithmetic of one tile on the CPU.
#pragma once

#include "core/cpu/simd.h"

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
  static constexpr int kAhead = 2048 / sizeof(A), kLine = 64 / sizeof(A);

  // Transforms bits [low, high) of the position, and scales. `from` may be `to`.
  static void run(const A* from, A* to, int count, int low, int high, A scale) {
    constexpr int kFirstBits = kLaneBits + kRadixBits;
    const int chunk = 1 << lesser(greater(high, kFirstBits), kCacheBits);
    for (int at = 0; at < count; at += chunk) {
      const int size = lesser(chunk, count - at);
      first_sweep(from + at, to + at, size, (1 << high) - (1 << low), scale);
      sweeps(to + at, size, greater(low, kFirstBits), lesser(high, kCacheBits));
    }
    sweeps(to, count, greater(low, kCacheBits), high);
  }

  // to[i][c] = sum over k of H[i][k] * from[k][c], for `run` columns c.
  static void multiply(const A* matrix, int order, const A* from, A* to, int run) {
    if (run >= 2 * kLanes) return multiply_by<2>(D(), matrix, order, from, to, run);
    multiply_by<1>(hn::CappedTag<A, 4>(), matrix, order, from, to, run);
  }

 private:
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

  static HWY_INLINE void first_sweep(const A* from, A* to, int count, int mask, A scale) {
    const V factor = hn::Set(D(), scale);
    for (int at = 0; at < count; at += kBlock) {
      FASTOPS_UNROLL
      for (int line = 0; line < kBlock; line += kLine) {
        __builtin_prefetch(from + at + line + kAhead);
        __builtin_prefetch(to + at + line + kAhead);
      }
      V v[kRadix];
      FASTOPS_UNROLL
      for (int i = 0; i < kRadix; ++i) v[i] = hn::LoadU(D(), from + at + i * kLanes);
      within_vectors(v, mask);
      across_vectors(v, mask >> kLaneBits);
      FASTOPS_UNROLL
      for (int i = 0; i < kRadix; ++i) hn::StoreU(v[i] * factor, D(), to + at + i * kLanes);
    }
  }

  template <int kCount>
  static HWY_INLINE void sweep(A* data, int count, int stride) {
    for (A* group = data; group < data + count; group += kCount * stride) {
      for (A* at = group; at < group + stride; at += kLanes) {
        V v[kCount];
        FASTOPS_UNROLL
        for (int i = 0; i < kCount; ++i) v[i] = hn::LoadU(D(), at + i * stride);
        across_vectors(v, kCount - 1);
        FASTOPS_UNROLL
        for (int i = 0; i < kCount; ++i) hn::StoreU(v[i], D(), at + i * stride);
      }
    }
  }

  static HWY_INLINE void sweeps(A* data, int count, int low, int high) {
    for (; low + kRadixBits <= high; low += kRadixBits) sweep<kRadix>(data, count, 1 << low);
    if (high - low == 2) sweep<4>(data, count, 1 << low);
    if (high - low == 1) sweep<2>(data, count, 1 << low);
  }

  template <int kVectors, class Tag>
  static void multiply_by(Tag d, const A* matrix, int order, const A* from, A* to, int run) {
    constexpr int lanes = hn::MaxLanes(Tag());

    for (int column = 0; column < run; column += kVectors * lanes) {
      for (int first = 0; first < order; first += 4) {
        hn::Vec<Tag> sums[4 * kVectors];
        FASTOPS_UNROLL
        for (int j = 0; j < 4 * kVectors; ++j) sums[j] = hn::Zero(d);
        for (int k = 0; k < order; ++k) {
          FASTOPS_UNROLL
          for (int j = 0; j < 4 * kVectors; ++j) {
            const auto x = hn::LoadU(d, from + k * run + column + j % kVectors * lanes);
            sums[j] =
                hn::MulAdd(hn::Set(d, matrix[first * order + 4 * k + j / kVectors]), x, sums[j]);
          }
        }
        FASTOPS_UNROLL
        for (int j = 0; j < 4 * kVectors; ++j) {
          const int i = first + j / kVectors;
          if (i < order) hn::StoreU(sums[j], d, to + i * run + column + j % kVectors * lanes);
        }
      }
    }
  }
};

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
