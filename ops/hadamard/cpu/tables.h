// The strategy `CpuProduct::tables`: the method of the Four Russians (Arlazarov et
// al., 1970). Its entries are ±1, so four inputs have only 16 signed sums. With those in a table,
// an output takes K / 4 additions, where a dense product takes K.
#pragma once

#include "core/cpu/simd.h"
#include "hadamard/base.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::hadamard::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

// A *quad* is four inputs. The tables of this many fill half of a first-level cache.
inline constexpr int kQuadsAtOnce = 16;
// An entry of a table is one cache line of columns. x86 scales an index by at most 8.
inline constexpr int kEntryBytes = 64, kIndexScale = 8;

// Which entry each output takes from each quad's table, in the order in which `Tables` asks.
inline Base::Bytes pack_for_tables(const Factor& factor) {
  const int quads = ceil_div(factor.order(), 4);
  Base::Bytes picks;
  for (int first = 0; first < quads; first += kQuadsAtOnce) {
    for (int row = 0; row < 4 * quads; row += 4) {
      for (int quad = first; quad < min_of(first + kQuadsAtOnce, quads); ++quad) {
        for (int i = row; i < row + 4; ++i) {
          int entry = 0;
          for (int k = 0; k < 4; ++k) entry |= factor.is_minus(i, 4 * quad + k) << k;
          picks.push_back(entry * kEntryBytes / kIndexScale);
        }
      }
    }
  }
  return picks;
}

// A tile is a matrix of `order` rows, each 2^run_bits long, for each transform in it. The product
// takes kColumns columns at a time: of one transform, or of several side by side in a *panel*.
template <class A>
class Tables {
 public:
  Tables(const uint8_t* picks, int order, int run_bits)
      : picks_(picks), order_(order), run_(1 << run_bits) {}

  // `from` has `count` elements.
  void run(A* from, A* to, int count) const {
    const int size = order_ * run_;
    if (run_ >= kColumns && order_ % 4 == 0) {
      for (int at = 0; at < count; at += size) {
        for (int c = at; c < at + run_; c += kColumns) multiply(from + c, to + c, run_);
      }
      return;
    }
    HWY_ALIGN A in[kLargestOrder * kColumns], out[kLargestOrder * kColumns];
    const int width = min_of(run_, kColumns), side_by_side = kColumns / width;
    for (int at = 0; at < count; at += side_by_side * size) {
      const int transforms = min_of(side_by_side, (count - at) / size);
      if (transforms < side_by_side || order_ % 4) {
        std::fill_n(in, round_up(order_, 4) * kColumns, A(0));
      }
      for (int c = at; c < at + run_; c += width) {
        move<true>(from + c, in, width, transforms);
        multiply(in, out, kColumns);
        move<false>(to + c, out, width, transforms);
      }
    }
  }

 private:
  using D = hn::ScalableTag<A>;
  using V = hn::Vec<D>;
  static constexpr int kLanes = hn::MaxLanes(D());
  static constexpr int kColumns = kEntryBytes / sizeof(A), kVectors = kColumns / kLanes;
  static constexpr int kTable = 16 * kColumns;

