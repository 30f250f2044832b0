#include <mutex>

#include "bilateral/cpu/filter_steps.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

// The window sums a run of pixels over at most kRun columns of its square at a time.
constexpr int kRun = 256;

// Pixels of one line, as planes. Those that are outside it, or have no finite guide, are zeros.
template <class A>
struct Line {
  A guide[2 * kRun], values[4][2 * kRun];

  HWY_NOINLINE void read(const Filter& p, int64_t line, int64_t first, int count, int group) {
    visit_image_in<A>(p.dtype, [&]<class T>(T) HWY_ATTR {
      for (int i = 0; i < count; ++i) {
        const int64_t pixel = line * p.width + first + i;
        const A at = in_range(first + i, p.width) ? p.guide_at<T>(pixel) : A(NAN);
        const Quad<A> quad = is_finite(at) ? p.values_at<T>(pixel, group) : Quad<A>{};
        guide[i] = is_finite(at) ? at : 0;
        for (int c = 0; c < 4; ++c) values[c][i] = quad[c];
      }
    });
  }
};

template <class A, bool kSlopes>
void sum_window(const Filter& p, const FilterWindow window, int64_t line, int column, int group) {
  const int count = min_of(p.width - column, kRun), y = line % p.height, radius = window.radius;
  Line<A> own, other;
  own.read(p, line, column, count, group);
  A sums[4][kRun] = {};
  const int right = min_of(radius, p.width - 1 - column);
  for (int dy = -min_of(radius, y); dy <= min_of(radius, p.height - 1 - y); ++dy) {
    for (int left = -min_of(radius, column + count - 1); left <= right; left += kRun) {
      const int shifts = min_of<int64_t>(int64_t{right} - left + 1, kRun);
      other.read(p, line + dy, column + left, count + shifts - 1, group);
      for (int64_t shift = 0; shift < shifts; ++shift) {
        const A distance = A(dy) * dy + A(left + shift) * (left + shift);
        for (int64_t i = 0; i < count; ++i) {
          const A weight = window.weight<kSlopes>(distance, own.guide[i] - other.guide[i + shift]);
          for (int c = 0; c < 4; ++c) sums[c][i] += weight * other.values[c][i + shift];
        }
      }
    }
  }
  visit_image_in<A>(p.dtype, [&]<class T>(T) HWY_ATTR {
    for (int i = 0; i < count; ++i) {
      const A scale = own.values[3][i] ? 1 : NAN;
      p.store<T>(line * p.width + column + i, group,
                 {scale * sums[0][i], scale * sums[1][i], scale * sums[2][i], sums[3][i]});
    }
  });
}

template <class A>
void filter_by_window(const Filter& p, const Threads& threads) {
  const FilterWindow window(p);
  const auto sum = window.order ? sum_window<A, true> : sum_window<A, false>;
  const int64_t runs = ceil_div(p.width, kRun);
  const int64_t grain = 2048 / min_of(p.width, kRun) / (1 + window.radius);
  parallel_ranges(threads, p.batch * p.height * runs, grain,
                  [&](int64_t run, int64_t end) HWY_ATTR {
                    for (; run < end; ++run) {
                      for (int group = 0; group < p.groups(); ++group)
                        sum(p, window, run / runs, run % runs * kRun, group);
                    }
                  });
}

template <class T>
Range guide_levels(const Filter& p, const FilterGrid& grid, const Threads& threads) {
  Range levels{kFarLevel, -kFarLevel};
  std::mutex mutex;
  parallel_ranges(threads, p.pixels, 1 << 16, [&](int64_t pixel, int64_t end) HWY_ATTR {
    Unit<T> least = INFINITY, most = -INFINITY;
    for (; pixel < end; ++pixel) {
      const Unit<T> guide = p.guide_at<T>(pixel);
      if (is_finite(guide)) least = min_of(least, guide), most = max_of(most, guide);
    }
    std::lock_guard lock(mutex);
    levels = {min_of(levels.begin, grid.level_of(least)),
              max_of(levels.end, grid.level_of(most) + 1)};
  });
  return levels;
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

void run(const Filter& p, void* scratch, const Threads& threads) {
  if (p.pixels == 0) return;
  const FilterGrid grid(p);
  visit_image(p.dtype, [&]<class T>(T) {
    const Range levels =
        needs_guide_levels(p, grid) ? guide_levels<T>(p, grid, threads) : unit_levels(grid);
    const FilterPlan plan = plan_filter(p, grid, levels);
    if (plan.sums == FilterSums::window) return filter_by_window<Unit<T>>(p, threads);
    filter_by_grid<T>(p, grid, plan, levels, Arena(scratch), OnThreads{threads});
  });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
