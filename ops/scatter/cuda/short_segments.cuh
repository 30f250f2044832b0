// The `short_segments` strategy: `whole_segments` with all that is rare taken out of the teams'
// path, which is short enough that the instructions before the first load are much of its time.
#pragma once

#include "scatter/cuda/share_out.cuh"
#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {

inline constexpr int kShortVector = 4;

// Out of line, as few calls need it.
template <class Policy, class Source>
__device__ __noinline__ void reduce_long_segments(const Traversal& t, const Teams& teams,
                                                  uint32_t longest, const Source& source,
                                                  const Policy policy, const Reduced& output) {
  const Place place = Place::in_team(t.layout, teams, 0, blockIdx.y);
  const int row_lane_bits = ceil_log2(kBlock) - teams.column_bits;
  const uint32_t first = blockIdx.x << row_lane_bits;
  for (uint32_t key = first; key < min_of<int64_t>(first + (1 << row_lane_bits), t.layout.keys);
       ++key) {
    const Range range = t.range_at_offsets(key);
    if (range.end - range.begin <= longest) continue;
    const Turns turns(range.begin, range.end, threadIdx.x >> teams.column_bits, row_lane_bits);
    auto partial = fold_rows<kShortVector, true>(t, source, policy, teams, place, turns);
    merge_lanes(policy, partial, teams.column_bits, 5);
    merge_warps(policy, partial, teams.column_bits, shared_memory<decltype(partial)>());
    if (place.active && threadIdx.x < teams.column_lanes())
      write_results<true>(t.layout, output, policy, place, key, partial);
  }
}

// blockIdx.y is the slice.
template <class Policy, class Source, bool kUsual>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, sizeof(typename Policy::State) == 4 && kUsual &&
                                                      (std::is_same_v<Source, PlainRows> ||
                                                       std::is_same_v<Source, Messages>)
                                                  ? 8
                                                  : 6)
    reduce_short_segments(const __grid_constant__ Traversal t, const __grid_constant__ Teams teams,
                          uint32_t longest, const __grid_constant__ Source source,
                          const Policy policy, const __grid_constant__ Reduced output) {
  const uint32_t key = (blockIdx.x * kBlock + threadIdx.x) >> teams.column_bits,
                 keys = t.layout.keys;
  const Range range = t.range_at_offsets(min_of(key, keys - 1));
  const bool too_long = range.end - range.begin > longest, takes = key < keys && !too_long;
  const Place place = typed<kUsual>(Place::in_team(t.layout, teams, 0, blockIdx.y));
  auto partial = empty_partial<kShortVector>(policy);
  visit_rows<float, kShortVector, std::is_same_v<Policy, Extreme<float>>, true>(
      t.layout, t.grouping, typed<kUsual>(source), teams, place,
      {range.begin, takes ? range.end : range.begin, 0, 0},
      [&](const auto& batch) {
#pragma unroll
        for (int i = 0; i < batch.kRows; ++i) {
          if (batch.has(i)) fold(policy, partial, batch.values[i], batch.rows[i]);
        }
      },
      [] {});
  if (takes && place.active)
    write_results<true>(t.layout, typed<kUsual>(output), policy, place, key, partial);
  if (__syncthreads_or(too_long)) reduce_long_segments(t, teams, longest, source, policy, output);
}

template <class Policy, class Source>
void launch_short_segments(const Traversal& t, const CudaPlan& plan, const Policy& policy,
                           const Source& source, const Reduced& output, Stream stream) {
  const Teams& teams = plan.teams;
  Grid grid =
      grid_of_teams(t.layout.keys, teams, kBlock,
                    shared_bytes_to_share_out<Partial<Policy, kShortVector>>(teams, kBlock));
  grid.layers = teams.row_slices();
  launch(is_usual(source, teams) ? reduce_short_segments<Policy, Source, true>
                                 : reduce_short_segments<Policy, Source, false>,
         grid, stream, t, teams, plan.longest_for_a_team, source, policy, output);
}

}  // namespace fastops::scatter
