// The filter's taps, with a vector of neighbouring pixels for each.
#pragma once

#include <utility>
#include "bilateral/cpu/filter_plan.h"

#include "bilateral/cpu/images.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {

// 2^x within 4e-6, for x below 100, and 0 where that would be denormal. The polynomial is Taylor's,
// with the next two terms folded in by Chebyshev's polynomials.
template <class D>
HWY_INLINE hn::Vec<D> power_of_two(D d, hn::Vec<D> x) {
  if constexpr (std::is_same_v<hn::TFromD<D>, double>) {
    HWY_ALIGN double lanes[hn::MaxLanes(d)];
    hn::Store(x, d, lanes);
    for (double& lane : lanes) lane = exponential(lane * M_LN2);
    return hn::Load(d, lanes);
  } else {
#if HWY_TARGET == HWY_AVX3
    const hn::Vec<D> rest{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
#else
    const auto rounder = hn::Set(d, 0x1.8p23f + 127);  // leaves the biased exponent in the low bits
    x = hn::Max(x, hn::Set(d, -127));
    const auto shifted = x + rounder, rest = x - (shifted - rounder);
#endif
    auto series = hn::Set(d, 0.009676f);
    for (float term : {0.055921f, 0.240221f, 0.693121f, 1.0f}) {
      series = hn::MulAdd(series, rest, hn::Set(d, term));
    }
#if HWY_TARGET == HWY_AVX3
    return {_mm512_scalef_ps(series.raw, (x - rest).raw)};
#else
    return series *
           hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), shifted)));
#endif
  }
}

// The planes are the values and then the guide. Up to four, they are an image that is its own
// guide, and then its weight.
template <class A, int kPlanes, bool kSlopes = false>
class TapTile {
 public:
  TapTile(const BilateralFilter& p, const CpuTapPlan& plan, int64_t task, A* memory)
      : p_(p),
        plan_(plan),
        item_(task / plan.across / plan.down),
        top_(task / plan.across % plan.down * plan.rows),
        left_(task % plan.across * kColumns),
        rows_(min_of(p.height - top_, plan.rows)),
        columns_(min_of(p.width - left_, kColumns)),
        copy_(memory),
        own_(memory + plan.halo_y * row_stride() + plan.halo_x),
        sums_(memory + plan.worker_elements - 4 * plan.rows * kColumns) {}

  void filter(const Taps& taps, const Tap* spiral, const FilterGroup& group) {
    group_ = group;
    std::fill_n(sums_, kValues * rows_ * kColumns, A(0));
    copy(copy_, -plan_.halo_x, -plan_.halo_y);
    int count = 0;
    Shift shifts[256];
    taps.for_each<A>(spiral, [&](int dx, int dy, A log_weight) HWY_ATTR {
      const int64_t x = int64_t{left_} + dx, y = int64_t{top_} + dy;
      if (x >= p_.width || x + columns_ <= 0 || y >= p_.height || y + rows_ <= 0) return;
      if (!plan_.has_halo) copy(copy_ + plan_.copy_elements, dx, dy);
      shifts[count++] = {plan_.has_halo ? dy * row_stride() + dx : plan_.copy_elements, log_weight};
      if (!plan_.has_halo || count == std::ssize(shifts)) add(shifts, std::exchange(count, 0));
    });
    if (count) add(shifts, count);
    for (int row = 0; row < rows_; ++row) store(row);
  }

 private:
  using D = hn::ScalableTag<A>;
  using V = hn::Vec<D>;
  static constexpr bool kOwn = kPlanes <= 4;
  static constexpr int kValues = kOwn ? kPlanes : 4, kGuides = kOwn ? kPlanes - 1 : kPlanes - 4;
  static constexpr int kFirstGuide = kOwn ? 0 : 4, kColumns = CpuTapPlan::kColumns;
  static constexpr int kLanes = hn::MaxLanes(D()), kVectors = kOwn && kLanes == 16 ? 2 : 1;

