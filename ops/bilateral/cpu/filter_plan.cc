#include "bilateral/cpu/filter_plan.h"

#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

int64_t worker_bytes(const BilateralFilter& p, const CpuTapPlan& plan) {
  return plan.worker_elements * size_of(unit_dtype(p.dtype));
}

// All the workers must fit the least scratch limit.
bool halo_fits(const BilateralFilter& p, const Taps& taps) {
  return max_of(taps.reach_x, taps.reach_y) < 1024 && worker_bytes(p, {p, taps, true}) <= 950'000;
}

}  // namespace

CpuTapPlan::CpuTapPlan(const BilateralFilter& p, const Taps& taps, bool has_halo)
    : has_halo(has_halo),
      rows(min_of(has_halo ? 32 : 4, p.height)),
      halo_x(has_halo ? taps.reach_x : 0),
      halo_y(has_halo ? taps.reach_y : 0),
      planes(values_are_guide(p) && p.channels == 1                 ? 2
             : values_are_guide(p) && p.channels == 3               ? 4
             : p.guides == 1 && !p.order() && p.dtype != DType::f64 ? 5
                                                                    : 8),
      stride(round_up(kColumns + 2 * halo_x, 16) + 16),  // a copy may overrun by a vector
      across(ceil_div(p.width, kColumns)),
      down(ceil_div(p.height, rows)),
      tasks(p.batch * down * across),
      copy_elements(int64_t{rows + 2 * halo_y} * planes * stride),
      worker_elements((has_halo ? 1 : 2) * copy_elements + 4 * rows * kColumns) {}

CpuTapPlan CpuTapPlan::of(const BilateralFilter& p, const Taps& taps) {
  return {p, taps,
          choose<bool>({{true, "bilateral.filter.cpu.halo", halo_fits(p, taps)},
                        {false, "bilateral.filter.cpu.each_tap", true}})};
}

int64_t CpuTapPlan::most_bytes(const BilateralFilter& p, const Taps& taps) {
  const auto bytes = [&](const CpuTapPlan& plan) {
    return workers_for(plan.tasks) * worker_bytes(p, plan);
  };
  return max_of(bytes({p, taps, false}), bytes({p, taps, halo_fits(p, taps)}));
}

}  // namespace fastops::bilateral
