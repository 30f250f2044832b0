// The `row_streams` strategy. A team takes one piece of jobs.cuh together with the segments that
// start in it, up to their ends or their cuts. Those rows follow each other in the grouping, so
// every batch is full, however short the segments. A block first looks up all its teams' rows.
#pragma once

#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {

inline constexpr int kStreamVector = 4;

struct __align__(16) StagedRow {
  uint32_t line;  // of the values; kNone for no row
  uint32_t row;
  float weight;   // if the heads share one
  uint32_t ends;  // the key whose last row this is, or kNone
};

// Each step's loads are issued together, since a step must wait for the one before.
template <class Source>
__device__ __forceinline__ void stage_rows(const Traversal& t, const Source& source, uint32_t start,
                                           int count, StagedRow* staged) {
  constexpr int kAtOnce = 3;
  const uint32_t rows = t.layout.rows, keys = t.layout.keys;
  for (int first = threadIdx.x; first < count; first += kAtOnce * CudaPlan::kStreamThreads) {
    uint32_t positions[kAtOnce], own_keys[kAtOnce], next_keys[kAtOnce], order[kAtOnce];
    int64_t lines[kAtOnce];
    Pack<float, 1> weights[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const uint32_t at = positions[i] =
          start + min_of(first + i * CudaPlan::kStreamThreads, count - 1);
      own_keys[i] = t.grouping.keys[at],
      next_keys[i] = at + 1 < rows ? t.grouping.keys[at + 1] : kNone;
      order[i] = t.grouping.row_at(at);
    }
    if constexpr (std::is_base_of_v<Messages, Source>) {
      int64_t edges[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        edges[i] = source.lined_up ? positions[i] : min_of(order[i], rows - 1);
        lines[i] = source.source[edges[i]];
      }
      if (source.weights && source.heads == 1)
        load_rows(source.weights, 0, edges, kAllLanes, weights);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      bool exists = own_keys[i] < keys && order[i] < rows;
      if constexpr (std::is_base_of_v<Messages, Source>) {
        exists &= in_range(lines[i], source.nodes);
      } else {
        lines[i] = order[i];
      }
      if (first + i * CudaPlan::kStreamThreads >= count) break;
      staged[positions[i] - start] = {
          exists ? uint32_t(lines[i]) : kNone, order[i], weights[i][0],
          own_keys[i] < keys && own_keys[i] != next_keys[i] ? own_keys[i] : kNone};
    }
  }
}

template <class Source>
__device__ __forceinline__ Source shifted(Source source, int64_t columns) {
  visit_stored<float>(source.values.dtype, [&]<class T>(T) {
    source.values.data = held(source.values.template as<T>() + columns);
  });
  if constexpr (std::is_same_v<Source, Products>) {
    visit_stored<float>(source.factors.dtype, [&]<class T>(T) {
      source.factors.data = source.factors.template as<T>() + columns;
    });
  }
  if constexpr (std::is_same_v<Source, WinningMessages>)
    source.winners = held(source.winners + columns);
  return source;
}

// The rows of one team.
struct Stretch {
  Range range;
  uint32_t owner = kNone;  // the key of a segment that is past its cut where the range begins
  bool is_cut = false;     // the range ends inside a segment

  __device__ __forceinline__ Stretch(const Traversal& t, uint32_t piece) {
    const Range own = range = t.rows_of_piece(piece, {0, uint32_t(t.layout.rows)});
    const uint32_t keys = t.layout.keys, first_key = t.grouping.keys[own.begin];
    const uint32_t last_key = t.grouping.keys[own.end - 1];
    const Range first = t.range_at_offsets(min_of(first_key, keys - 1));
    const Range last = t.range_at_offsets(min_of(last_key, keys - 1));
    if (first_key < keys && first.begin < own.begin && own.begin < first.end) {
      if (t.cut_of(first) <= own.begin) {
        owner = first_key;
      } else {
        range.begin = min_of(first.end, own.end);  // an earlier team has those
      }
    }
    if (last_key < keys && own.begin <= last.begin && last.begin < own.end) {
      range.end = max_of<int64_t>(min_of(t.cut_of(last), last.end), own.end);
    }
    is_cut = last_key < keys && range.begin < range.end && range.end < last.end;
  }
};

