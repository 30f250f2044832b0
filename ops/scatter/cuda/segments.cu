// Builds the fields of a Segments on the GPU.
#include "core/cuda/check.cuh"
#include "scatter/cuda/passes.h"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

constexpr int kPositionsPerThread = 8;

__global__ void expand_offsets(Indices offsets, int64_t length, int64_t* checked, uint32_t* keys) {
  const int64_t i = thread_index(), begin = i * kPositionsPerThread;
  if (i < offsets.size) checked[i] = offsets[i];
  expand(offsets, begin, min_of(begin + kPositionsPerThread, length), keys);
}

__global__ void renumber_rows(const __grid_constant__ Layout layout, SortedRows sorted,
                              uint32_t* numbers) {
  if (thread_index() < layout.rows) renumber(layout, sorted, thread_index(), numbers);
}

}  // namespace

// The kernels check the index as they read it, so the check costs the wait and nothing else.
void run_on_cuda(const MakeSegments& p, void* scratch, Stream stream) {
  using Task = MakeSegments::Task;
  std::optional<Alarm> alarm;
  if (p.check.index) alarm.emplace(stream);
  const Inspection inspection{p.checked_index, alarm ? alarm->flag() : nullptr};
  if (p.task >= Task::sort) {
    Arena arena(scratch);
    sort_rows(p.members, p.sorted, p.offsets, inspection, arena, stream);
  } else {
    inspect_index(p.members, inspection, p.sorted.keys, stream);
  }
  if (p.task == Task::renumber) {
    launch(renumber_rows, grid_for(p.members.layout.rows), stream, p.members.layout, p.sorted,
           p.checked_index);
  }
  if (p.task == Task::adopt_sorted) {
    if (alarm) watch(p.check.index, SortedRule{}, *alarm, stream);
    find_offsets(p.members.index, p.members.layout.keys, p.offsets, stream);
  }
  if (!alarm || !alarm->wait()) return;
  explain(p.check.index, p.check.rule, stream);
  explain(p.check.index, SortedRule{}, stream);
}

void run_on_cuda(const ExpandOffsets& p, void*, Stream stream) {
  if (p.validate) check(p.offsets, p.rule, stream);
  launch(expand_offsets,
         grid_for(max_of(p.offsets.size, ceil_div(p.rule.length, kPositionsPerThread))), stream,
         p.offsets, p.rule.length, p.checked_offsets, p.keys);
}

}  // namespace fastops::scatter
