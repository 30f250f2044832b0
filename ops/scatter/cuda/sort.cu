// Groups rows by key: the strategies of CudaSort.
#include <utility>

#include "core/cuda/launch.cuh"
#include "core/pack.h"
#include "scatter/cuda/passes.h"
#include "scatter/cuda/ranking.cuh"

namespace fastops::scatter {
namespace {

// The items of the first pass. Padding has the key after the last.
template <class Index, bool kFlat>
struct FromIndex {
  using Raw = Index;
  const Membership& members;

  __device__ __forceinline__ Raw load(uint32_t row) const {
    if constexpr (!kFlat) return members.index[row];
    return static_cast<const Index*>(members.index.data)[row];
  }
  __device__ __forceinline__ Item item(uint32_t row, int64_t segment) const {
    const Layout& layout = members.layout;
    if constexpr (!kFlat) return {min_of(layout.key(row, segment), layout.keys), row};
    return {uint32_t(min_of<uint64_t>(segment, layout.keys)), row};
  }
};

// Those of a later pass.
struct FromPass {
  using Raw = Item;
  SortedRows from;

  __device__ __forceinline__ Raw load(uint32_t at) const { return {from.keys[at], from.order[at]}; }
  __device__ __forceinline__ Item item(uint32_t, Item loaded) const { return loaded; }
};

template <class Body>
__device__ __forceinline__ void visit_index(const Membership& members, Body body) {
  if (!members.layout.flat) return body(FromIndex<int64_t, false>{members});
  members.index.is_64 ? body(FromIndex<int64_t, true>{members})
                      : body(FromIndex<int32_t, true>{members});
}

// Over all threads of the launch. Also calls `body(row, key)`.
template <class Body>
__device__ __forceinline__ void inspect(const Membership& members, const Inspection& inspection,
                                        Body body) {
  constexpr int kAtOnce = 4;
  const int64_t rows = members.layout.rows, stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t first = thread_index(); first < rows; first += kAtOnce * stride) {
    int64_t segments[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      segments[i] = members.index[min_of(first + i * stride, rows - 1)];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int64_t row = first + i * stride;
      if (row >= rows) return;
      const uint32_t key = members.layout.key(row, segments[i]);
      if (inspection.alarm && segments[i] >= members.layout.segments) *inspection.alarm = 1;
      if (inspection.checked_index) inspection.checked_index[row] = key;
      body(row, key);
    }
  }
}

__device__ __forceinline__ void inspect(const Membership& members, const Inspection& inspection) {
  if (inspection.alarm || inspection.checked_index)
    inspect(members, inspection, [](int64_t, uint32_t) {});
}

Grid inspection_grid(const Membership& members) {
  return grid_for(ceil_div(members.layout.rows, 4));
}

__global__ void inspect_and_copy(const __grid_constant__ Membership members, Inspection inspection,
                                 uint32_t* copy) {
  inspect(members, inspection, [&](int64_t row, uint32_t key) {
    if (copy) copy[row] = key;
  });
}

__global__ void feed_sorter(const __grid_constant__ Membership members, Inspection inspection,
                            Sorter sorter) {
  inspect(members, inspection, [&](int64_t row, uint32_t key) {
    sorter.keys[row] = min_of(key, members.layout.keys), sorter.positions[row] = row;
  });
}

// A block's digits are its keys. Its rows start after all those with a lower key.
__global__ void __launch_bounds__(1024)
    sort_key_ranges(const __grid_constant__ Membership members, const CudaSort sort,
                    SortedRows sorted, int64_t* offsets, Inspection inspection) {
  const uint32_t low = blockIdx.x * sort.digits;
  const Ranking ranking(0, members.layout.rows, sort.digits);
  inspect(members, inspection);
  visit_index(members, [&](auto read) {
    uint32_t lower = 0;
    bool has_own = false;
    ranking.for_items(read, [&](Item item, bool exists) {
      lower += exists & (item.key < low);
      if (exists && item.key - low < sort.digits) ranking.count(item.key - low), has_own = true;
    });
    __syncthreads();
    const uint32_t start = Ranking::start_of_digit(ranking.total(), lower);
    if (offsets && threadIdx.x < sort.digits && low + threadIdx.x <= members.layout.keys) {
      offsets[low + threadIdx.x] = start;
    }
    ranking.start_at(start);
    if (!__any_sync(kAllLanes, has_own)) return;
    ranking.for_items(read, [&](Item item, bool exists) {
      const bool own = exists && item.key - low < sort.digits;
      const uint32_t at = ranking.place(item.key - low, sort.digit_bits, own);
      if (own) sorted.keys[at] = item.key, sorted.order[at] = item.row;
    });
  });
}

struct DigitPass {
  CudaSort sort;
  int number;
  SortedRows from, to;
  uint32_t* counts;  // [block][digit]

