// A radix sort, lowest digit first. In each pass a block takes one tile of the items: one launch
// counts the tiles' digits, and a second places the items.
#include <utility>

#include "core/pack.h"
#include "scatter/cuda/items.cuh"

namespace fastops::scatter {
namespace {

constexpr int kMostDigits = 1 << CudaSort::kMostDigitBits;

struct Pass {
  CudaSort sort;
  int number;
  SortedRows from, to;
  uint16_t* counts;  // [tile][digit]

  __device__ __forceinline__ uint32_t digit_of(uint32_t key) const {
    return key >> number * sort.digit_bits & (sort.digits - 1);
  }
};

// A thread's items. Each warp has a contiguous share of the tile, so the sort is stable.
template <int kSteps>
struct Items {
  uint32_t first, end;
  uint32_t keys[kSteps];

  __device__ __forceinline__ Items(const Membership& members, const Pass& pass,
                                   const Inspection& inspection)
      : first(thread_index() / kWarp * kSteps * kWarp + lane_of_thread()),
        end(min_of(first + kSteps * kWarp, members.layout.rows)) {
    if (pass.number > 0) {
#pragma unroll
      for (int i = 0; i < kSteps; ++i) keys[i] = has(i) ? pass.from.keys[at(i)] : 0;
      return;
    }
    visit_keys(members, [&]<class Reader>(Reader read) {
      typename Reader::Entry entries[kSteps];
#pragma unroll
      for (int i = 0; i < kSteps; ++i) entries[i] = has(i) ? read.load(at(i)) : -1;
#pragma unroll
      for (int i = 0; i < kSteps; ++i) {
        keys[i] = read.key(at(i), entries[i]);
        if (has(i)) inspect(members.layout, inspection, at(i), entries[i], keys[i]);
      }
    });
  }

  __device__ __forceinline__ uint32_t at(int step) const { return first + step * kWarp; }
  __device__ __forceinline__ bool has(int step) const { return at(step) < end; }
};

template <int kThreads, int kSteps>
__global__ void FASTOPS_LAUNCH_BOUNDS(kThreads, 1024 / kThreads)
    count_digits(const __grid_constant__ Membership members, const Pass pass,
                 Inspection inspection) {
  __shared__ uint32_t counts[kMostDigits];
  if (threadIdx.x < kMostDigits) counts[threadIdx.x] = 0;
  const Items<kSteps> items(members, pass, inspection);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    if (items.has(i)) atomicAdd(counts + pass.digit_of(items.keys[i]), 1);
  }
  __syncthreads();
  if (threadIdx.x < pass.sort.digits)
    pass.counts[blockIdx.x * pass.sort.digits + threadIdx.x] = counts[threadIdx.x];
}

// Each block adds up the counts of all the tiles for itself, which saves a launch. A thread loads
// eight digits at once, so the sums are kept as [digit % 8][digit / 8], which spreads the banks.
struct TileSums {
  uint32_t all[kMostDigits], earlier[kMostDigits];

  static __device__ __forceinline__ int slot(int digit) {
    return digit % 8 * (kMostDigits / 8) + digit / 8;
  }

  __device__ __forceinline__ void add_up(const Pass& pass) {
    const int octets = pass.sort.digits / 8;
    Pack<uint32_t, 8> in_all{}, in_earlier{};
    // The counts of four tiles fit 16 bits, so they are added two at a time.
    for (int first = threadIdx.x; first < gridDim.x * octets; first += 4 * blockDim.x) {
      Pack<uint32_t, 4> pairs[4] = {}, of_all{}, of_earlier{};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int at = first + i * blockDim.x;
        if (at < gridDim.x * octets)
          pairs[i] = load_pack<4>(reinterpret_cast<const uint32_t*>(pass.counts) + 4 * at);
      }
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        of_all[i % 4] += pairs[i / 4][i % 4];
        if (first + i / 4 * blockDim.x < blockIdx.x * octets)
          of_earlier[i % 4] += pairs[i / 4][i % 4];
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        in_all[i] += of_all[i / 2] >> i % 2 * 16 & 0xffff;
        in_earlier[i] += of_earlier[i / 2] >> i % 2 * 16 & 0xffff;
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int to = slot(8 * (threadIdx.x & (octets - 1)) + i);
      if (in_all[i]) atomicAdd(all + to, in_all[i]);
      if (in_earlier[i]) atomicAdd(earlier + to, in_earlier[i]);
    }
  }
};

