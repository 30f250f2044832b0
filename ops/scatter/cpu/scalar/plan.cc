#include <algorithm>

#include "scatter/cpu/plan.h"

#include "core/cpu/parallel.h"
#include "core/strategy.h"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

constexpr int64_t kCoreCacheBytes = 512 << 10;  // a second-level cache
constexpr int64_t kSharedCacheBytes = 8 << 20;  // a thread's part of the last level, if few run
// Picking rows out of the index this many times costs as much as sorting it.
constexpr int kMostRounds = 5;

int64_t cell_bytes(const Segmented& p, int columns) {
  int64_t bytes = 0;
  visit_policy<Device::cpu>(p.dtype, p.reducer,
                            [&](const auto& policy) { bytes = cell_bytes_of(policy, columns); });
  return bytes;
}

int64_t normaliser_bytes(const Segmented& p) {
  return p.reducer.is_softmax() ? 2 * p.layout().key_elements() * computed_size_of(p.dtype) : 0;
}

// No wider type holds the running moments of float64, so they drift unless long runs are cut.
constexpr int64_t kLongestRun = 1 << 16;
bool drifts(const Segmented& p) {
  return p.dtype == DType::f64 && p.reducer.reduce == Reduce::std && p.layout().rows > kLongestRun;
}

CpuPlan grouped_plan(const Segmented& p, int threads) {
  const Layout& layout = p.layout();
  const Blocking blocking(layout, ceil_div(layout.copies, threads));
  // More parts than threads, as a part with many short segments takes longer.
  int64_t parts = threads == 1 ? 1 : ceil_div<int64_t>(4 * threads, blocking.count);
  if (drifts(p)) parts = max_of(parts, layout.rows / kLongestRun);
  return {CpuStrategy::grouped, threads, blocking, cell_bytes(p, blocking.size()),
          clamp(parts, 1, max_of(layout.rows, 1))};
}

// What the two strategies with tables would make of a problem.
struct Tables {
  Blocking blocking;
  int64_t cell, bytes, room;  // a cell, a block's whole table, and all tables together
  int64_t threads_per_block, shares, ranges;

  Tables(const Segmented& p, int threads)
      : blocking(p.layout(),
                 min_of(ceil_div(p.layout().copies, threads),
                        kCoreCacheBytes / (p.layout().keys * cell_bytes(p, block_width(p))))),
        cell(cell_bytes(p, blocking.size())),
        bytes(p.layout().keys * cell),
        room(max_of(p.scratch_limit - normaliser_bytes(p) - (1 << 20), 1)),
        threads_per_block(ceil_div<int64_t>(threads, blocking.count)) {
    const Layout& layout = p.layout();
    shares = std::min(
        {threads_per_block, layout.rows / (4 * layout.keys), room / bytes / blocking.count});
    // Narrow rows cost so little that another reading of the index outweighs cache misses.
    const int64_t for_cache = min_of(bytes / kSharedCacheBytes, block_width(p) / 8 * threads);
    const int64_t for_room = ceil_div(bytes * threads, room);
    ranges = round_up(std::max({for_cache, for_room, int64_t{1}}), threads_per_block);
    ranges = min_of(min_of(ranges, max_of(for_room, kMostRounds * threads_per_block)), layout.keys);
  }

  static int block_width(const Segmented& p) { return min_of(p.layout().width, kBlockColumns); }
};

// Whether reading the data in memory order pays for not using a grouping that is there, or for
// tasks that skew can leave unequal.
bool prefers_memory_order(const Segmented& p, const Tables& tables, int threads) {
  const Layout& layout = p.layout();
  const bool many_rows_a_key = layout.rows >= 4 * layout.keys;
  const bool cached = tables.bytes <= kCoreCacheBytes * threads;
  // Long rows come as fast in any order, and a grouping keeps their cells in the first cache.
  if (layout.width >= 64 && tables.bytes > kSharedCacheBytes) return false;
  if (!p.grouping && !p.returned_grouping) {
    if (layout.is_narrow()) return true;
    if (!p.has_plain_rows() || p.reducer.is_softmax()) return cached;
    return threads <= 4 || !many_rows_a_key;
  }
  if (!p.has_plain_rows() || (p.grouping && !p.grouping->order)) return false;
  if (layout.is_narrow()) return many_rows_a_key;
  const bool uncached_data = layout.row_elements() * size_of(p.dtype) > 4 * kSharedCacheBytes;
  return threads <= 4 && many_rows_a_key && uncached_data && (cached || !p.reducer.is_softmax());
}

