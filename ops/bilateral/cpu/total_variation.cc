#include "bilateral/total_variation.h"

#include <numeric>

#include "core/cpu/parallel.h"

// These loops wait for memory, so no target's wider vectors are asked for.
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

constexpr int kStretch = 256;

// Calls `body(first element, count, neighbours)` for the stretches of a part over which the
// neighbours lie alike: the first node in z, the last, and those between.
template <class Body>
void for_stretches(const TotalVariation& p, int64_t part, Body body) {
  const int channels = p.axes[2].stride, line = p.axes[2].span.value;
  const int64_t end = share(p.elements, part + 1, p.parts);
  for (int64_t at = share(p.elements, part, p.parts); at < end;) {
    const Neighbours near = p.neighbours(at);
    const int in_line = p.axes[2].span.remainder(p.by_grid.remainder(at));
    const int stop = !near.before[2] ? channels : near.after[2] ? line - channels : line;
    const int count = min_of(end - at, min_of(stop - in_line, kStretch));
    body(at, count, near);
    at += count;
  }
}

}  // namespace

void run(const TotalVariation& p, void* scratch, const Threads& threads) {
  double* sums = static_cast<double*>(scratch);
  visit_float(p.dtype, [&]<class T>(T) {
    using A = Computed<T>;
    parallel_for(threads, p.parts, [&](int64_t part, int) {
      const A weights[] = {p.axes[0].weight.as<A>(), p.axes[1].weight.as<A>(),
                           p.axes[2].weight.as<A>()};
      double totals[kStretch] = {};
      for_stretches(p, part, [&](int64_t first, int count, const Neighbours& near) {
        const T* x = static_cast<const T*>(p.grids) + first;
        for (int64_t i = 0; i < count; ++i) {
          A sum = 0;
          for (int axis = 0; axis < 3; ++axis) {
            const A step = widen(x[i + near.after[axis]]) - widen(x[i]);
            sum += weights[axis] * step * step;
          }
          totals[i] += sum;
        }
      });
      sums[part] = std::accumulate(totals, totals + kStretch, 0.0);
    });
    *static_cast<T*>(p.output) = convert<T>(A(std::accumulate(sums, sums + p.parts, 0.0)));
  });
}

void run(const TotalVariationGrad& p, void*, const Threads& threads) {
  visit_float(p.dtype, [&]<class T>(T) {
    using A = Computed<T>;
    parallel_for(threads, p.parts, [&](int64_t part, int) {
      const A twice = 2 * widen(*static_cast<const T*>(p.backprop));
      A weights[3];
      for (int axis = 0; axis < 3; ++axis) weights[axis] = twice * p.axes[axis].weight.as<A>();
      for_stretches(p, part, [&](int64_t first, int count, const Neighbours& near) {
        const T* x = static_cast<const T*>(p.grids) + first;
        T* __restrict output = static_cast<T*>(p.output) + first;
#pragma GCC ivdep
        for (int64_t i = 0; i < count; ++i) {
          A sum = 0;
          for (int axis = 0; axis < 3; ++axis) {
            sum += weights[axis] * ((widen(x[i]) - widen(x[i + near.before[axis]])) +
                                    (widen(x[i]) - widen(x[i + near.after[axis]])));
          }
          output[i] = convert<T>(sum);
        }
      });
    });
  });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
