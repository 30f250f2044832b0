// The reduction of grouped rows, for any source, policy and sink. The order of every sum follows
// from the shapes and the grouping alone. jobs.cuh says how long segments are cut.
#pragma once

#include "core/strategy.h"
#include "scatter/cuda/passes.h"
#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {

template <class Sink>
inline constexpr bool kIsSoftmax = std::is_same_v<Sink, SoftmaxOutput>;

// Lets each team do its job, and then the whole block those with more than `longest` steps.
//   describe(team)                  gives a Task, whose job has a range of steps
//   fold(task, turns)               gives a row lane's Partial
//   finish(task, turns, partial)    gets the Partial of all the row lanes
// Each is inlined once, which keeps the kernels small.
template <class Policy, class Describe, class Fold, class Finish>
__device__ __forceinline__ void share_out(const Policy& policy, const Teams& teams,
                                          uint32_t longest, Describe describe, Fold fold,
                                          Finish finish) {
  const int block_bits = __ffs(blockDim.x) - 1;
  const int64_t first_team = int64_t{blockIdx.x} << (block_bits - teams.bits());
  unsigned* left_to_block = shared_memory<unsigned>();  // the teams' first lanes, warp by warp
  unsigned left = 0;
  for (int warp = -1, team = threadIdx.x >> teams.bits();;) {
    const bool as_block = warp >= 0;
    auto task = describe(first_team + team);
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

struct Task {
  Job job;
  Place place;

  __device__ __forceinline__ bool is_written_by(const Turns& turns) const {
    return job.kind != Job::none && place.active && turns.first == job.range.begin;
  }
};

// The teams of the pieces come first, as they have the most to do.
struct Crew {
  Teams teams;
  Numbering pieces, segments;
  uint32_t longest_for_a_team;
};

template <class Policy, int kVector>
inline constexpr int kBlocksOnMultiprocessor = sizeof(Partial<Policy, kVector>) <= 36 ? 4 : 2;

template <class Policy, int kVector, class Source, class Sink>
__global__ void __launch_bounds__(kBlock, kBlocksOnMultiprocessor<Policy, kVector>)
    reduce_segments(const __grid_constant__ Traversal t, const __grid_constant__ Crew crew,
                    const __grid_constant__ Source source, const Policy policy,
                    const __grid_constant__ Sink sink, Partial<Policy, kVector>* slots) {
  using Value = typename Policy::Value;
  using Sums = Partial<Policy, kVector>;
  const Teams& teams = crew.teams;
  if constexpr (kIsSoftmax<Sink>) write_padding(t, sink, policy);

  const auto describe = [&](int64_t team) {
    const bool of_piece = team < crew.pieces.teams;
    const auto [copy, unit, row_slice] = of_piece
                                             ? crew.pieces.split(teams, team)
                                             : crew.segments.split(teams, team - crew.pieces.teams);
    Task task{{}, {t.layout, teams, copy, row_slice}};
    if (of_piece) {
      task.job = t.segment_of_piece(unit);
      if (task.job.kind == Job::piece) task.job.range = t.rows_of_piece(unit, task.job.range);
    } else if (team - crew.pieces.teams < crew.segments.teams) {
      task.job = t.segment_job(unit);
    }
    return task;
  };

  // A policy that adds starts afresh after a few rows, which keeps every chain of additions short.
  const auto fold_rows = [&](const Task& task, const Turns& turns) {
    Sums total = empty_partial<kVector>(policy), recent = total;
    visit_rows<Value, kVector>(
        t.layout, t.grouping, source, teams, task.place, turns,
        [&](const Batch<Value, kVector>& batch) {
#pragma unroll
          for (int i = 0; i < batch.kRows; ++i) {
            if (batch.offsets[i] >= 0) fold(policy, recent, batch.values[i], batch.rows[i]);
          }
        },
        [&] {
          if (!Policy::kAdds) return;
          total = merged(policy, total, recent), recent = empty_partial<kVector>(policy);
        });
    return Policy::kAdds ? total : recent;
  };

  const auto finish = [&](const Task& task, Turns turns, const Sums& sums) {
    const Job& job = task.job;
    const bool writes = task.is_written_by(turns);
    if (writes && job.kind != Job::whole) {
      const bool own = job.kind == Job::piece;
      slots[t.slot((own ? job.range.begin : job.range.end) >> t.piece_bits, own, task.place)] =
          sums;
    }
    if constexpr (kIsSoftmax<Sink>) {
      if (job.kind != Job::whole) turns.count = 0;
      normalise(t, teams, sink, policy, task.place, turns, sums);
    } else if (writes && job.kind != Job::piece) {
      // Before a cut too: if the keys are forged no join follows, and no output may stay unwritten.
      write_results(t.layout, sink, policy, task.place, job.key, sums);
    }
  };
  share_out(policy, teams, crew.longest_for_a_team, describe, fold_rows, finish);
}

// A job's steps are slots here: the one before the cut, and then each piece's own. A softmax leaves
// the total in the first.
template <class Policy, int kVector, class Sink>
__global__ void __launch_bounds__(kBlock)
    join_pieces(const __grid_constant__ Traversal t, const __grid_constant__ Crew crew,
                const Policy policy, const __grid_constant__ Sink sink,
                Partial<Policy, kVector>* slots) {
  using Sums = Partial<Policy, kVector>;
  const auto describe = [&](int64_t team) {
    const auto [copy, piece, row_slice] = crew.pieces.split(crew.teams, team);
    Task task{{}, {t.layout, crew.teams, copy, row_slice}};
    if (team >= crew.pieces.teams) return task;
    const Job segment = t.segment_of_piece(piece);
    if (segment.kind == Job::none || t.first_piece_of(segment.range) != piece) return task;
    task.job = {
        Job::whole, segment.key, {piece - 1, ((segment.range.end - 1) >> t.piece_bits) + 1}};
    return task;
  };

  const auto fold_slots = [&](const Task& task, const Turns& turns) {
    constexpr int kAtOnce = sizeof(Sums) <= 20 ? 8 : sizeof(Sums) <= 36 ? 4 : 2;
    const Sums nothing = empty_partial<kVector>(policy);
    Sums total = nothing;
    for (uint32_t done = 0; done < turns.count && task.place.active; done += kAtOnce) {
      Sums loaded[kAtOnce];
      uint32_t keys[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t step = turns[min_of(done + i, turns.count - 1)];
        const bool own = step != task.job.range.begin;
        loaded[i] = slots[t.slot(step + !own, own, task.place)];
        keys[i] = t.key_of_piece(step + !own);  // with forged keys, a piece may have been left out
      }
      Sums recent = nothing;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (done + i < turns.count && keys[i] == task.job.key)
          recent = merged(policy, recent, loaded[i]);
      }
      total = merged(policy, total, recent);
    }
    return total;
  };

  const auto finish = [&](const Task& task, const Turns& turns, const Sums& sums) {
    if (!task.is_written_by(turns)) return;
    if constexpr (kIsSoftmax<Sink>) {
      slots[t.slot(task.job.range.begin + 1, false, task.place)] = sums;
    } else {
      write_results(t.layout, sink, policy, task.place, task.job.key, sums);
    }
  };
  share_out(policy, crew.teams, crew.longest_for_a_team, describe, fold_slots, finish);
}

// The first piece of a segment also takes the rows before the cut.
template <class Policy, int kVector>
__global__ void __launch_bounds__(kBlock)
    normalise_pieces(const __grid_constant__ Traversal t, const __grid_constant__ Crew crew,
                     const Policy policy, const __grid_constant__ SoftmaxOutput output,
                     const Partial<Policy, kVector>* slots) {
  const Teams& teams = crew.teams;
  const int64_t team = thread_index() >> teams.bits();
  const auto [copy, piece, row_slice] = crew.pieces.split(teams, team);
  const Place place(t.layout, teams, copy, row_slice);
  const Job segment = team < crew.pieces.teams ? t.segment_of_piece(piece) : Job{};
  Range range;
  auto total = empty_partial<kVector>(policy);
  if (segment.kind != Job::none) {
    const uint32_t first_piece = t.first_piece_of(segment.range);
    range = t.rows_of_piece(piece, segment.range);
    if (piece == first_piece) range.begin = segment.range.begin;
    if (place.active) total = slots[t.slot(first_piece, false, place)];
  }
  const int row_lane = (threadIdx.x & ((1 << teams.bits()) - 1)) >> teams.column_bits;
  normalise(t, teams, output, policy, place, {range.begin, range.end, row_lane, teams.row_bits},
            total);
}

inline Grid grid_of_teams(int64_t teams, const Teams& shape, int threads, int shared_bytes = 0) {
  return {ceil_div(teams, threads >> shape.bits()), threads, shared_bytes};
}

template <int kVector, class Policy, class Source, class Sink>
void launch_reduction(const GroupedRows& rows, const Policy& policy, const Source& source,
                      const Sink& sink, Stream stream) {
  using Sums = Partial<Policy, kVector>;
  const auto& [layout, grouping, plan, memory] = rows;
  const Traversal t(layout, grouping, plan);
  Sums* slots = reinterpret_cast<Sums*>(memory);
  const Teams& teams = plan.teams;
  const Crew crew{
      teams, {layout, teams, plan.pieces}, {layout, teams, t.units()}, plan.longest_for_a_team};

  // A block stays until its slowest team is done, so without a use for large ones they are small.
  const int threads = t.cuts ? 128 : kBlock;
  Grid grid = grid_of_teams(crew.pieces.teams + crew.segments.teams, teams, threads,
                            t.cuts ? 0 : shared_bytes_to_share_out<Sums>(teams, threads));
  if (kIsSoftmax<Sink>) {  // enough for any padding
    grid.blocks = max_of(grid.blocks, min_of(ceil_div(layout.row_elements(), 16 * threads), 1024));
  }
  launch(reduce_segments<Policy, kVector, Source, Sink>, grid, stream, t, crew, source, policy,
         sink, slots);
  if (plan.pieces < 2) return;

  // Narrow teams, so that the slots of one huge segment are shared among several blocks.
  const Teams joiners(kVector, layout.width, kVector > 1 ? 1 : 2);
  const Crew join{
      joiners, {layout, joiners, plan.pieces}, {layout, joiners, 0}, uint32_t(part_size(32, 2))};
  launch(join_pieces<Policy, kVector, Sink>,
         grid_of_teams(join.pieces.teams, joiners, kBlock,
                       shared_bytes_to_share_out<Sums>(joiners, kBlock)),
         stream, t, join, policy, sink, slots);
  if constexpr (kIsSoftmax<Sink>) {
    launch(normalise_pieces<Policy, kVector>, grid_of_teams(crew.pieces.teams, teams, threads),
           stream, t, crew, policy, sink, slots);
  }
}

// The pairs that the shape rules allow. No others are compiled.
template <class Policy, class Source, class Value = typename Policy::Value>
inline constexpr bool kReduces =
    std::is_same_v<Source, WinningMessages>
        ? std::is_same_v<Policy, Sum<Value, Value>> && std::is_floating_point_v<Value>
    : std::is_same_v<Source, Messages>
        ? std::is_same_v<Policy, Sum<Value, Value>> || std::is_same_v<Policy, Extreme<Value>> ||
              std::is_same_v<Policy, IntegerMean>
        : !std::is_same_v<typename Policy::Result, Normaliser<Value>>;

template <class Value, int kVector>
void reduce_grouped(const Reduction& p, const GroupedRows& rows, Stream stream) {
  visit_policy<Value, Device::cuda>(p.reducer, [&]<class Policy>(const Policy& policy) {
    std::visit(
        [&]<class Source>(const Source& source) {
          if constexpr (kReduces<Policy, Source>) {
            launch_reduction<kVector>(rows, policy, source, p.output, stream);
          } else {
            throw std::logic_error("the shape rule let through a reduction that has no kernel");
          }
        },
        p.source);
  });
}

template <class Value, int kVector>
void softmax_grouped(const Softmax& p, const GroupedRows& rows, Stream stream) {
  const Normalising<Value, Value> policy{{}, p.reducer.reduce == Reduce::log_softmax};
  launch_reduction<kVector>(rows, policy, PlainRows{p.src}, SoftmaxOutput{p.src, p.output}, stream);
}

}  // namespace fastops::scatter
