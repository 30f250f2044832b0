#include "bilateral/total_variation.h"

#include <numeric>

#include "core/bits.h"
#include "core/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

constexpr int kStretch = 512;
constexpr int kJoinedParts = 8;  // for one task

// Elements whose neighbours along y and x lie alike. Those along z are read even where they belong
// to another column, and are then masked, so that few channels still make a long loop.
struct Stretch {
  int64_t first;
  int count, channels, column,
      phase;  // `column` is the elements of one; `phase` the first's place in it
  Neighbours near;
  const int* places;  // i % column

  HWY_INLINE int place(int i) const {
    const int at = phase + places[i];
    return at >= column ? at - column : at;
  }
  HWY_INLINE bool has_before(int axis, int i) const { return axis < 2 || place(i) >= channels; }
  HWY_INLINE bool has_after(int axis, int i) const {
    return axis < 2 || place(i) + channels < column;
  }
};

template <class Body>
HWY_INLINE void for_stretches(const TotalVariation& p, int64_t part, int64_t parts, Body body) {
  const int channels = p.axes[2].stride, column = p.axes[2].span.value, row = p.axes[1].span.value;
  int places[kStretch];
  for (int i = 0, at = 0; i < kStretch; ++i, at = at + 1 < column ? at + 1 : 0) places[i] = at;
  const int64_t end = share(p.elements, part + 1, parts), last_node = p.elements - channels;
  for (int64_t at = share(p.elements, part, parts); at < end;) {
    Neighbours near = p.neighbours(at);
    near.before[2] = at < channels ? 0 : -channels, near.after[2] = at < last_node ? channels : 0;
    const int in_row = p.axes[1].span.remainder(p.by_grid.remainder(at));
    const int stop = !near.before[1] ? column : near.after[1] ? row - column : row;
    const int64_t limit = min_of(end, at < channels ? channels : at < last_node ? last_node : end);
    const int count = min_of(limit - at, min_of(stop - in_row, kStretch));
    body(Stretch{at, count, channels, column, p.axes[2].span.remainder(in_row), near, places});
    at += count;
  }
}

}  // namespace

void run(const TotalVariation& p, void* scratch, const Threads& threads) {
  double* sums = static_cast<double*>(scratch);
  const int64_t parts = ceil_div(p.parts, kJoinedParts);
  visit_float(p.dtype, [&]<class T>(T) {
    using A = Computed<T>;
    parallel_for(threads, parts, [&](int64_t part, int) HWY_ATTR {
      const A weights[] = {p.axes[0].weight.as<A>(), p.axes[1].weight.as<A>(),
                           p.axes[2].weight.as<A>()};
      double totals[kStretch] = {};
      for_stretches(p, part, parts, [&](const Stretch s) HWY_ATTR {
        const T* x = static_cast<const T*>(p.grids) + s.first;
        for (int64_t i = 0; i < s.count; ++i) {
          A sum = 0;
          FASTOPS_UNROLL
          for (int axis = 0; axis < 3; ++axis) {
            const A step =
                pick(s.has_after(axis, i), widen(x[i + s.near.after[axis]]) - widen(x[i]), 0);
            sum += weights[axis] * step * step;
          }
          totals[i] += sum;
        }
      });
      sums[part] = std::accumulate(totals, totals + kStretch, 0.0);
    });
    *static_cast<T*>(p.output) = convert<T>(A(std::accumulate(sums, sums + parts, 0.0)));
  });
}

void run(const TotalVariationGrad& p, void*, const Threads& threads) {
  const int64_t parts = ceil_div(p.parts, kJoinedParts);
  visit_float(p.dtype, [&]<class T>(T) {
    using A = Computed<T>;
    parallel_for(threads, parts, [&](int64_t part, int) HWY_ATTR {
      const A twice = 2 * widen(*static_cast<const T*>(p.backprop));
      A weights[3];
      for (int axis = 0; axis < 3; ++axis) weights[axis] = twice * p.axes[axis].weight.as<A>();
      for_stretches(p, part, parts, [&](const Stretch s) HWY_ATTR {
        const T* x = static_cast<const T*>(p.grids) + s.first;
        T* __restrict output = static_cast<T*>(p.output) + s.first;
#pragma GCC ivdep
        for (int64_t i = 0; i < s.count; ++i) {
          const A own = widen(x[i]);
          A sum = 0;
          FASTOPS_UNROLL
          for (int axis = 0; axis < 3; ++axis) {
            sum += weights[axis] *
                   (pick(s.has_before(axis, i), own - widen(x[i + s.near.before[axis]]), 0) +
                    pick(s.has_after(axis, i), own - widen(x[i + s.near.after[axis]]), 0));
          }
          output[i] = convert<T>(sum);
        }
      });
    });
  });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
