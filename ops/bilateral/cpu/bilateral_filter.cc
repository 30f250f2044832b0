#include <mutex>

#include "bilateral/cpu/filter_grid.h"
#include "bilateral/cpu/filter_taps.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

template <class A, int kPlanes, bool kSlopes = false>
void sum_tiles(const BilateralFilter& p, const Taps& taps, const CpuTapPlan& plan, Arena arena,
               const Threads& threads) {
  Tap* spiral = arena.take<Tap>(taps.pairs);
  for (int i = 0; i < taps.pairs; ++i) spiral[i] = taps.pair(i);
  A* memory = arena.take<A>(workers_for(plan.tasks) * plan.worker_elements);
  parallel_for(threads, plan.tasks, [&](int64_t task, int worker) HWY_ATTR {
    TapTile<A, kPlanes, kSlopes> tile(p, plan, task, memory + worker * plan.worker_elements);
    for (int group = 0; group < p.groups(); ++group) tile.filter(taps, spiral, p.group(group));
  });
}

void filter_by_taps(const BilateralFilter& p, const Taps& taps, Arena arena,
                    const Threads& threads) {
  const CpuTapPlan plan = CpuTapPlan::of(p, taps);
  const auto sum = p.dtype == DType::f64 ? sum_tiles<double, 8, true>
                   : plan.planes == 2    ? sum_tiles<float, 2>
                   : plan.planes == 4    ? sum_tiles<float, 4>
                   : plan.planes == 5    ? sum_tiles<float, 5>
                   : p.order()           ? sum_tiles<float, 8, true>
                                         : sum_tiles<float, 8>;
  sum(p, taps, plan, arena, threads);
}

template <class T>
GuideBounds scan_guide(const BilateralFilter& p, double above, double up_to,
                       const Threads& threads) {
  GuideBounds all;
  std::mutex mutex;
  parallel_ranges(threads, p.pixels, 1 << 16, [&](int64_t pixel, int64_t end) HWY_ATTR {
    const BilateralFilter own = p;
    GuideBounds found;
    for (; pixel < end; ++pixel) {
      const double guide = own.guide_at<T>(pixel);
      if (HWY_UNLIKELY(guide < found.least && guide > above)) found.least = guide;
      if (HWY_UNLIKELY(guide > found.greatest && guide <= up_to)) found.greatest = guide;
    }
    std::lock_guard lock(mutex);
    all = {min_of(all.least, found.least), max_of(all.greatest, found.greatest)};
  });
  return all;
}

struct OnThreads {
  const Threads& threads;

  template <class Step>
  void operator()(int64_t count, int64_t cost, const Step& step) const {
    parallel_ranges(threads, count, (1 << 17) / cost,
                    [&](int64_t index, int64_t end) HWY_ATTR { run_step(step, index, end); });
  }
};

}  // namespace

void run(const BilateralFilter& p, void* scratch, const Threads& threads) {
  if (p.pixels == 0) return;
  visit_image(p.dtype, [&]<class T>(T) {
    const FilterPlan plan = plan_filter(
        p, [&](double above, double up_to) { return scan_guide<T>(p, above, up_to, threads); });
    if (plan.sums != FilterSums::grid) return filter_by_taps(p, plan.taps, Arena(scratch), threads);
    filter_by_grid<T>(p, plan, Arena(scratch), OnThreads{threads});
  });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