  __device__ __forceinline__ uint32_t digit_of(Item item) const {
    return item.key >> number * sort.digit_bits & (sort.digits - 1);
  }
  __device__ __forceinline__ Ranking ranking(int64_t rows) const {
    const int64_t each = uint32_t(rows) / gridDim.x + 1;
    return {min_of(blockIdx.x * each, rows), min_of((blockIdx.x + 1) * each, rows), sort.digits};
  }
  template <class Body>
  __device__ __forceinline__ void visit_items(const Membership& members, Body body) const {
    number == 0 ? visit_index(members, body) : body(FromPass{from});
  }
  template <class Read>
  __device__ __forceinline__ void count(const Ranking& ranking, Read read) const {
    ranking.for_items(read, [&](Item item, bool exists) {
      if (exists) ranking.count(digit_of(item));
    });
  }
};

__global__ void __launch_bounds__(1024) count_digits(const __grid_constant__ Membership members,
                                                     const DigitPass pass, Inspection inspection) {
  const Ranking ranking = pass.ranking(members.layout.rows);
  pass.visit_items(members, [&](auto read) { pass.count(ranking, read); });
  __syncthreads();
  if (threadIdx.x < pass.sort.digits)
    pass.counts[blockIdx.x * pass.sort.digits + threadIdx.x] = ranking.total();
  inspect(members, inspection);
}

// Each block adds up the counts of all the blocks for itself, which saves a launch between.
__global__ void __launch_bounds__(1024)
    place_digits(const __grid_constant__ Membership members, const DigitPass pass) {
  __shared__ uint32_t in_all[1 << CudaSort::kMostDigitBits],
      in_earlier[1 << CudaSort::kMostDigitBits];
  const int digits = pass.sort.digits, quad = threadIdx.x & (digits / 4 - 1);
  const bool has_digit = threadIdx.x < digits;
  const Ranking ranking = pass.ranking(members.layout.rows);
  if (has_digit) in_all[threadIdx.x] = in_earlier[threadIdx.x] = 0;
  __syncthreads();

  Pack<uint32_t, 4> all{}, earlier{};
#pragma unroll 8
  for (int at = threadIdx.x; at < gridDim.x * digits / 4; at += blockDim.x) {
    const auto counts = load_pack<4>(pass.counts + 4 * at);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      all[i] += counts[i], earlier[i] += 4 * at < blockIdx.x * digits ? counts[i] : 0;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (all[i]) atomicAdd(in_all + 4 * quad + i, all[i]);
    if (earlier[i]) atomicAdd(in_earlier + 4 * quad + i, earlier[i]);
  }

  pass.visit_items(members, [&](auto read) {
    pass.count(ranking, read);
    __syncthreads();
    const uint32_t lower = Ranking::start_of_digit(has_digit ? in_all[threadIdx.x] : 0, 0);
    ranking.start_at(has_digit ? lower + in_earlier[threadIdx.x] : 0);
    ranking.for_items(read, [&](Item item, bool exists) {
      const uint32_t at = ranking.place(pass.digit_of(item), pass.sort.digit_bits, exists);
      if (exists) pass.to.keys[at] = item.key, pass.to.order[at] = item.row;
    });
  });
}

__global__ void search_offsets(Indices ascending, int64_t count, int64_t* offsets) {
  const int64_t key = thread_index();
  if (key < count) offsets[key] = offset_of(ascending, key);
}

}  // namespace

void inspect_index(const Membership& members, const Inspection& inspection, uint32_t* copy,
                   Stream stream) {
  launch(inspect_and_copy, inspection_grid(members), stream, members, inspection, copy);
}

void find_offsets(const Indices& ascending, int64_t keys, int64_t* offsets, Stream stream) {
  launch(search_offsets, grid_for(keys + 1), stream, ascending, keys + 1, offsets);
}

void sort_rows(const Membership& members, const SortedRows& sorted, int64_t* offsets,
               const Inspection& inspection, Arena& arena, Stream stream) {
  const Layout& layout = members.layout;
  const CudaSort sort(layout);
  const CudaSort::Buffers buffers(arena, sort, layout.rows);
  const Grid grid{sort.blocks, Ranking::threads_for(sort.digits),
                  Ranking::shared_bytes(sort.digits)};
  if (sort.strategy == SortStrategy::key_ranges) {
    return launch(sort_key_ranges, grid, stream, members, sort, sorted, offsets, inspection);
  }
  if (sort.strategy == SortStrategy::cub) {
    launch(feed_sorter, inspection_grid(members), stream, members, inspection, buffers.sorter);
    buffers.sorter.sort(layout.keys, sorted.keys, sorted.order, stream);
  } else {
    const bool odd = sort.passes % 2;
    DigitPass pass{sort, 0, odd ? buffers.spare : sorted, odd ? sorted : buffers.spare,
                   buffers.counts};
    for (; pass.number < sort.passes; ++pass.number, std::swap(pass.from, pass.to)) {
      launch(count_digits, grid, stream, members, pass, pass.number ? Inspection{} : inspection);
      launch(place_digits, grid, stream, members, pass);
    }
  }
  if (offsets) find_offsets({sorted.keys, layout.rows}, layout.keys, offsets, stream);
}

}  // namespace fastops::scatter
