// Merges the slots of the segments that were cut: see jobs.cuh. If there are many pieces, a first
// launch merges each aligned *bundle* of them that lies within one segment into its first slot.
#pragma once

#include "core/strategy.h"
#include "scatter/cuda/share_out.cuh"
#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {

// A block looks at a *span* of pieces or bundles, a thread at each, and its teams then share out
// the few that have something to merge.
struct Joiners {
  Teams teams;
  Numbering spans;
  uint32_t units, span;
  bool of_bundles;
  int bundle_bits;  // 0 if there are none
  uint32_t longest_for_a_team;

  // The key of a bundle that lies within one segment, or of a segment's first piece. Else kNone.
  __device__ __forceinline__ uint32_t key_to_merge(const Traversal& t, uint32_t unit) const {
    if (of_bundles) {
      const uint32_t key = t.owners[unit << bundle_bits];
      return key == t.owners[((unit + 1) << bundle_bits) - 1] ? key : kNone;
    }
    const uint32_t key = t.owners[unit];
    return key == t.owners[max_of(unit, 1) - 1] ? kNone : key;
  }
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
                                              const Place& place, uint32_t unit, uint32_t key) {
  JoinTask task{{{}, place}};
  const uint32_t bundle = 1 << joiners.bundle_bits;
  if (joiners.of_bundles) {
    task.first = unit * bundle, task.leading = bundle;
    task.job = {Job::piece, key, {1, bundle + 1}};
    return task;
  }
  const uint32_t start = unit << t.piece_bits;
  const Range segment = t.range_of(key, start);
  if (t.first_piece_of(segment) != unit || segment.end <= start) return task;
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

  __shared__ uint2 found[kBlock];  // each a unit and its key, in any order
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  const Numbering::Parts parts = joiners.spans.split(joiners.teams, blockIdx.x);
  const uint32_t unit = parts.unit * joiners.span + threadIdx.x;
  const uint32_t key =
      threadIdx.x < joiners.span && unit < joiners.units ? joiners.key_to_merge(t, unit) : kNone;
  if (!__syncthreads_or(key != kNone)) return;
  if (key != kNone) found[atomicAdd(&count, 1)] = {unit, key};
  __syncthreads();

  const Place place = Place::in_team(t.layout, joiners.teams, parts.copy, parts.row_slice);
  for (int done = 0; done < count; done += kBlock >> joiners.teams.bits()) {
    const auto describe = [&](int team) {
      if (done + team >= count) return JoinTask{{{}, place}};
      return join_task(t, joiners, place, found[done + team].x, found[done + team].y);
    };
    share_out(policy, joiners.teams, joiners.longest_for_a_team, describe, fold_slots, finish);
    __syncthreads();
  }
}

template <class Policy, int kVector, class Sink>
void join_pieces(const Traversal& t, const CudaPlan& plan, const Policy& policy, const Sink& sink,
                 Partial<Policy, kVector>* slots, Stream stream) {
  const Teams teams(Vectors(plan.teams), 3);
  const int bundle_bits = plan.pieces > part_size(1 << 14, 8) ? part_size(5, 2) : 0;
  const int shared = shared_bytes_to_share_out<Partial<Policy, kVector>>(teams, kBlock);
  const auto run = [&](bool of_bundles, uint32_t units, uint32_t span, uint32_t longest) {
    const Joiners joiners{
        teams,  {t.layout, teams, ceil_div(units, span)}, units, span, of_bundles, bundle_bits,
        longest};
    launch(join_slots<Policy, kVector, Sink>, {joiners.spans.teams, kBlock, shared}, stream, t,
           joiners, policy, sink, slots);
  };
  if (bundle_bits) run(true, plan.pieces >> bundle_bits, kBlock >> teams.bits(), kNone);
  run(false, plan.pieces, kBlock / 2, part_size(32, 2));
}

}  // namespace fastops::scatter
