// Merges the slots of the segments that were cut: see jobs.cuh. If there are many pieces, a first
// launch merges each aligned *bundle* of them that lies within one segment into its first slot.
#pragma once

#include "core/strategy.h"
#include "scatter/cuda/share_out.cuh"
#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {

struct Joiners {
  Teams teams;
  Numbering numbering;  // by bundle, or by piece
  bool of_bundles;
  int bundle_bits;  // 0 if there are none
  uint32_t longest_for_a_team;
};

// Its steps are slots: step 0 precedes the cut, and then come `leading` single pieces from `first`
// on, some bundles, and single pieces again.
struct JoinTask : Task {
  uint32_t first, leading, bundles;

  __device__ __forceinline__ uint32_t piece_at(uint32_t step, int bundle_bits) const {
    const uint32_t own = max_of(step, 1) - 1, passed = min_of(own - min_of(own, leading), bundles);
    return first + own + (passed << bundle_bits) - passed;
  }
};

__device__ __forceinline__ JoinTask join_task(const Traversal& t, const Joiners& joiners,
                                              int64_t team) {
  const auto [copy, unit, row_slice] = joiners.numbering.split(joiners.teams, team);
  JoinTask task{{{}, {t.layout, joiners.teams, copy, row_slice}}};
  if (team >= joiners.numbering.teams) return task;
  const uint32_t bundle = 1 << joiners.bundle_bits;
  if (joiners.of_bundles) {
    task.first = unit * bundle, task.leading = bundle;
    const uint32_t key = t.owners[task.first];
    if (key != kNone && key == t.owners[task.first + bundle - 1])
      task.job = {Job::piece, key, {1, bundle + 1}};
    return task;
  }
  const uint32_t key = t.owners[unit];
  if (key == t.owners[max_of(unit, 1) - 1] || key == kNone) return task;
  const Range segment = t.range_of(key, unit << t.piece_bits);
  if (t.first_piece_of(segment) != unit) return task;
  const uint32_t count = ((segment.end - 1) >> t.piece_bits) + 1 - unit;
  task.first = unit, task.leading = min_of(-unit & (bundle - 1), count);
  task.bundles = (count - task.leading) >> joiners.bundle_bits;
  task.job = {Job::whole, key, {0, 1 + count - task.bundles * (bundle - 1)}};
  return task;
}

// A softmax leaves the total in the slot before the cut.
template <class Policy, int kVector, class Sink>
__global__ void __launch_bounds__(kBlock)
    join_slots(const __grid_constant__ Traversal t, const __grid_constant__ Joiners joiners,
               const Policy policy, const __grid_constant__ Sink sink,
               Partial<Policy, kVector>* slots) {
  using Sums = Partial<Policy, kVector>;
  const auto fold_slots = [&](const JoinTask& task, const Turns& turns) {
    constexpr int kAtOnce = sizeof(Sums) <= 20 ? 8 : sizeof(Sums) <= 36 ? 4 : 2;
    const Sums nothing = empty_partial<kVector>(policy);
    Sums total = nothing;
    for (uint32_t done = 0; done < turns.count && task.place.active; done += kAtOnce) {
      Sums loaded[kAtOnce];
      uint32_t owners[kAtOnce];  // with a forged grouping, a piece may have been left out
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t step = turns[min_of(done + i, turns.count - 1)];
        const uint32_t piece = task.piece_at(step, joiners.bundle_bits);
        loaded[i] = slots[t.slot(piece, step > 0, task.place)], owners[i] = t.owners[piece];
      }
      Sums recent = nothing;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (done + i < turns.count && owners[i] == task.job.key)
          recent = merged(policy, recent, loaded[i]);
      }
      total = merged(policy, total, recent);
    }
    return total;
  };

  const auto finish = [&](const JoinTask& task, const Turns& turns, const Sums& sums) {
    if (!task.is_written_by(turns)) return;
    if (joiners.of_bundles || kIsSoftmax<Sink>) {
      slots[t.slot(task.first, joiners.of_bundles, task.place)] = sums;
    } else if constexpr (!kIsSoftmax<Sink>) {
      write_results(t.layout, sink, policy, task.place, task.job.key, sums);
    }
  };
  share_out(
      policy, joiners.teams, joiners.longest_for_a_team,
      [&](int64_t team) { return join_task(t, joiners, team); }, fold_slots, finish);
}

template <class Policy, int kVector, class Sink>
void join_pieces(const Traversal& t, const CudaPlan& plan, const Policy& policy, const Sink& sink,
                 Partial<Policy, kVector>* slots, Stream stream) {
  const Teams teams(kVector, t.layout.width, 3);
  const int bundle_bits = plan.pieces > part_size(2048, 8) ? part_size(5, 2) : 0;
  const int shared = shared_bytes_to_share_out<Partial<Policy, kVector>>(teams, kBlock);
  const auto run = [&](bool of_bundles, int64_t units, uint32_t longest) {
    const Joiners joiners{teams, {t.layout, teams, units}, of_bundles, bundle_bits, longest};
    launch(join_slots<Policy, kVector, Sink>,
           grid_of_teams(joiners.numbering.teams, teams, kBlock, shared), stream, t, joiners,
           policy, sink, slots);
  };
  if (bundle_bits) run(true, plan.pieces >> bundle_bits, kNone);
  run(false, plan.pieces, part_size(24, 2));
}

}  // namespace fastops::scatter
