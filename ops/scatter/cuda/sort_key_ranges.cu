// A whole grouping in one launch. A block owns a range of keys, and reads the whole index: it
// counts the rows of each of its keys, and those with a lower key, which come before them all. Each
// warp takes a contiguous share of the rows, so the sort is stable.
#include "scatter/cuda/items.cuh"

namespace fastops::scatter {
namespace {

constexpr int kAtOnce = 8;

__global__ void __launch_bounds__(1024)
    sort_key_ranges(const __grid_constant__ Membership members, const CudaSort sort,
                    SortedRows sorted, int64_t* offsets, Inspection inspection) {
  const Layout& layout = members.layout;
  const uint32_t rows = layout.rows, low = blockIdx.x * sort.digits;
  const int warps = blockDim.x / kWarp, steps = ceil_div(rows, blockDim.x);
  const uint32_t first = threadIdx.x / kWarp * steps * kWarp + lane_of_thread();
  const uint32_t end = min_of(first + steps * kWarp, rows);
  uint32_t* counters = shared_memory<uint32_t>();  // [warp][key]
  uint32_t* mine = counters + threadIdx.x / kWarp * sort.digits;
  for (int digit = lane_of_thread(); digit < sort.digits; digit += kWarp) mine[digit] = 0;
  __syncwarp();

  visit_keys(members, [&]<class Reader>(Reader read) {
    uint32_t lower = 0;
    uint64_t own_steps = 0;  // at which the warp has a row of this block
#pragma unroll 1
    for (int done = 0; done < steps; done += kAtOnce) {
      typename Reader::Entry entries[kAtOnce];
      const uint32_t start = first + done * kWarp;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        entries[i] = start + i * kWarp < end ? read.load(start + i * kWarp) : -1;
      uint32_t own = 0;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t key = read.key(start + i * kWarp, entries[i]);
        lower += key < low;
        const bool is_own = key - low < sort.digits && start + i * kWarp < end;
        if (is_own) atomicAdd(mine + key - low, 1);
        own |= __any_sync(kAllLanes, is_own) << i;
      }
      own_steps |= uint64_t{own} << done;
    }
    __syncthreads();

    __shared__ uint32_t starts[1 << CudaSort::kMostDigitBits];
    const BlockSums sums(accumulate_over_warps(counters, sort.digits, warps), lower);
    if (threadIdx.x < sort.digits) {
      const uint32_t start = starts[threadIdx.x] = sums.total.y + sums.before.x;
      if (offsets && low + threadIdx.x <= layout.keys) offsets[low + threadIdx.x] = start;
    }
    __syncthreads();

    // Every row is some block's own, and that block inspects it.
    for (; own_steps; own_steps &= own_steps - 1) {
      const int step = __ffsll(own_steps) - 1;
      const uint32_t row = first + step * kWarp;
      const typename Reader::Entry entry = row < end ? read.load(row) : -1;
      const uint32_t key = read.key(row, entry);
      const bool own = row < end && key - low < sort.digits;
      const uint32_t turn = take_turn(mine, key - low, sort.digit_bits, own);
      if (!own) continue;
      sorted.keys[starts[key - low] + turn] = key, sorted.order[starts[key - low] + turn] = row;
      inspect(layout, inspection, row, entry, key);
    }
  });
}

}  // namespace

void sort_by_key_ranges(const Membership& members, const CudaSort& sort, const SortedRows& sorted,
                        int64_t* offsets, const Inspection& inspection, Stream stream) {
  const Grid grid{sort.blocks, sort.threads,
                  sort.threads / kWarp * sort.digits * int{sizeof(uint32_t)}};
  launch(sort_key_ranges, grid, stream, members, sort, sorted, offsets, inspection);
}

}  // namespace fastops::scatter
