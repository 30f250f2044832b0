// Shares a launch's tasks among its teams.
#pragma once

#include "scatter/cuda/jobs.cuh"
#include "scatter/cuda/partial.cuh"
#include "scatter/cuda/rows.cuh"

namespace fastops::scatter {

struct Task {
  Job job;
  Place place;

  __device__ __forceinline__ bool is_written_by(const Turns& turns) const {
    return job.kind != Job::none && place.active && turns.first == job.range.begin;
  }
};

// A row lane's Partial. A policy that adds starts afresh after a few rows, which keeps every chain
// of additions short.
template <int kVector, bool kFewRows = false, class Source, class Policy>
__device__ __forceinline__ Partial<Policy, kVector> fold_rows(
    const Traversal& t, const Source& source, const Policy& policy, const Teams& teams,
    const Place& place, const Turns& turns) {
  using Value = typename Policy::Value;
  auto total = empty_partial<kVector>(policy), recent = total;
  visit_rows<Value, kVector, std::is_same_v<Policy, Extreme<Value>>, kFewRows>(
      t.layout, t.grouping, source, teams, place, turns,
      [&](const auto& batch) {
#pragma unroll
        for (int i = 0; i < batch.kRows; ++i) {
          if (batch.has(i)) fold(policy, recent, batch.values[i], batch.rows[i]);
        }
      },
      [&] {
        if (!Policy::kAdds) return;
        total = merged(policy, total, recent), recent = empty_partial<kVector>(policy);
      });
  return Policy::kAdds ? total : recent;
}

// Lets each team do its job, and then the whole block those with more than `longest` steps.
//   describe(team of the block)     gives a Task, whose job has a range of steps
//   fold(task, turns)               gives a row lane's Partial
//   finish(task, turns, partial)    gets the Partial of all the row lanes
// Each is inlined once, which keeps the kernels small.
template <class Policy, class Describe, class Fold, class Finish>
__device__ __forceinline__ void share_out(const Policy& policy, const Teams& teams,
                                          uint32_t longest, Describe describe, Fold fold,
                                          Finish finish) {
  const int block_bits = __ffs(blockDim.x) - 1;

  unsigned* left_to_block = shared_memory<unsigned>();  // the teams' first lanes, warp by warp
  unsigned left = 0;
  for (int warp = -1, team = threadIdx.x >> teams.bits();;) {
    const bool as_block = warp >= 0;
    auto task = describe(team);
    const bool too_long = !as_block && task.job.range.end - task.job.range.begin > longest;
    if (too_long) task.job = {};

    const int bits = as_block ? block_bits : teams.bits();
    const int row_lane = (threadIdx.x & ((1 << bits) - 1)) >> teams.column_bits;
    const Turns turns(task.job.range.begin, task.job.range.end, row_lane, bits - teams.column_bits);
    auto partial = fold(task, turns);
    merge_lanes(policy, partial, teams.column_bits, min_of(bits, 5));
    if (as_block) {
      merge_warps(policy, partial, teams.column_bits,
                  reinterpret_cast<decltype(partial)*>(left_to_block + kWarp));
    }
    finish(task, turns, partial);

    if (!as_block) {
      if (longest == kNone) return;
      const unsigned lanes = __ballot_sync(kAllLanes, too_long && threadIdx.x % (1 << bits) == 0);
      if (threadIdx.x % kWarp == 0) left_to_block[threadIdx.x / kWarp] = lanes;
      if (!__syncthreads_or(too_long)) return;
    }
    for (; !left; left = left_to_block[warp]) {
      if (++warp == blockDim.x / kWarp) return;
    }
    team = (warp * kWarp + __ffs(left) - 1) >> teams.bits();
    left &= left - 1;
  }
}

template <class Sums>
int shared_bytes_to_share_out(const Teams& teams, int threads) {
  return kWarp * sizeof(unsigned) + (threads / kWarp * sizeof(Sums) << teams.column_bits);
}

inline Grid grid_of_teams(int64_t teams, const Teams& shape, int threads, int shared_bytes = 0) {
  return {ceil_div(teams, threads >> shape.bits()), threads, shared_bytes};
}

}  // namespace fastops::scatter
