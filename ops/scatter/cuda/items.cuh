// What the GPU's sorts share: reading the index, and ranking items within a warp and a block.
#pragma once

#include "core/cuda/launch.cuh"
#include "scatter/cuda/passes.h"

namespace fastops::scatter {

// Gives a row's key in two steps, so that many loads can be in flight. Padding has the key after
// the last.
template <class Index, bool kFlat>
struct KeyReader {
  using Entry = Index;
  const Membership& members;

  __device__ __forceinline__ Entry load(uint32_t row) const {
    if constexpr (!kFlat) return members.index[row];
    return static_cast<const Index*>(members.index.data)[row];
  }
  __device__ __forceinline__ uint32_t key(uint32_t row, Entry segment) const {
    const Layout& layout = members.layout;
    if constexpr (!kFlat) return min_of(layout.key(row, segment), layout.keys);
    return min_of<std::make_unsigned_t<Index>>(segment, layout.keys);
  }
};

template <class Body>
__device__ __forceinline__ void visit_keys(const Membership& members, Body body) {
  if (!members.layout.flat) return body(KeyReader<int64_t, false>{members});
  members.index.is_64 ? body(KeyReader<int64_t, true>{members})
                      : body(KeyReader<int32_t, true>{members});
}

__device__ __forceinline__ void inspect(const Layout& layout, const Inspection& inspection,
                                        uint32_t row, int64_t segment, uint32_t key) {
  if (inspection.alarm && segment >= layout.segments) *inspection.alarm = 1;
  if (inspection.checked_index) inspection.checked_index[row] = key < layout.keys ? key : kNone;
}

__device__ __forceinline__ int lane_of_thread() { return threadIdx.x % kWarp; }

// Counts the `wanted` lanes' digits in the warp's own `counters`, and returns what each lane's
// counter was at its turn. Lanes find their equals bit by bit.
template <class Counter>
__device__ __forceinline__ uint32_t take_turn(Counter* counters, uint32_t digit, int bits,
                                              bool wanted) {
  unsigned equals = __ballot_sync(kAllLanes, wanted);
  for (int bit = 0; bit < bits; ++bit) {
    const bool set = digit & 1 << bit;
    equals &= __ballot_sync(kAllLanes, set) ^ (set ? 0 : kAllLanes);
  }
  const int lane = lane_of_thread();
  const uint32_t turn = wanted ? counters[digit] + __popc(equals & ((1u << lane) - 1)) : 0;
  __syncwarp();
  if (wanted && equals >> lane == 1) counters[digit] = turn + 1;
  __syncwarp();
  return turn;
}

// `counters` is [warp][digit]. Makes those of this thread's digit count the warps before them
// instead, and returns their total.
template <class Counter>
__device__ __forceinline__ uint32_t accumulate_over_warps(Counter* counters, int digits,
                                                          int warps) {
  if (threadIdx.x >= digits) return 0;
  uint32_t total = 0;
#pragma unroll 1
  for (int first = 0; first < warps; first += 4) {
    uint32_t counts[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) counts[i] = counters[(first + i) * digits + threadIdx.x];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      counters[(first + i) * digits + threadIdx.x] = total, total += counts[i];
  }
  return total;
}

// Two sums at once, in the halves of one word.
struct BlockSums {
  uint2 before, total;  // over the threads before this one, and over all

  // The whole block calls it, once.
  __device__ __forceinline__ BlockSums(uint32_t x, uint32_t y) {
    __shared__ uint64_t of_warps[kWarp];
    const uint64_t mine = uint64_t{y} << 32 | x, in_warp = through_lane(mine);
    const int warp = threadIdx.x / kWarp;
    if (lane_of_thread() == kWarp - 1) of_warps[warp] = in_warp;
    __syncthreads();
    const uint64_t through =
        through_lane(lane_of_thread() < blockDim.x / kWarp ? of_warps[lane_of_thread()] : 0);
    before = halves(__shfl_sync(kAllLanes, through, warp) - of_warps[warp] + in_warp - mine);
    total = halves(__shfl_sync(kAllLanes, through, kWarp - 1));
  }

 private:
  static __device__ __forceinline__ uint2 halves(uint64_t word) {
    return {uint32_t(word), uint32_t(word >> 32)};
  }
  static __device__ __forceinline__ uint64_t through_lane(uint64_t value) {
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const uint64_t earlier = __shfl_up_sync(kAllLanes, value, distance);
      if (lane_of_thread() >= distance) value += earlier;
    }
    return value;
  }
};

// The first two strategies of CudaSort.
void sort_by_key_ranges(const Membership& members, const CudaSort& sort, const SortedRows& sorted,
                        int64_t* offsets, const Inspection& inspection, Stream stream);
void sort_by_digits(const Membership& members, const CudaSort& sort,
                    const CudaSort::Buffers& buffers, const SortedRows& sorted,
                    const Inspection& inspection, Stream stream);

}  // namespace fastops::scatter