// blockIdx.y is the slice, so the GPU works through one slice of all the nodes before the next.
template <class Policy, class Source, bool kUsual>
__global__ void FASTOPS_LAUNCH_BOUNDS(CudaPlan::kStreamThreads, 8)
    reduce_streams(const __grid_constant__ Traversal t, const __grid_constant__ Teams teams,
                   uint32_t pieces, const __grid_constant__ Source any_source, const Policy policy,
                   const __grid_constant__ Reduced any_output,
                   Partial<Policy, kStreamVector>* slots) {
  const Source source = typed<kUsual>(any_source);
  const Reduced output = typed<kUsual>(any_output);
  const Layout& layout = t.layout;
  const Place place = typed<kUsual>(Place::in_team(layout, teams, 0, blockIdx.y));
  const int team_count = CudaPlan::kStreamThreads >> teams.column_bits,
            team = threadIdx.x >> teams.column_bits;
  const uint32_t first_piece = blockIdx.x * team_count, piece = first_piece + team;
  if (first_piece >= pieces) {
    const uint32_t block = blockIdx.x - ceil_div(pieces, team_count);
    return write_empty_segments<kStreamVector>(t, teams.column_bits, block, policy, place, output);
  }

  const uint32_t start = first_piece << t.piece_bits;
  StagedRow* staged = shared_memory<StagedRow>();
  const Stretch stretch(t, min_of(piece, pieces - 1));
  stage_rows(t, source, start, min_of(layout.rows - start, (team_count + 1) << t.piece_bits),
             staged);
  __syncthreads();
  if (piece >= pieces || !place.active) return;
  if (place.vector == 0) t.owners[piece] = stretch.owner;

  const Source own_columns = shifted(source, place.column);
  Place at_first_column = place;
  at_first_column.in_rows = 0;
  auto partial = empty_partial<kStreamVector>(policy);
  bool fills_own_slot = stretch.owner != kNone;
  Batch<float, kStreamVector> batch;
  for (int at = stretch.range.begin - start, end = stretch.range.end - start; at < end;
       at += batch.kRows) {
    uint32_t ends[batch.kRows];
    batch.present = 0;
#pragma unroll
    for (int i = 0; i < batch.kRows; ++i) {
      StagedRow row = staged[at + i];
      if (i > 0 && at + i >= end) row.line = row.ends = kNone;
      batch.present |= unsigned{row.line != kNone} << i;
      batch.offsets[i] = uint64_t{row.line} * uint32_t(layout.width);
      batch.rows[i] = row.row, batch.weights[i] = {row.weight}, ends[i] = row.ends;
    }
    if constexpr (std::is_base_of_v<Messages, Source>) {
      if (source.heads > 1) batch.load_weights(source, place);
    }
    batch.load(own_columns, at_first_column);
#pragma unroll
    for (int i = 0; i < batch.kRows; ++i) {
      if (batch.has(i)) fold(policy, partial, batch.values[i], batch.rows[i]);
      if (ends[i] == kNone) continue;
      if (fills_own_slot) {
        slots[t.slot(piece, true, place)] = partial, fills_own_slot = false;
      } else {
        write_results<true>(layout, output, policy, place, ends[i], partial);
      }
      partial = empty_partial<kStreamVector>(policy);
    }
  }
  if (fills_own_slot || stretch.is_cut) {
    slots[t.slot(fills_own_slot ? piece : stretch.range.end >> t.piece_bits, fills_own_slot,
                 place)] = partial;
  }
}

template <class Policy, class Source>
void launch_streams(const Traversal& t, const CudaPlan& plan, const Policy& policy,
                    const Source& source, const Reduced& output,
                    Partial<Policy, kStreamVector>* slots, Stream stream) {
  constexpr int kThreads = CudaPlan::kStreamThreads;
  const Teams& teams = plan.teams;
  const int team_count = kThreads >> teams.column_bits;
  const int staged = ((team_count + 1) << plan.piece_bits) + 4;  // a batch reads past the last
  const Grid grid{ceil_div(plan.pieces, team_count) + blocks_for_empty_segments(t.layout, kThreads),
                  kThreads, staged * int{sizeof(StagedRow)}, int(teams.row_slices())};
  launch(is_usual(source, teams) ? reduce_streams<Policy, Source, true>
                                 : reduce_streams<Policy, Source, false>,
         grid, stream, t, teams, plan.pieces, source, policy, output, slots);
}

}  // namespace fastops::scatter
