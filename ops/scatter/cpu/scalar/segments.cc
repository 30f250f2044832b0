// Builds the fields of a Segments on the CPU.
#include <algorithm>
#include <atomic>

#include "core/cpu/check.h"
#include "core/strategy.h"
#include "scatter/cpu/plan.h"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

int64_t grain() { return part_size(1 << 16, 4); }

// Returns whether every entry names a segment.
bool write_checked_index(const MakeSegments& p, const Threads& threads) {
  std::atomic<bool> clean = true;
  p.members.index.visit([&](const auto* index) {
    parallel_ranges(threads, p.members.layout.rows, grain(), [&](int64_t begin, int64_t end) {
      const int64_t segments = p.members.layout.segments;
      uint32_t *checked = p.checked_index, any = 0;
      for (int64_t row = begin; row < end; ++row) {
        any |= checked[row] = in_range(index[row], segments) ? index[row] : kNone;
      }
      if (any == kNone) clean = false;  // no key has the top bit
    });
  });
  return clean;
}

void write_offsets(const Indices& ascending, int64_t count, int64_t* offsets,
                   const Threads& threads) {
  const bool long_segments = ascending.size > 64 * count;
  parallel_ranges(threads, count, grain() / 4, [&](int64_t begin, int64_t end) {
    const Indices keys = ascending;
    int64_t at = offset_of(keys, begin);
    for (int64_t key = begin; key < end; ++key) {
      if (long_segments) at = offset_of(keys, key);
      while (at < keys.size && sort_rank(keys, at) < key) ++at;
      offsets[key] = at;
    }
  });
}

}  // namespace

void run_on_cpu(const MakeSegments& p, void* scratch, const Threads& threads) {
  const Layout& layout = p.members.layout;
  if (!p.checked_index || !write_checked_index(p, threads))
    check(p.check.index, p.check.rule, threads);
  if (p.task == MakeSegments::Task::check) return;
  if (p.task == MakeSegments::Task::adopt_sorted) {
    check(p.check.index, SortedRule{}, threads);
    std::copy_n(p.checked_index, layout.rows, p.sorted.keys);
    return write_offsets(p.members.index, layout.keys + 1, p.offsets, threads);
  }
  Arena arena(scratch);
  const Membership checked{layout, {p.checked_index, layout.rows}};
  CpuSort(layout, threads.count)
      .run(p.checked_index ? checked : p.members, p.sorted, arena, threads);
  if (p.offsets) write_offsets({p.sorted.keys, layout.rows}, layout.keys + 1, p.offsets, threads);
}

void run_on_cpu(const ExpandOffsets& p, void*, const Threads& threads) {
  if (p.validate) check(p.offsets, p.rule, threads);
  for (int64_t i = 0; i < p.offsets.size; ++i) p.checked_offsets[i] = p.offsets[i];
  parallel_ranges(threads, p.rule.length, grain(),
                  [&](int64_t begin, int64_t end) { expand(p.offsets, begin, end, p.keys); });
}

}  // namespace fastops::scatter
