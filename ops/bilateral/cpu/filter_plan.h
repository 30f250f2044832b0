// How a CPU cuts the filter's taps into tiles.
#pragma once

#include "bilateral/filter_plan.h"
#include "core/cpu/parallel.h"
#include "core/scratch.h"

namespace fastops::bilateral {

// A task copies pixels into *planes*, one for each lane of a TapSample, and sums a tile from those.
struct CpuTapPlan {
  static constexpr int kColumns = 128;

  // With a halo, one copy serves every tap; that wins wherever it fits. Else each tap has its own.
  bool has_halo;
  int rows, halo_x, halo_y;
  int planes, stride;  // a row of a copy is `planes` runs of `stride` numbers
  int64_t across, down, tasks;
  int64_t copy_elements, worker_elements;  // a worker has one copy or two, and then its sums

  CpuTapPlan(const BilateralFilter& p, const Taps& taps, bool has_halo);
  static CpuTapPlan of(const BilateralFilter& p, const Taps& taps);
  static int64_t most_bytes(const BilateralFilter& p, const Taps& taps);
};

}  // namespace fastops::bilateral
