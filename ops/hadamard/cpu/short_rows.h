// The strategy `CpuProduct::short_rows`: each row times the whole transform, as a dense matrix.
#pragma once

#include "core/cpu/simd.h"
#include "hadamard/base.h"
#include "hadamard/cpu/plan.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::hadamard::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

// As [input][output].
template <class A>
Base::Bytes pack_for_rows(const Factor& factor) {
  const int n = factor.order();
  Base::Bytes bytes(n * n * sizeof(A));
  for (int entry = 0; entry < n * n; ++entry) {
    const A sign = factor.is_minus(entry % n, entry / n) ? -1 : 1;
    std::memcpy(bytes.data() + entry * sizeof(A), &sign, sizeof(A));
  }
  return bytes;
}

template <class A>
struct ShortRows {
  const A* matrix;
  int n;
  A scale;

  void run(const A* from, A* to, int count) const {
    if (n < int{hn::MaxLanes(hn::ScalableTag<A>())}) {
      return run_with(hn::CappedTag<A, kShortestRow>(), from, to, count);
    }
    run_with(hn::ScalableTag<A>(), from, to, count);
  }

 private:
  static constexpr int kRows = 4, kAhead = 2048 / sizeof(A);

  template <class D>
  HWY_NOINLINE void run_with(D d, const A* from, A* to, int count) const {
    constexpr int kLanes = hn::MaxLanes(D());
    for (int at = 0; at < count; at += kRows * n) {
      // The arithmetic leaves too few loads in flight for the processor's own prefetching.
      for (int ahead = at + kAhead; ahead < at + kAhead + kRows * n; ahead += 64 / sizeof(A)) {
        __builtin_prefetch(from + ahead);
        __builtin_prefetch(to + ahead, 1);
      }
      int rows[kRows];  // the last one repeats, if need be
      FASTOPS_UNROLL
      for (int r = 0; r < kRows; ++r) rows[r] = min_of(at + r * n, count - n);
      for (int column = 0; column < n;) {
        const int left = ceil_div(n - column, kLanes);
        column += left == 1 || left == 2 || left == 4 ? multiply<2>(d, from, to, rows, column)
                                                      : multiply<3>(d, from, to, rows, column);
      }
    }
  }

  // Returns the columns done. A vector that would pass the end of the row ends there instead.
  template <int kVectors, class D>
  HWY_INLINE int multiply(D d, const A* from, A* to, const int (&rows)[kRows], int first) const {
    constexpr int kLanes = hn::MaxLanes(D());
    const auto column = [&](int j) { return min_of(first + j % kVectors * kLanes, n - kLanes); };
    hn::Vec<D> sums[kRows * kVectors];
    FASTOPS_UNROLL
    for (int j = 0; j < kRows * kVectors; ++j) sums[j] = hn::Zero(d);
    for (int64_t k = 0; k < n; ++k) {
      FASTOPS_UNROLL
      for (int j = 0; j < kRows * kVectors; ++j) {
        sums[j] = hn::MulAdd(hn::Set(d, (from + rows[j / kVectors])[k]),
                             hn::LoadU(d, matrix + column(j) + k * n), sums[j]);
      }
    }
    const auto factor = hn::Set(d, scale);
    FASTOPS_UNROLL
    for (int j = 0; j < kRows * kVectors; ++j) {
      hn::StoreU(sums[j] * factor, d, to + rows[j / kVectors] + column(j));
    }
    return kVectors * kLanes;
  }
};

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
