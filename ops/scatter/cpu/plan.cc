#include "scatter/cpu/plan.h"

#include <algorithm>

#include "core/cpu/parallel.h"
#include "core/strategy.h"
#include "scatter/steps.h"

namespace fastops::scatter {
namespace {

constexpr int64_t kCoreCacheBytes = 512 << 10;  // a second-level cache
constexpr int64_t kSharedCacheBytes = 32 << 20;

CpuPlan sized(const Segmented& p, CpuStrategy strategy, int threads, int64_t most_copies) {
  const Blocking blocking(p.layout(), most_copies);
  CpuPlan plan{strategy, threads, blocking, lanes_for(p, p.layout().width / blocking.per_copy)};
  visit_policy<Device::cpu>(p.dtype, p.reducer, [&]<class Policy>(const Policy&) {
    plan.cell_bytes = round_up(blocking.columns, plan.lanes) * sizeof(typename Policy::State);
  });
  return plan;
}

// No wider type holds the running moments of float64, so they drift unless long runs are cut, as a
// window does.
bool drifts(const Segmented& p) {
  return p.dtype == DType::f64 && p.reducer.reduce == Reduce::std && p.layout().rows > 1 << 16;
}

int64_t sort_bytes(const Layout& layout) {
  return bytes_of<CpuSort::Buffers>(CpuSort(layout, kMaxWorkers), layout.rows);
}

// With its results.
int64_t own_sort_bytes(const Layout& layout) { return 8 * layout.rows + 1024 + sort_bytes(layout); }

bool is_dense(const Layout& layout) { return layout.keys <= 4 * layout.rows + 1024; }

template <class Problem>
int64_t softmax_scratch(const Problem& p) {
  if (p.layout().row_elements() == 0) return 0;
  int64_t of_windows = 0;
  for (const Reduce reduce : {Reduce::max, Reduce::sum})
    of_windows += bytes_of<CpuBuffers>(plan_in_groups(step_of(p, reduce), kMaxWorkers)) + 1024;
  if (softmax_sorts(p)) return of_windows + own_sort_bytes(p.layout());
  return max_of(of_windows, bytes_of<Tabulation>(p, Device::cpu));
}

}  // namespace

Blocking::Blocking(const Layout& layout, int64_t most_copies)
    : per_copy(ceil_div(layout.width, part_size(kMatrixElements / 2, 128))),
      copies(per_copy > 1 ? 1 : clamp(most_copies, 1, layout.copies)),
      count(per_copy * ceil_div(layout.copies, copies)),
      columns(ceil_div(layout.width, per_copy)) {}

int lanes_for(const Segmented& p, int columns) {
  const bool is_common = traits_of(p.dtype).computed_in == DType::f32 &&
                         (p.reducer.is_sum() || p.reducer.is_extreme());
  if (!is_common) return columns >= 8 ? 8 : 1;
  return columns >= 48 ? 16 : min_of(1 << (ceil_log2(columns + 1) - 1), 8);
}

int useful_threads(const Layout& layout, int threads) {
  // A row costs about as much as eight of its elements.
  const int64_t work = (layout.rows + layout.keys / 2) * layout.copies * (layout.width + 8);
  return clamp(work / part_size(1 << 18, 4), 1, workers_for(threads));
}

CpuPlan plan_in_groups(const Segmented& p, int threads) {
  const Layout& layout = p.layout();
  CpuPlan plan = sized(p, CpuStrategy::grouped, useful_threads(layout, threads), 1);
  // More parts than threads, as a part with many short segments takes longer.
  plan.parts = plan.threads == 1 ? 1 : ceil_div<int64_t>(4 * plan.threads, plan.blocking.count);
  const bool is_sparse =
      layout.keys > 16 * layout.rows && layout.keys * plan.blocking.columns > 128 * layout.rows;
  plan.cells =
      part_size(is_sparse ? 1 : min_of(kMatrixElements / plan.blocking.columns, kMatrixRows), 3);
  return plan;
}

CpuPlan plan_on_cpu(const Segmented& p, int available_threads) {
  const Layout& layout = p.layout();
  const int threads = useful_threads(layout, available_threads);
  const int64_t table = layout.keys * sized(p, CpuStrategy::grouped, threads, 1).cell_bytes;

  // Short copies share a table, and a batch.
  CpuPlan shares = sized(p, CpuStrategy::row_shares, threads,
                         std::min({ceil_div<int64_t>(layout.copies, threads), (32 << 10) / table,
                                   8 * kMatrixRows / max_of(layout.rows, 1)}));
  shares.parts = ceil_div<int64_t>(threads, shares.blocking.count);
  shares.cells = shares.blocking.copies * layout.keys;

  CpuPlan ranges = sized(p, CpuStrategy::key_ranges, threads, 1);
  const int64_t threads_per_block = ceil_div<int64_t>(threads, ranges.blocking.count);
  const int64_t for_room = ceil_div((table + 4 * layout.keys) * threads, p.scratch_limit / 2);
  ranges.parts = min_of(round_up(max_of(for_room, 1), threads_per_block), layout.keys);
  ranges.cells = ceil_div(layout.keys, ranges.parts);

  const bool is_ordered = p.grouping && !p.grouping->order;
  const bool suits_tables = is_dense(layout) && !drifts(p) && !is_ordered;
  const bool is_cached = table <= 2 * kCoreCacheBytes;
  const bool has_room = bytes_of<CpuBuffers>(shares) <= p.scratch_limit;
  const bool shares_win =
      suits_tables && (shares.parts == 1 || layout.rows >= 2 * layout.keys * (shares.parts - 1)) &&
      (is_cached || (layout.width < 48 && table * shares.parts <= kSharedCacheBytes));
  const bool has_room_to_sort = own_sort_bytes(layout) <= p.scratch_limit;
  const bool ranges_win = suits_tables &&
                          (ranges.parts <= 4 * threads_per_block || !has_room_to_sort) &&
                          (is_cached || layout.width < (p.grouping ? 4 : 16));
  const CpuStrategy strategy = choose<CpuStrategy>({
      {CpuStrategy::row_shares, "scatter.cpu.row_shares", has_room, shares_win},
      {CpuStrategy::key_ranges, "scatter.cpu.key_ranges", true, ranges_win},
      {CpuStrategy::grouped, "scatter.cpu.grouped", true},
  });
  if (strategy == CpuStrategy::grouped) return plan_in_groups(p, threads);
  return strategy == CpuStrategy::row_shares ? shares : ranges;
}

// With few keys, their rows could not be shared out evenly.
bool hopes_for_order(const Segmented& p, const CpuPlan& plan) {
  const bool is_worth_it = plan.strategy != CpuStrategy::row_shares ||
                           (p.layout().keys >= 16 * plan.threads && plan.blocking.copies == 1);
  return choose<bool>({
      {true, "scatter.cpu.sorted_index", p.layout().flat, is_worth_it},
      {false, "scatter.cpu.any_order", true},
  });
}

bool softmax_sorts(const Segmented& p) {
  const Layout& layout = p.layout();
  const int64_t table = layout.key_elements() * computed_size_of(p.dtype);
  const bool has_room = 2 * table <= max_of(p.scratch_limit * 3 / 4, own_sort_bytes(layout));
  const bool is_near =
      table <= kCoreCacheBytes * layout.copies || layout.width < (p.grouping ? 4 : 8);
  return choose<bool>({
      {false, "scatter.cpu.softmax_by_tables", has_room, is_dense(layout) && is_near},
      {true, "scatter.cpu.softmax_by_windows", true},
  });
}

CpuBuffers::CpuBuffers(Arena& arena, const CpuPlan& plan)
    : table_bytes(round_up(times(plan.cells + 1, plan.cell_bytes), 128)),
      count_stride(round_up(plan.cells + 1, 32)) {
  const int64_t count = plan.merges() ? plan.tasks()
                                      : min_of(plan.tasks(), plan.threads) *
                                            (1 + (plan.strategy == CpuStrategy::grouped));
  tables = arena.take<char>(times(count, table_bytes));
  counts = arena.take<uint32_t>(count * count_stride);
}

// The number of threads is not known yet, so this is the most that any needs.
int64_t cpu_scratch(const Reduction& p) {
  const Layout& layout = p.layout();
  if (layout.key_elements() == 0) return 0;
  const int most_threads = useful_threads(layout, kMaxWorkers);
  int64_t most = 0;
  for (int threads = 1; threads <= most_threads; ++threads) {
    const int64_t of_windows = bytes_of<CpuBuffers>(plan_in_groups(p, threads));
    const CpuPlan plan = plan_on_cpu(p, threads);
    const bool sorts = plan.strategy == CpuStrategy::grouped;
    const int64_t of_sort = sorts ? own_sort_bytes(layout) : 0;
    most = std::max({most, of_windows + of_sort, bytes_of<CpuBuffers>(plan)});
  }
  return most;
}

int64_t cpu_scratch(const Softmax& p) { return softmax_scratch(p); }
int64_t cpu_scratch(const SoftmaxGradient& p) { return softmax_scratch(p); }
int64_t cpu_scratch(const Gather&) { return 0; }
int64_t cpu_scratch(const MakeSegments& p) {
  return p.task >= MakeSegments::Task::sort ? sort_bytes(p.members.layout) : 0;
}
int64_t cpu_scratch(const ExpandOffsets&) { return 0; }

}  // namespace fastops::scatter