// The tile is first sorted in shared memory, so that items with one digit are written together.
template <int kThreads, int kSteps>
__global__ void FASTOPS_LAUNCH_BOUNDS(kThreads, 1024 / kThreads)
    place_digits(const __grid_constant__ Membership members, const Pass pass) {
  __shared__ union {
    uint16_t counters[kThreads / kWarp * kMostDigits];  // [warp][digit]
    uint32_t tile[kThreads * kSteps];
    uint4 words[kThreads / kWarp * kMostDigits / 8];
  } shared;
  __shared__ TileSums sums;
  __shared__ uint32_t start_in_tile[kMostDigits], shift_to_output[kMostDigits];
  const int digits = pass.sort.digits;
  uint16_t* mine = shared.counters + threadIdx.x / kWarp * digits;
  for (int i = threadIdx.x; i < kThreads / kWarp * digits / 8; i += kThreads) shared.words[i] = {};
  if (threadIdx.x < kMostDigits) sums.all[threadIdx.x] = sums.earlier[threadIdx.x] = 0;
  const Items<kSteps> items(members, pass, {});
  __syncthreads();
  sums.add_up(pass);

  uint32_t rows[kSteps], places[kSteps];
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    rows[i] = pass.number > 0 && items.has(i) ? pass.from.order[items.at(i)] : items.at(i);
    places[i] =
        take_turn(mine, pass.digit_of(items.keys[i]), CudaSort::kMostDigitBits, items.has(i));
  }
  __syncthreads();
  const int slot = TileSums::slot(threadIdx.x % kMostDigits);
  const BlockSums starts(accumulate_over_warps(shared.counters, digits, kThreads / kWarp),
                         threadIdx.x < digits ? sums.all[slot] : 0);
  if (threadIdx.x < digits) {
    start_in_tile[threadIdx.x] = starts.before.x;
    shift_to_output[threadIdx.x] = starts.before.y + sums.earlier[slot] - starts.before.x;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    const uint32_t digit = pass.digit_of(items.keys[i]);
    if (items.has(i)) places[i] += start_in_tile[digit] + mine[digit];
  }

  const auto sort_in_tile = [&](const uint32_t (&values)[kSteps]) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      if (items.has(i)) shared.tile[places[i]] = values[i];
    }
    __syncthreads();
  };
  uint32_t targets[kSteps];
  sort_in_tile(items.keys);
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    const uint32_t at = threadIdx.x + i * kThreads;
    if (at >= starts.total.x) continue;
    targets[i] = at + shift_to_output[pass.digit_of(shared.tile[at])];
    pass.to.keys[targets[i]] = shared.tile[at];
  }
  sort_in_tile(rows);
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    const uint32_t at = threadIdx.x + i * kThreads;
    if (at < starts.total.x) pass.to.order[targets[i]] = shared.tile[at];
  }
}

template <int kThreads, int kSteps>
void run_pass(const Membership& members, const Pass& pass, const Inspection& inspection,
              Stream stream) {
  launch(count_digits<kThreads, kSteps>, {pass.sort.blocks, kThreads}, stream, members, pass,
         inspection);
  launch(place_digits<kThreads, kSteps>, {pass.sort.blocks, kThreads}, stream, members, pass);
}

}  // namespace

void sort_by_digits(const Membership& members, const CudaSort& sort,
                    const CudaSort::Buffers& buffers, const SortedRows& sorted,
                    const Inspection& inspection, Stream stream) {
  const auto run = sort.threads == 1024 ? run_pass<1024, 8>
                   : sort.steps == 8    ? run_pass<512, 8>
                                        : run_pass<512, 4>;
  const bool odd = sort.passes % 2;
  Pass pass{sort, 0, odd ? buffers.spare : sorted, odd ? sorted : buffers.spare, buffers.counts};
  for (; pass.number < sort.passes; ++pass.number, std::swap(pass.from, pass.to)) {
    run(members, pass, inspection, stream);
  }
}

}  // namespace fastops::scatter