  // Bit k of an entry's number is set if input k is subtracted.
  static HWY_INLINE void tabulate(const A* from, int stride, A* table) {
    FASTOPS_UNROLL
    for (int c = 0; c < kColumns; c += kLanes) {
      V x[4];
      FASTOPS_UNROLL
      for (int k = 0; k < 4; ++k) x[k] = hn::LoadU(D(), from + k * stride + c);
      const V low[] = {x[0] + x[1], x[1] - x[0], x[0] - x[1], hn::Neg(x[0]) - x[1]};
      const V sum = x[2] + x[3], difference = x[2] - x[3];
      FASTOPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        hn::Store(low[i] + sum, D(), table + i * kColumns + c);
        hn::Store(low[i] - difference, D(), table + (4 + i) * kColumns + c);
        hn::Store(low[i] + difference, D(), table + (8 + i) * kColumns + c);
        hn::Store(low[i] - sum, D(), table + (12 + i) * kColumns + c);
      }
    }
  }

  // Adds an entry of each table to four rows, which start at 0 if they are `fresh`.
  static HWY_INLINE void look_up(const A* tables, int quads, const uint8_t* picks, bool fresh,
                                 A* to, int stride) {
    V sums[4 * kVectors];
    const auto place = [&](int j) { return to + j / kVectors * stride + j % kVectors * kLanes; };
    FASTOPS_UNROLL
    for (int j = 0; j < 4 * kVectors; ++j) {
      sums[j] = fresh ? hn::Zero(D()) : hn::LoadU(D(), place(j));
    }
    for (int quad = 0; quad < quads; ++quad, tables += kTable, picks += 4) {
      FASTOPS_UNROLL
      for (int j = 0; j < 4 * kVectors; ++j) {
        const A* entry = tables + picks[j / kVectors] * (kIndexScale / sizeof(A));
        sums[j] += hn::Load(D(), entry + j % kVectors * kLanes);
      }
    }
    FASTOPS_UNROLL
    for (int j = 0; j < 4 * kVectors; ++j) hn::StoreU(sums[j], D(), place(j));
  }

  HWY_NOINLINE void multiply(const A* from, A* to, int stride) const {
    alignas(kEntryBytes) A tables[kQuadsAtOnce * kTable];
    const int all_quads = ceil_div(order_, 4);
    const uint8_t* picks = picks_;
    for (int first = 0; first < all_quads; first += kQuadsAtOnce) {
      const int quads = min_of(kQuadsAtOnce, all_quads - first);
      for (int quad = 0; quad < quads; ++quad) {
        tabulate(from + 4 * (first + quad) * stride, stride, tables + quad * kTable);
      }
      for (int row = 0; row < 4 * all_quads; row += 4, picks += 4 * quads) {
        look_up(tables, quads, picks, first == 0, to + row * stride, stride);
      }
    }
  }

  static HWY_INLINE void transpose_4x4(const A* from, int from_stride, A* to, int to_stride) {
    const hn::Full128<A> d;
    hn::Vec<decltype(d)> v[4];
    FASTOPS_UNROLL
    for (int i = 0; i < 4; ++i) v[i] = hn::LoadU(d, from + i * from_stride);
    FASTOPS_UNROLL
    for (int round = 0; round < 2; ++round) {
      const auto a = v[0], b = v[1], c = v[2], e = v[3];
      v[0] = hn::InterleaveLower(d, a, c), v[1] = hn::InterleaveUpper(d, a, c);
      v[2] = hn::InterleaveLower(d, b, e), v[3] = hn::InterleaveUpper(d, b, e);
    }
    FASTOPS_UNROLL
    for (int i = 0; i < 4; ++i) hn::StoreU(v[i], d, to + i * to_stride);
  }

  // Copies `width` columns of each transform into a panel, or out of it.
  template <bool kInward, int kWidth = 1>
  HWY_INLINE void move(A* tile, A* panel, int width, int transforms) const {
    if constexpr (kWidth < kColumns) {
      if (width > kWidth) return move<kInward, 2 * kWidth>(tile, panel, width, transforms);
    }
    const int order = order_, run = run_;
    int t = 0;
    if constexpr (kWidth == 1 && sizeof(A) == 4) {
      for (; t + 4 <= transforms && order % 4 == 0; t += 4) {
        for (int k = 0; k < order; k += 4) {
          A *outside = tile + t * order + k, *inside = panel + k * kColumns + t;
          kInward ? transpose_4x4(outside, order, inside, kColumns)
                  : transpose_4x4(inside, kColumns, outside, order);
        }
      }
    }
    for (; t < transforms; ++t) {
#pragma GCC unroll 4
      for (int k = 0; k < order; ++k) {
        A *outside = tile + (t * order + k) * run, *inside = panel + k * kColumns + t * kWidth;
        std::memcpy(kInward ? inside : outside, kInward ? outside : inside, kWidth * sizeof(A));
      }
    }
  }

  const uint8_t* picks_;
  int order_, run_;
};

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
