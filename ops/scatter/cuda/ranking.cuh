// A stable counting sort within one block. Each warp takes a contiguous share of the items, counts
// their digits, learns where its first item of each digit goes, and then places them in order.
#pragma once

#include "core/cuda/launch.cuh"
#include "scatter/layout.h"

namespace fastops::scatter {

struct Item {
  uint32_t key, row;
};

class Ranking {
 public:
  // The counters take 32 KB, and there is a thread for each digit.
  static int threads_for(int digits) { return digits <= 256 ? 1024 : 512; }
  static int shared_bytes(int digits) {
    return (threads_for(digits) / kWarp * digits + 2 * kWarp) * sizeof(uint32_t);
  }

  // The block has items [begin, end).
  __device__ __forceinline__ Ranking(int64_t begin, int64_t end, int digits)
      : digits_(digits), counters_(shared_memory<uint32_t>() + 2 * kWarp) {
    const int warps = blockDim.x / kWarp, warp = threadIdx.x / kWarp;
    const uint32_t size = end - begin, each = (size / (warps * kWarp) + 1) * kWarp;
    begin_ = begin + min_of(int64_t{warp} * each, size);
    size_ = min_of<int64_t>(each, end - begin_);
    mine_ = counters_ + warp * digits;
    for (int digit = lane(); digit < digits; digit += kWarp) mine_[digit] = 0;
    __syncwarp();
  }

  // Calls `body(item, exists)` in step over the warp's share.
  template <class Read, class Body>
  __device__ __forceinline__ void for_items(Read read, Body body) const {
    constexpr int kAtOnce = 8;
    for (uint32_t done = 0; done < size_; done += kAtOnce * kWarp) {
      typename Read::Raw raw[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        raw[i] = read.load(begin_ + min_of(done + i * kWarp + lane(), size_ - 1));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t step = done + i * kWarp;
        if (step < size_) body(read.item(begin_ + step + lane(), raw[i]), step + lane() < size_);
      }
    }
  }

  __device__ __forceinline__ void count(uint32_t digit) const { atomicAdd(mine_ + digit, 1); }

  // After a barrier. The block's items with this thread's digit; 0 if it has none.
  __device__ __forceinline__ uint32_t total() const {
    uint32_t sum = 0;
    if (threadIdx.x >= digits_) return 0;
#pragma unroll 8
    for (int warp = 0; warp < blockDim.x / kWarp; ++warp)
      sum += counters_[warp * digits_ + threadIdx.x];
    return sum;
  }

  // The sum of `count` over the threads before this one, and of `before_all` over all threads. The
  // whole block calls it, once.
  static __device__ __forceinline__ uint32_t start_of_digit(uint32_t count, uint32_t before_all) {
    uint32_t* of_warps = shared_memory<uint32_t>();
    const uint32_t through = sum_through_lane(count), others = sum_through_lane(before_all);
    const int warp = threadIdx.x / kWarp;
    if (lane() == kWarp - 1) of_warps[warp] = through, of_warps[kWarp + warp] = others;
    __syncthreads();
    const uint32_t earlier =
        sum_through_lane((lane() < warp ? of_warps[lane()] : 0) +
                         (lane() < blockDim.x / kWarp ? of_warps[kWarp + lane()] : 0));
    return __shfl_sync(kAllLanes, earlier, kWarp - 1) + through - count;
  }

  // `start` is where the block's first item with this thread's digit goes.
  __device__ __forceinline__ void start_at(uint32_t start) const {
#pragma unroll 8
    for (int warp = 0; threadIdx.x < digits_ && warp < blockDim.x / kWarp; ++warp) {
      uint32_t& counter = counters_[warp * digits_ + threadIdx.x];
      const uint32_t count = counter;
      counter = start, start += count;
    }
    __syncthreads();
  }

  // The position of each lane's item, if `wanted`. Lanes find their equals bit by bit.
  __device__ __forceinline__ uint32_t place(uint32_t digit, int digit_bits, bool wanted) const {
    unsigned equals = __ballot_sync(kAllLanes, wanted);
    if (equals == 0) return 0;
#pragma unroll 1
    for (int bit = 0; bit < digit_bits; ++bit) {
      const bool set = digit >> bit & 1;
      equals &= __ballot_sync(kAllLanes, set) ^ (set ? 0 : kAllLanes);
    }
    const uint32_t position = wanted ? mine_[digit] + __popc(equals & ((1u << lane()) - 1)) : 0;
    __syncwarp();
    if (wanted && equals >> lane() == 1) mine_[digit] = position + 1;
    __syncwarp();
    return position;
  }

 private:
  static __device__ __forceinline__ int lane() { return threadIdx.x % kWarp; }
  static __device__ __forceinline__ uint32_t sum_through_lane(uint32_t value) {
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const uint32_t earlier = __shfl_up_sync(kAllLanes, value, distance);
      if (lane() >= distance) value += earlier;
    }
    return value;
  }

  int digits_;
  uint32_t *counters_, *mine_;
  uint32_t begin_, size_;
};

}  // namespace fastops::scatter
