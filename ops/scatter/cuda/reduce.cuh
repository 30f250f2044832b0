// The reduction of grouped rows, for any source, policy and sink. The order of every sum follows
// from the shapes and the grouping alone. jobs.cuh says how long segments are cut.
#pragma once

#include "core/strategy.h"
#include "scatter/cuda/even_tiles.cuh"
#include "scatter/cuda/join.cuh"
#include "scatter/cuda/passes.h"
#include "scatter/cuda/short_segments.cuh"
#include "scatter/cuda/streams.cuh"
#include "scatter/cuda/tiles.cuh"

namespace fastops::scatter {

// The teams of the pieces come first, as they have the most to do.
struct Crew {
  Teams teams;
  Numbering pieces, segments;
  uint32_t longest_for_a_team;
};

template <class Policy, int kVector>
inline constexpr int kBlocksOnMultiprocessor = sizeof(Partial<Policy, kVector>) <= 36 ? 4 : 2;

template <class Policy, int kVector, class Source, class Sink>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, kBlocksOnMultiprocessor<Policy, kVector>)
    reduce_segments(const __grid_constant__ Traversal t, const __grid_constant__ Crew crew,
                    const __grid_constant__ Source source, const Policy policy,
                    const __grid_constant__ Sink sink, Partial<Policy, kVector>* slots) {
  using Sums = Partial<Policy, kVector>;
  const Teams& teams = crew.teams;
  if constexpr (kIsSoftmax<Sink>) write_padding(t, sink, policy);

  const auto describe = [&](int team_of_block) {
    const int64_t team = int64_t{blockIdx.x} * (blockDim.x >> teams.bits()) + team_of_block;
    const bool of_piece = team < crew.pieces.teams;
    const auto [copy, unit, row_slice] = of_piece
                                             ? crew.pieces.split(teams, team)
                                             : crew.segments.split(teams, team - crew.pieces.teams);
    Task task{{}, Place::in_team(t.layout, teams, copy, row_slice)};
    if (of_piece) {
      task.job = t.segment_of_piece(unit);
      if (task.place.vector == 0)
        t.owners[unit] = task.job.kind == Job::piece ? task.job.key : kNone;
      if (task.job.kind == Job::piece) task.job.range = t.rows_of_piece(unit, task.job.range);
    } else if (team - crew.pieces.teams < crew.segments.teams) {
      task.job = t.segment_job(unit);
    }
    return task;
  };

  const auto fold_task = [&](const Task& task, const Turns& turns) {
    return fold_rows<kVector>(t, source, policy, teams, task.place, turns);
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
  share_out(policy, teams, crew.longest_for_a_team, describe, fold_task, finish);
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
  const Place place = Place::in_team(t.layout, teams, copy, row_slice);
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

// Those that have strategies of their own for wide rows.
template <class Policy>
inline constexpr bool kIsCommon =
    std::is_same_v<Policy, Sum<float, float>> || std::is_same_v<Policy, Extreme<float>>;

template <int kVector, class Policy, class Source, class Sink>
void launch_reduction(const GroupedRows& rows, const Policy& policy, const Source& source,
                      const Sink& sink, Stream stream) {
  using Sums = Partial<Policy, kVector>;
  const Layout& layout = rows.layout;
  const CudaPlan& plan = rows.plan;
  const Traversal t(layout, rows.grouping, plan, rows.buffers.owners);
  Sums* slots = reinterpret_cast<Sums*>(rows.buffers.partials);
  if constexpr (kVector == 1 && std::is_same_v<Source, PlainRows> && !kIsSoftmax<Sink>) {
    if (plan.strategy == CudaStrategy::sorted_tiles) {
      launch_tiles(t, plan, policy, source, sink, slots, stream);
      return join_pieces(t, plan, policy, sink, slots, stream);
    }
  }
  if constexpr (kVector == kStreamVector && kIsCommon<Policy>) {
    if (plan.strategy == CudaStrategy::even_tiles)
      return launch_evenly(t, plan, policy, source, sink, stream);
    if (plan.strategy == CudaStrategy::short_segments)
      return launch_short_segments(t, plan, policy, source, sink, stream);
    if (plan.strategy == CudaStrategy::row_streams) {
      launch_streams(t, plan, policy, source, sink, slots, stream);
      return join_pieces(t, plan, policy, sink, slots, stream);
    }
  }
  const Teams& teams = plan.teams;
  const Crew crew{
      teams, {layout, teams, plan.pieces}, {layout, teams, t.units()}, plan.longest_for_a_team};

  // A block stays until its slowest team is done, so without a use for large ones they are small.
  const int threads = t.cuts ? 64 : kBlock;
  Grid grid = grid_of_teams(crew.pieces.teams + crew.segments.teams, teams, threads,
                            t.cuts ? 0 : shared_bytes_to_share_out<Sums>(teams, threads));
  if (kIsSoftmax<Sink>) {  // enough for any padding
    grid.blocks = max_of(grid.blocks, min_of(ceil_div(layout.row_elements(), 16 * threads), 1024));
  }
  launch(reduce_segments<Policy, kVector, Source, Sink>, grid, stream, t, crew, source, policy,
         sink, slots);
  if (plan.pieces < 2) return;
  join_pieces(t, plan, policy, sink, slots, stream);
  if constexpr (kIsSoftmax<Sink>) {
    launch(normalise_pieces<Policy, kVector>, grid_of_teams(crew.pieces.teams, teams, threads),
           stream, t, crew, policy, sink, slots);
  }
}

// The pairs that the shape rules allow. No others are compiled.
template <class Policy, class Source, class Value = typename Policy::Value>
inline constexpr bool kReduces =
    std::is_same_v<Source, WinningMessages> || std::is_same_v<Source, Products>
        ? std::is_same_v<Policy, Sum<Value, Value>> && std::is_floating_point_v<Value>
    : std::is_same_v<Source, Messages>
        ? std::is_same_v<Policy, Sum<Value, Value>> || std::is_same_v<Policy, Extreme<Value>> ||
              std::is_same_v<Policy, IntegerMean> || std::is_same_v<Policy, WideMean>
        : std::is_same_v<Source, PlainRows>;

template <class Value, int kVector>
void reduce_grouped(const Reduction& p, const Source& rows_source, const GroupedRows& rows,
                    Stream stream) {
  visit_policy<Value, Device::cuda>(p.reducer, [&]<class Policy>(const Policy& policy) {
    std::visit(
        [&]<class Kind>(const Kind& source) {
          if constexpr (kReduces<Policy, Kind>) {
            launch_reduction<kVector>(rows, policy, source, p.output, stream);
          } else {
            throw std::logic_error("the shape rule let through a reduction that has no kernel");
          }
        },
        rows_source);
  });
}

template <class Value, int kVector>
void softmax_grouped(const Softmax& p, const GroupedRows& rows, Stream stream) {
  launch_reduction<kVector>(rows, Normalising<Value, Value>::of(p.reducer), PlainRows{p.src()},
                            SoftmaxOutput{p.src(), p.output}, stream);
}

}  // namespace fastops::scatter