  struct Shift {
    int64_t offset;
    A log_weight;
  };

  int64_t row_stride() const { return kPlanes * plan_.stride; }
  int64_t pixel_at(int64_t y, int64_t x) const { return (item_ * p_.height + y) * p_.width + x; }

  // The tile and its halo, from this far off the tile's corner.
  HWY_NOINLINE void copy(A* to, int64_t dx, int64_t dy) const {
    const int stride = plan_.stride;
    const int count = round_up(columns_, kVectors * kLanes) + 2 * plan_.halo_x;
    const int begin = clamp(-left_ - dx, 0, count), end = clamp(p_.width - left_ - dx, 0, count);
    for (int row = 0; row < rows_ + 2 * plan_.halo_y; ++row, to += row_stride()) {
      const int64_t y = top_ + dy + row;
      const int last = in_range(y, p_.height) ? end : begin;
      if (last > begin) read(pixel_at(y, left_ + dx + begin), last - begin, to + begin);
      for (int plane = 0; plane < kPlanes && last - begin < count; ++plane) {
        std::fill_n(to + plane * stride, begin, A(0));
        std::fill_n(to + plane * stride + last, count - last, A(0));
      }
    }
  }

  HWY_INLINE void read(int64_t pixel, int count, A* to) const {
    const int stride = plan_.stride;
    if constexpr (kOwn) {
      const D d;
      constexpr int kRun = 256;
      A buffer[kGuides * kRun];
      for (; count > 0; count -= kRun, pixel += kRun, to += kRun) {
        const int run = min_of(count, kRun);
        const A* from = read_image({p_.image, p_.dtype}, kGuides * pixel, kGuides * run, buffer);
        for (int i = 0; i < run; i += kLanes) {
          const auto colour = kGuides == 3 ? Planes<A>::load(from + 3 * i, run - i)
                                           : Planes<A>{hn::LoadN(d, from + i, run - i)};
          auto finite = hn::IsFinite(colour.of[0]);
          for (int c = 1; c < kGuides; ++c) finite = hn::And(finite, hn::IsFinite(colour.of[c]));
          FASTOPS_UNROLL
          for (int c = 0; c < kPlanes; ++c) {
            const V lanes = c < kGuides ? colour.of[c] : hn::Set(d, 1);
            hn::StoreU(hn::IfThenElseZero(finite, lanes), d, to + c * stride + i);
          }
        }
      }
    } else {
      const BilateralFilter p = p_;
      const FilterGroup group = group_;
      visit_image_in<A>(p.dtype, [&]<class T>(T) HWY_ATTR {
        for (int i = 0; i < count; ++i) {
          TapSample<A, kGuides> sample;
          sample.template read<T>(p, group, pixel + i);
          for (int c = 0; c < 4; ++c) to[c * stride + i] = sample.values[c];
          for (int c = 0; c < kGuides; ++c) to[(4 + c) * stride + i] = sample.guide[c];
        }
      });
    }
  }

  HWY_INLINE V weight(const V (&own)[kGuides], const V* other, V log_weight) const {
    const D d;
    V distance = hn::Zero(d), slope = hn::Set(d, range_.order_factor.as<A>());
    FASTOPS_UNROLL
    for (int c = 0; c < kGuides; ++c) {
      V step = own[c] - other[c];
      if (!kOwn) step *= hn::Set(d, range_.per_sigma.as<A>());
      if constexpr (kSlopes) {
        step = hn::Clamp(step, hn::Set(d, -range_.kFarthest), hn::Set(d, range_.kFarthest));
        V previous = hn::Zero(d);
        for (int n = 0; n < group_.orders[c]; ++n) {
          const V next = step * slope - hn::Set(d, n) * previous;
          previous = slope, slope = next;
        }
      }
      distance = c ? hn::MulAdd(step, step, distance) : step * step;
    }
    const V factor = hn::Set(d, kOwn ? range_.per_squared_step.as<A>() : A(range_.kExponent));
    const V gaussian = power_of_two(d, hn::MulAdd(distance, factor, log_weight));
    return kSlopes ? hn::IfThenZeroElse(gaussian == hn::Zero(d), gaussian * slope) : gaussian;
  }

