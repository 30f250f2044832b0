// The `even_tiles` strategy. A block takes the segments that start in its *tile* of the grouped
// rows. Each row lane folds a few neighbouring rows, whatever their keys, so all loads are in
// flight at once. The lane in which a segment starts then adds the *heads* of the lanes that it
// runs into.
//
//   lanes      |   0   |   1   |   2   |   3   |
//   segments   --)[-)[-----------------)[------------)
//                    own  head    head   own    the *spill*, which the whole block takes
//
// The last lanes start no segment, so that few tiles have a spill.
#pragma once

#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {

inline constexpr int kEvenVector = 4;
using EvenBatch = Batch<float, kEvenVector>;

// Reads those of the rows from `first` on that have a bit in `wanted`.
template <class Source>
__device__ __forceinline__ EvenBatch read_neighbours(const Traversal& t, const Source& source,
                                                     const Place& place, uint32_t first,
                                                     unsigned wanted) {
  const uint32_t rows = t.layout.rows;
  EvenBatch batch;
  batch.present = 0;
#pragma unroll
  for (int i = 0; i < batch.kRows; ++i)
    batch.rows[i] = t.grouping.row_at(min_of(first + i, rows - 1));
#pragma unroll
  for (int i = 0; i < batch.kRows; ++i) batch.present |= unsigned{batch.rows[i] < rows} << i;
  batch.present &= place.active ? wanted : 0;
  if constexpr (std::is_base_of_v<Messages, Source>) {
    if (source.weights) batch.load_weights(source, place);
  }
  batch.locate(t.layout, source);
  batch.load(source, place);
  return batch;
}

// The whole block calls it, and every thread gets the sums of its columns. Out of line, as few
// tiles need it.
template <class Policy, class Source, class Sums = Partial<Policy, kEvenVector>>
__device__ __noinline__ Sums fold_spill(const Traversal& t, const Teams& teams, Range spill,
                                        const Source& source, const Policy policy, Sums* shared) {
  const Place place = Place::in_team(t.layout, teams, 0, blockIdx.y);
  const uint32_t step = (kBlock >> teams.column_bits) * EvenBatch::kRows;
  Sums total = empty_partial<kEvenVector>(policy);
#pragma unroll 1
  for (uint32_t first = spill.begin + (threadIdx.x >> teams.column_bits) * EvenBatch::kRows;
       first < spill.end; first += step) {
    const unsigned wanted = (1 << min_of<uint32_t>(spill.end - first, EvenBatch::kRows)) - 1;
    const EvenBatch batch = read_neighbours(t, source, place, first, wanted);
    Sums recent = empty_partial<kEvenVector>(policy);
#pragma unroll
    for (int i = 0; i < batch.kRows; ++i) {
      if (batch.has(i)) fold(policy, recent, batch.values[i], batch.rows[i]);
    }
    total = merged(policy, total, recent);
  }
  merge_lanes(policy, total, teams.column_bits, 5);
  merge_warps(policy, total, teams.column_bits, shared);
  return total;
}

// `owned` rows of a tile may start a segment. blockIdx.y is the slice.
template <class Policy, class Source>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, 4)
    reduce_evenly(const __grid_constant__ Traversal t, const __grid_constant__ Teams teams,
                  uint32_t tiles, uint32_t owned, const __grid_constant__ Source source,
                  const Policy policy, const __grid_constant__ Reduced output) {
  using Sums = Partial<Policy, kEvenVector>;
  constexpr int kRows = EvenBatch::kRows;
  const Place place = Place::in_team(t.layout, teams, 0, blockIdx.y);
  if (blockIdx.x >= tiles) {
    return write_empty_segments<kEvenVector>(t, teams.column_bits, blockIdx.x - tiles, policy,
                                             place, output);
  }

  const uint32_t rows = t.layout.rows, start = blockIdx.x * owned;
  const uint32_t first = start + (threadIdx.x >> teams.column_bits) * kRows;
  const uint32_t tile_end = start + (kBlock >> teams.column_bits) * kRows;
  const auto key_at = [&](uint32_t at) { return at < rows ? t.grouping.keys[at] : kNone; };
  const uint32_t foreign_key = key_at(start - 1), last_key = key_at(start + owned - 1);
  const uint32_t key_before = key_at(first - 1), key_after_tile = key_at(tile_end);
  uint32_t keys[kRows + 1];
#pragma unroll
  for (int i = 0; i <= kRows; ++i) keys[i] = key_at(first + i);
  const auto is_own = [&](uint32_t key, uint32_t at) -> bool {
    return (key < t.layout.keys) & (key != foreign_key) & (at < start + owned || key == last_key);
  };
  unsigned own = 0;
#pragma unroll
  for (int i = 0; i < kRows; ++i) own |= unsigned{is_own(keys[i], first + i)} << i;
  const uint32_t tail_key = keys[kRows - 1];
  const bool runs_on = own >> (kRows - 1) && tail_key == keys[kRows];
  const uint32_t tail_end = runs_on ? t.range_at_offsets(tail_key).end : 0;
  const EvenBatch batch = read_neighbours(t, source, place, first, own);

  Sums *heads = shared_memory<Sums>(), partial = empty_partial<kEvenVector>(policy), head = partial;
  bool in_head = keys[0] == key_before;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (batch.has(i)) fold(policy, partial, batch.values[i], batch.rows[i]);
    if (keys[i] == keys[i + 1]) continue;
    if (in_head) {
      head = partial;
    } else if (own & 1 << i && place.active) {
      write_results<true>(t.layout, output, policy, place, keys[i], partial);
    }
    partial = empty_partial<kEvenVector>(policy), in_head = false;
  }
  heads[threadIdx.x] = in_head ? partial : head;
  __syncthreads();

  const bool has_tail = runs_on && !in_head && place.active;
  if (has_tail) {
    const uint32_t end = min_of(tail_end, tile_end);
#pragma unroll 4
    for (uint32_t at = first + kRows, thread = threadIdx.x; at < end; at += kRows)
      partial = merged(policy, partial, heads[thread += teams.column_lanes()]);
  }
  if (is_own(key_after_tile, tile_end)) {
    const Range spill{tile_end, t.range_at_offsets(last_key).end};
    const Sums rest = fold_spill(t, teams, spill, source, policy, heads);
    if (tail_key == last_key) partial = merged(policy, partial, rest);
  }
  if (has_tail) write_results<true>(t.layout, output, policy, place, tail_key, partial);
}

template <class Policy, class Source>
void launch_evenly(const Traversal& t, const CudaPlan& plan, const Policy& policy,
                   const Source& source, const Reduced& output, Stream stream) {
  const Teams& teams = plan.teams;
  const int lanes = kBlock >> teams.column_bits;
  const uint32_t owned = part_size(lanes - lanes / 8, 2) * EvenBatch::kRows;
  const int64_t tiles = ceil_div(t.layout.rows, owned);
  const Grid grid{tiles + blocks_for_empty_segments(t.layout, kBlock), kBlock,
                  kBlock * int{sizeof(Partial<Policy, kEvenVector>)}, int(teams.row_slices())};
  launch(reduce_evenly<Policy, Source>, grid, stream, t, teams, tiles, owned, source, policy,
         output);
}

}  // namespace fastops::scatter
