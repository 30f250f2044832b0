// Groups rows by key on the GPU. A thread takes a few rows, one segment, or a few positions.
#include <utility>

#include "core/cuda/check.cuh"
#include "scatter/cuda/plan.h"
#include "scatter/ops.h"
#include "scatter/segments.h"

namespace fastops::scatter {
namespace {

constexpr int kRowsPerThread = 4, kPositionsPerThread = 8;

// Padding gets the key `padding`. `positions` may be null, and gets the `sources` if there are any.
__global__ void find_keys(const __grid_constant__ Problem p, uint32_t padding, uint32_t* keys,
                          uint32_t* positions, Indices sources) {
  const int64_t first = int64_t{blockIdx.x} * kBlock * kRowsPerThread + threadIdx.x;
  int64_t segments[kRowsPerThread], payloads[kRowsPerThread];
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    const int64_t row = min_of(first + i * kBlock, p.layout.rows - 1);
    segments[i] = p.index[row], payloads[i] = sources ? sources[row] : row;
  }
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    const int64_t row = first + i * kBlock;
    if (row >= p.layout.rows) return;
    keys[row] = min_of(p.layout.key(row, segments[i]), padding);
    if (positions) positions[row] = min_of<uint64_t>(payloads[i], kNone);
  }
}

Grid key_grid(const Problem& p) { return grid_for(ceil_div(p.layout.rows, kRowsPerThread)); }

__global__ void find_offsets(Indices ascending, int64_t count, int64_t* offsets) {
  const int64_t key = thread_index();
  if (key < count) offsets[key] = offset_of(ascending, key);
}

__global__ void expand_offsets(Indices offsets, int64_t length, int64_t* checked, uint32_t* keys) {
  const int64_t i = thread_index(), begin = i * kPositionsPerThread;
  if (i < offsets.size) checked[i] = offsets[i];
  expand(offsets, begin, min_of(begin + kPositionsPerThread, length), keys);
}

}  // namespace

void group(Problem& p, const Sorter& sorter, Stream stream) {
  // Where the number of an edge plays no part, the sort carries its source, and saves a look-up.
  const bool by_source = !p.weights && !p.arg && p.src_rows <= kMaxRows;
  const Indices sources = by_source ? std::exchange(p.source, {}) : Indices();
  launch(find_keys, key_grid(p), stream, p, p.layout.keys, sorter.keys, sorter.positions, sources);
  sorter.sort(p.layout.keys, p.keys_out, p.order_out, stream);
  p.grouping = {p.keys_out, p.order_out};
}

void segments_cuda(const Call& call, Stream stream) {
  Problem p(call);
  const bool sorted = call.flag("sorted");
  Arena arena(call.scratch);
  const CudaSegmentsBuffers buffers(arena, call, p);
  p.check_indices([&](const Indices& indices, auto rule) { check(indices, rule, stream); });
  if (p.validate && sorted) check(p.index, SortedRule{}, stream);

  const Grid rows = key_grid(p);
  launch(find_keys, rows, stream, p, kNone, call.write<uint32_t>("checked_index"), nullptr, {});
  if (sorted) {
    launch(find_keys, rows, stream, p, kNone, p.keys_out, nullptr, {});
  } else {
    group(p, buffers.sorter, stream);
  }
  launch(find_offsets, grid_for(p.layout.keys + 1), stream,
         sorted ? p.index : Indices(p.keys_out, p.layout.rows), p.layout.keys + 1,
         call.write<int64_t>("offsets"));
}

void expand_offsets_cuda(const Call& call, Stream stream) {
  const Indices offsets(call, "offsets");
  const int64_t length = call.integer("length");
  if (call.flag("validate")) {
    check(offsets, OffsetsRule(call), stream);
  }
  launch(expand_offsets, grid_for(max_of(offsets.size, ceil_div(length, kPositionsPerThread))),
         stream, offsets, length, call.write<int64_t>("checked_offsets"),
         call.write<uint32_t>("keys"));
}

}  // namespace fastops::scatter