  HWY_NOINLINE void add(const Shift* shifts, int count) const {
    const D d;
    const int64_t stride = plan_.stride;
    for (int row = 0; row < rows_; ++row) {
      for (int x = 0; x < columns_; x += kVectors * kLanes) {
        const A* centre = own_ + row * row_stride() + x;
        A* totals = sums_ + row * kValues * kColumns + x;
        V own[kVectors][kGuides], sums[kVectors][kValues];
        FASTOPS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          FASTOPS_UNROLL
          for (int c = 0; c < kGuides; ++c) {
            own[v][c] = hn::LoadU(d, centre + (kFirstGuide + c) * stride + v * kLanes);
          }
          for (V& sum : sums[v]) sum = hn::Zero(d);
        }
        for (const Shift* shift = shifts; shift < shifts + count; ++shift) {
          FASTOPS_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            V other[kPlanes];
            FASTOPS_UNROLL
            for (int c = 0; c < kPlanes; ++c) {
              other[c] = hn::LoadU(d, centre + shift->offset + c * stride + v * kLanes);
            }
            const V w = weight(own[v], other + kFirstGuide, hn::Set(d, shift->log_weight));
            FASTOPS_UNROLL
            for (int c = 0; c < kValues; ++c) sums[v][c] = hn::MulAdd(w, other[c], sums[v][c]);
          }
        }
        FASTOPS_UNROLL
        for (int i = 0; i < kVectors * kValues; ++i) {
          A* total = totals + i % kValues * kColumns + i / kValues * kLanes;
          hn::Store(hn::Load(d, total) + sums[i / kValues][i % kValues], d, total);
        }
      }
    }
  }

  HWY_NOINLINE void store(int row) const {
    const A* sums = sums_ + row * kValues * kColumns;
    const int64_t pixel = pixel_at(top_ + row, left_);
    if constexpr (kOwn) {
      const D d;
      HWY_ALIGN A results[kGuides * kColumns];
      const A* present = own_ + row * row_stride() + kGuides * plan_.stride;
      for (int i = 0; i < columns_; i += kLanes) {
        const V scale = hn::IfThenElse(hn::LoadU(d, present + i) == hn::Zero(d), hn::NaN(d),
                                       hn::Set(d, 1) / hn::Load(d, sums + kGuides * kColumns + i));
        Planes<A> colour;
        FASTOPS_UNROLL
        for (int c = 0; c < kGuides; ++c)
          colour.of[c] = hn::Load(d, sums + c * kColumns + i) * scale;
        kGuides == 3 ? colour.store(results + 3 * i, kLanes)
                     : hn::Store(colour.of[0], d, results + i);
      }
      write_image({p_.output, p_.dtype}, kGuides * pixel, kGuides * columns_, results);
    } else {
      const BilateralFilter p = p_;
      const FilterGroup group = group_;
      visit_image_in<A>(p.dtype, [&]<class T>(T) HWY_ATTR {
        for (int i = 0; i < columns_; ++i) {
          const bool hole = TapSample<A, kGuides>().template read<T>(p, group, pixel + i);
          const A* sum = sums + i;
          p.store<T>(pixel + i, group,
                     {sum[0], sum[kColumns], sum[2 * kColumns], sum[3 * kColumns]}, hole);
        }
      });
    }
  }

  const BilateralFilter& p_;
  const CpuTapPlan& plan_;
  const RangeWeights range_{p_};
  const int64_t item_;
  const int top_, left_, rows_, columns_;
  A *const copy_, *const own_, *const sums_;
  FilterGroup group_{};
};

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