int64_t sort_bytes(const Layout& layout) {
  return bytes_of<CpuSort::Buffers>(CpuSort(layout, kMaxWorkers), layout.rows);
}

// The number of threads is not known yet, so this is the most that any needs.
int64_t scratch_of(const Segmented& p, bool has_output) {
  int64_t most = p.returned_grouping ? sort_bytes(p.layout()) : 0;
  for (int threads = 1; has_output && threads <= useful_threads(p.layout(), kMaxWorkers);
       ++threads) {
    const CpuPlan plan = plan_on_cpu(p, threads);
    const bool sorts = plan.strategy == CpuStrategy::grouped && !p.grouping;
    most = max_of(most, bytes_of<CpuBuffers>(p, plan) + (sorts ? sort_bytes(p.layout()) : 0));
  }
  return most;
}

}  // namespace

Blocking::Blocking(const Layout& layout, int64_t most_copies)
    : columns(min_of(layout.width, kBlockColumns)),
      copies(layout.is_narrow() ? clamp(most_copies, 1, kBlockColumns / columns) : 1),
      per_copy(ceil_div(layout.width, columns)),
      count(per_copy * ceil_div(layout.copies, copies)) {}

int useful_threads(const Layout& layout, int threads) {
  // A row costs about as much as four of its elements.
  const int64_t work = layout.row_elements() + 4 * layout.rows + layout.key_elements();
  return clamp(work / part_size(1 << 16, 4), 1, min_of(threads, kMaxWorkers));
}

CpuPlan plan_on_cpu(const Segmented& p, int available_threads) {
  const Layout& layout = p.layout();
  const int threads = useful_threads(layout, available_threads);
  if (layout.keys == 0) return grouped_plan(p, threads);  // a softmax of padding alone

  const Tables tables(p, threads);
  const bool has_room = normaliser_bytes(p) <= p.scratch_limit * 3 / 4;
  const bool in_memory_order = prefers_memory_order(p, tables, threads);
  const bool shares_win = tables.shares >= clamp(tables.threads_per_block, 2, 4) &&
                          tables.bytes <= (layout.is_narrow() ? 2 * kSharedCacheBytes : 1 << 20);
  const bool ranges_win =
      layout.keys <= 2 * layout.rows && tables.ranges <= kMostRounds * tables.threads_per_block;
  const CpuStrategy strategy = choose<CpuStrategy>({
      {CpuStrategy::row_shares, "scatter.cpu.row_shares",
       has_room && tables.room / tables.bytes / tables.blocking.count >= 2,
       !drifts(p) && shares_win && (in_memory_order || (!p.grouping && !p.returned_grouping))},
      {CpuStrategy::key_ranges, "scatter.cpu.key_ranges", has_room,
       !drifts(p) && ranges_win && in_memory_order},
      {CpuStrategy::grouped, "scatter.cpu.grouped", true},
  });
  if (strategy == CpuStrategy::grouped) return grouped_plan(p, threads);
  return {strategy, threads, tables.blocking, tables.cell,
          strategy == CpuStrategy::row_shares ? max_of(tables.shares, 2) : tables.ranges};
}

CpuBuffers::CpuBuffers(Arena& arena, const Segmented& p, const CpuPlan& plan) {
  const Layout& layout = p.layout();
  const int64_t tasks = plan.blocking.count * plan.parts;
  if (plan.strategy != CpuStrategy::grouped) {
    const int64_t count = plan.strategy == CpuStrategy::row_shares
                              ? tasks * table_cells(layout, plan)
                              : min_of(tasks, plan.threads) * table_cells(layout, plan);
    cells = arena.take<char>(count * plan.cell_bytes);
    normalisers = arena.take<char>(normaliser_bytes(p));
    return;
  }
  const int64_t ends = plan.parts > 1 ? 2 * tasks : 0;
  cells = arena.take<char>(ends * plan.cell_bytes);
  loose_ends = arena.take<LooseEnd>(ends);
  has_rows = arena.take<bool>(p.reducer.is_softmax() || is_mostly_empty(layout) ? 0 : layout.keys);
  if (p.grouping || p.returned_grouping) return;
  sorted = {arena.take<uint32_t>(layout.rows), arena.take<uint32_t>(layout.rows)};
}

int64_t cpu_scratch(const Reduction& p) { return scratch_of(p, bool(p.output.values)); }
int64_t cpu_scratch(const Softmax& p) { return scratch_of(p, bool(p.output)); }
int64_t cpu_scratch(const MakeSegments& p) {
  return p.task == MakeSegments::Task::sort ? sort_bytes(p.members.layout) : 0;
}

}  // namespace fastops::scatter
