// The `sorted_tiles` strategy. A tile is a piece of jobs.cuh, and its block takes every segment in
// it. Further blocks write the empty segments.
#pragma once

#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {

template <class Value>
__device__ __forceinline__ void stage_tile(const Array& src, int64_t first, int count,
                                           Value* tile) {
  constexpr int kVector = 16 / sizeof(Value), kAtOnce = 4;  // as many as a whole tile has
  int64_t offsets[kAtOnce];
  unsigned present = 0;
#pragma unroll
  for (int i = 0; i < kAtOnce; ++i) {
    offsets[i] = (threadIdx.x + i * kBlock) * kVector;
    present |= unsigned{offsets[i] + kVector <= count} << i;
  }
  Pack<Value, kVector> values[kAtOnce];
  load_rows(src, first, offsets, present, values);
#pragma unroll
  for (int i = 0; i < kAtOnce; ++i) {
    if (present & 1 << i) store_pack(tile + offsets[i], values[i]);
  }
  if (const int at = count / kVector * kVector + threadIdx.x; at < count)
    tile[at] = src.get<Value>(first + at);
}

// A thread folds a short range by itself, and the warp takes the long ones in turn.
template <class Policy, class Value>
__device__ __forceinline__ Partial<Policy, 1> fold_in_tile(const Policy& policy, const Value* tile,
                                                           uint32_t start, int width, int column,
                                                           Range range) {
  const auto fold_range = [&](Range rows, int column, int step) {
    auto partial = empty_partial<1>(policy);
#pragma unroll 4
    for (int at = rows.begin - start, end = rows.end - start; at < end; at += step) {
      fold(policy, partial, Pack<Value, 1>{tile[at * width + column]}, start + at);
    }
    return partial;
  };
  const bool is_long = range.end - range.begin > 64;
  auto mine = fold_range(is_long ? Range{start, start} : range, column, 1);
  for (unsigned left = __ballot_sync(kAllLanes, is_long); left; left &= left - 1) {
    const int owner = __ffs(left) - 1, lane = threadIdx.x % kWarp;
    const Range rows{__shfl_sync(kAllLanes, range.begin, owner) + lane,
                     __shfl_sync(kAllLanes, range.end, owner)};
    auto partial = fold_range(rows, __shfl_sync(kAllLanes, column, owner), kWarp);
    merge_lanes(policy, partial, 0, 5);
    if (lane == owner) mine = partial;
  }
  return mine;
}

template <class Policy>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, sizeof(typename Policy::State) <= 8 ? 6 : 4)
    reduce_tiles(const __grid_constant__ Traversal t, const Vectors vectors, int column_bits,
                 uint32_t tiles, const Array src, const Policy policy,
                 const __grid_constant__ Reduced output, Partial<Policy, 1>* slots) {
  using Value = typename Policy::Value;
  const Layout& layout = t.layout;
  const int width = layout.width, column = threadIdx.x & ((1 << column_bits) - 1);
  const uint32_t keys = layout.keys, keys_at_once = kBlock >> column_bits,
                 own_key = threadIdx.x >> column_bits;
  const Place place(layout, vectors, 0, column);
  if (blockIdx.x >= tiles)
    return write_empty_segments<1>(t, column_bits, blockIdx.x - tiles, policy, place, output);

  const Range rows = t.rows_of_piece(blockIdx.x, {0, uint32_t(layout.rows)});
  uint32_t first_key = t.grouping.keys[rows.begin];
  if (first_key >= keys) first_key = rows.begin < t.grouping.offsets[0] ? 0 : keys;  // padding
  Value* tile = shared_memory<Value>();
  stage_tile(src, int64_t{rows.begin} * width, (rows.end - rows.begin) * width, tile);
  if (threadIdx.x == 0) t.owners[blockIdx.x] = kNone;
  __syncthreads();

  while (first_key < keys) {
    const uint32_t key = first_key + own_key, end_key = min_of(first_key + keys_at_once, keys);
    const int64_t next = t.grouping.offsets[end_key];
    const Range segment = key < keys && place.active ? t.range_at_offsets(key) : Range{};
    const Range range{clamp(segment.begin, rows.begin, rows.end),
                      clamp(segment.end, rows.begin, rows.end)};
    const auto partial = fold_in_tile(policy, tile, rows.begin, width, column, range);
    if (range.begin < range.end) {
      if (segment.begin < rows.begin) {
        slots[t.slot(blockIdx.x, true, place)] = partial, t.owners[blockIdx.x] = key;
      } else {
        if (segment.end > rows.end) slots[t.slot(blockIdx.x + 1, false, place)] = partial;
        write_results(layout, output, policy, place, key, partial);
      }
    }
    if (next >= rows.end) return;
    first_key = max_of(end_key, t.grouping.keys[max_of(next, rows.begin)]);  // past any empty ones
  }
}

template <class Policy>
void launch_tiles(const Traversal& t, const CudaPlan& plan, const Policy& policy,
                  const PlainRows& source, const Reduced& output, Partial<Policy, 1>* slots,
                  Stream stream) {
  const int column_bits = plan.teams.column_bits;
  const int64_t others = blocks_for_empty_segments(t.layout, kBlock);
  const int shared = t.layout.width * sizeof(typename Policy::Value) << plan.piece_bits;
  launch(reduce_tiles<Policy>, {plan.pieces + others, kBlock, shared}, stream, t, plan.teams,
         column_bits, plan.pieces, source.values, policy, output, slots);
}

}  // namespace fastops::scatter
