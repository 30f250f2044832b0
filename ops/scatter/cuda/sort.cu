// Groups rows by key, by the strategy that CudaSort picks.
#include "scatter/cuda/items.cuh"

namespace fastops::scatter {
namespace {

constexpr int kRowsPerThread = 4;

// Writes each row's key, with `padding` for none. `keys` and `positions` may be null.
__global__ void find_keys(const __grid_constant__ Membership members, Inspection inspection,
                          uint32_t padding, uint32_t* keys, uint32_t* positions) {
  const Layout& layout = members.layout;
  const int64_t first = int64_t{blockIdx.x} * kBlock * kRowsPerThread + threadIdx.x;
  int64_t segments[kRowsPerThread];
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i)
    segments[i] = members.index[min_of(first + i * kBlock, layout.rows - 1)];
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    const int64_t row = first + i * kBlock;
    if (row >= layout.rows) return;
    const uint32_t key = layout.key(row, segments[i]);
    inspect(layout, inspection, row, segments[i], key);
    if (keys) keys[row] = min_of(key, padding);
    if (positions) positions[row] = row;
  }
}

Grid key_grid(const Layout& layout) { return grid_for(ceil_div(layout.rows, kRowsPerThread)); }

__global__ void search_offsets(Indices ascending, int64_t count, int64_t* offsets) {
  const int64_t key = thread_index();
  if (key < count) offsets[key] = offset_of(ascending, key);
}

// The same for the sorts' own keys. Each round probes three places at once, which halves the loads
// that wait for each other.
__global__ void search_sorted_keys(const uint32_t* keys, uint32_t rows, int64_t count,
                                   int64_t* offsets) {
  if (thread_index() >= count) return;
  const uint32_t key = thread_index();
  uint64_t below = 0;  // so many keys are known to be lower
  for (uint32_t step = 1u << (31 - __clz(rows | 1)) / 2 * 2; step; step /= 4) {
    uint32_t probes[3];
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const uint64_t at = below + uint64_t{step} * (i + 1) - 1;
      probes[i] = at < rows ? keys[at] : kNone;
    }
    below += uint64_t{step} * ((probes[0] < key) + (probes[1] < key) + (probes[2] < key));
  }
  offsets[key] = below;
}

}  // namespace

void inspect_index(const Membership& members, const Inspection& inspection, uint32_t* copy,
                   Stream stream) {
  launch(find_keys, key_grid(members.layout), stream, members, inspection, kNone, copy, nullptr);
}

void find_offsets(const Indices& ascending, int64_t keys, int64_t* offsets, Stream stream) {
  launch(search_offsets, grid_for(keys + 1), stream, ascending, keys + 1, offsets);
}

void sort_rows(const Membership& members, const SortedRows& sorted, int64_t* offsets,
               const Inspection& inspection, Arena& arena, Stream stream) {
  const Layout& layout = members.layout;
  const CudaSort sort(layout);
  const CudaSort::Buffers buffers(arena, sort, layout.rows);
  switch (sort.strategy) {
    case SortStrategy::key_ranges:
      return sort_by_key_ranges(members, sort, sorted, offsets, inspection, stream);
    case SortStrategy::digits:
      sort_by_digits(members, sort, buffers, sorted, inspection, stream);
      break;
    case SortStrategy::cub: {
      const Sorter::Pairs result{sorted.keys, sorted.order},
          input = buffers.sorter.input(layout.keys, result);
      launch(find_keys, key_grid(layout), stream, members, inspection, layout.keys, input.keys,
             input.positions);
      buffers.sorter.sort(layout.keys, result, stream);
    }
  }
  if (!offsets) return;
  launch(search_sorted_keys, grid_for(layout.keys + 1), stream, sorted.keys, layout.rows,
         layout.keys + 1, offsets);
}

}  // namespace fastops::scatter
