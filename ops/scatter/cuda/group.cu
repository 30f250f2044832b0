// Groups rows by key on the GPU. A thread takes one row, one segment, or a few positions.
#include "core/cuda/check.cuh"
#include "scatter/cuda/plan.h"
#include "scatter/ops.h"
#include "scatter/segments.h"

namespace fastops::scatter {
namespace {

constexpr int kPositionsPerThread = 8;

// Padding gets the key `padding`. `positions` may be null.
__global__ void find_keys(const __grid_constant__ Problem p, uint32_t padding, uint32_t* keys,
                          uint32_t* positions) {
  const int64_t row = thread_index();
  if (row >= p.layout.rows) return;
  keys[row] = lesser(p.key_of(row), padding);
  if (positions) positions[row] = row;
}

__global__ void find_offsets(Indices ascending, int64_t count, int64_t* offsets) {
  const int64_t key = thread_index();
  if (key < count) offsets[key] = offset_of(ascending, key);
}

__global__ void expand_offsets(Indices offsets, int64_t length, int64_t* checked, uint32_t* keys) {
  const int64_t i = thread_index(), begin = i * kPositionsPerThread;
  if (i < offsets.size) checked[i] = offsets[i];
  expand(offsets, begin, lesser(begin + kPositionsPerThread, length), keys);
}

}  // namespace

Grouping group(const Problem& p, const Sorter& sorter, Stream stream) {
  launch(find_keys, grid_for(p.layout.rows), stream, p, p.layout.keys, sorter.keys,
         sorter.positions);
  sorter.sort(p.layout.keys, p.keys_out, p.order_out, stream);
  return {p.keys_out, p.order_out};
}

void segments_cuda(const Call& call, Stream stream) {
  const Problem p(call);
  const bool sorted = call.flag("sorted");
  Arena arena(call.scratch);
  const CudaSegmentsBuffers buffers(arena, call, p);
  p.check_indices(
      [&](const Indices& indices, auto rule) { check(indices, rule, buffers.report, stream); });
  if (p.validate && sorted) check(p.index, SortedRule{}, buffers.report, stream);

  const Grid rows = grid_for(p.layout.rows);
  launch(find_keys, rows, stream, p, kNone, call.write<uint32_t>("checked_index"), nullptr);
  if (sorted) {
    launch(find_keys, rows, stream, p, kNone, p.keys_out, nullptr);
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
    check(offsets, OffsetsRule(call), static_cast<Report*>(call.scratch), stream);
  }
  launch(expand_offsets, grid_for(greater(offsets.size, ceil_div(length, kPositionsPerThread))),
         stream, offsets, length, call.write<int64_t>("checked_offsets"),
         call.write<uint32_t>("keys"));
}

}  // namespace fastops::scatter
