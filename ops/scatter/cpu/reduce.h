// Runs a reduction by each strategy of plan.h.
#pragma once

#include <atomic>

#include "core/strategy.h"
#include "scatter/cpu/writer.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// Some keys, and the positions of their rows in the order.
struct Window {
  Scope scope;
  int64_t begin, end;
  int worker;
};

template <class Value>
class Folding {
 public:
  Folding(const Reduction& p, const CpuPlan& plan, Arena& arena, const Threads& threads)
      : p_(p),
        plan_(plan),
        buffers_(arena, plan),
        cells_(Cells<Value>::of(p.reducer, plan.lanes)),
        threads_{plan.threads, threads.schedule} {}

  // Each of these returns whether every row had a segment and a source.
  bool by_tables() {
    const int64_t rows = p_.layout().rows, keys = p_.layout().keys, parts = plan_.parts;
    parallel_for(threads_, plan_.tasks(), [&](int64_t task, int worker) HWY_ATTR {
      const int64_t part = task % parts;
      Scope scope = scope_of(task / parts);
      int64_t begin = 0, end = rows;
      if (plan_.strategy == CpuStrategy::key_ranges) {
        scope.low = share(keys, part, parts), scope.span = share(keys, part + 1, parts) - scope.low;
      } else {
        begin = share(rows, part, parts), end = share(rows, part + 1, parts);
      }
      const Table table = table_of(plan_.merges() ? task : worker, scope);
      int64_t joined = 0;
      cells_->clear(table, scope.spare() + 1);
      list_in_order(p_.members, scope, begin, end, folder(p_.source, scope, table, joined));
      joined_ += joined;
      if (!plan_.merges()) write_cells(p_, *cells_, scope, table, 0, scope.spare());
    });
    if (plan_.merges()) merge_tables();
    return is_clean();
  }

  bool in_groups(const Ordered& ordered) {
    const auto skips = [&](const Scope& scope, int64_t begin, int64_t end) HWY_ATTR {
      return fills_empty(p_, scope) && (fill_empty(p_, scope, begin, end), true);
    };
    return for_windows(ordered, skips, [&](const Window& window) HWY_ATTR {
      const int64_t joined = fold_window(ordered, window, p_.source);
      write_cells(p_, *cells_, window.scope, table_of(2 * window.worker, window.scope), 0,
                  window.scope.span);
      return joined;
    });
  }

  // A task takes whole segments, and about its share of the rows. `skips(scope, begin, end)` says
  // whether those empty keys need no window. `body` returns how many rows joined a cell.
  bool for_windows(const Ordered& ordered,
                   const std::function<bool(const Scope&, int64_t, int64_t)>& skips,
                   const std::function<int64_t(const Window&)>& body) {
    const int64_t parts = plan_.parts, keys = p_.layout().keys, rows = ordered.end - ordered.begin;
    const auto first_key = [&](int64_t part) {
      if (part == 0 || part == parts || rows < parts) return share(keys, part, parts);
      return ordered.keys[ordered.begin + share(rows, part, parts)];
    };
    parallel_for(threads_, plan_.tasks(), [&](int64_t task, int worker) HWY_ATTR {
      Scope scope = scope_of(task / parts);
      const int64_t end_key = first_key(task % parts + 1);
      int64_t key = first_key(task % parts), joined = 0;
      for (int64_t at = ordered.skip_to(key, ordered.begin); key < end_key; key += scope.span) {
        const int64_t next = at < ordered.end ? min_of(ordered.keys[at], end_key) : end_key;
        if (next > key && skips(scope, key, next)) key = next;
        if (key == end_key) break;
        scope.low = key, scope.span = min_of(end_key - key, plan_.cells);
        const int64_t end = ordered.skip_to(key + scope.span, at);
        joined += body({scope, at, end, worker});
        at = end;
      }
      joined_ += joined;
    });
    return is_clean();
  }

  // Into a matrix. Returns how many rows joined a cell.
  int64_t reduce_window(const Ordered& ordered, const Window& window, const Source& source,
                        Value* results) const {
    const int64_t joined = fold_window(ordered, window, source);
    uint32_t winners[kMatrixElements];
    cells_->finish(table_of(2 * window.worker, window.scope), window.scope.span, results, winners);
    return joined;
  }

 private:
  Scope scope_of(int64_t block) const { return {p_.layout(), plan_.blocking, block}; }
  Table table_of(int64_t number, const Scope& scope) const {
    return {buffers_.tables + number * buffers_.table_bytes,
            buffers_.counts + number * buffers_.count_stride, scope.columns, plan_.cell_bytes,
            is_far(buffers_.table_bytes)};
  }
  bool is_clean() const {
    return joined_ == p_.layout().rows * p_.layout().copies * plan_.blocking.per_copy;
  }

  BatchTaker folder(const Source& rows, const Scope& scope, const Table& table,
                    int64_t& joined) const {
    return [&, this](Batch& batch) HWY_ATTR {
      const Reader<Value> reader(*cells_, scope, table);
      std::visit([&](const auto& source) HWY_ATTR { reader.fold(source, batch); }, rows);
      joined += batch.joined;
    };
  }

  void merge_tables() const {
    const int64_t parts = plan_.parts,
                  step = part_size(max_of((16 << 10) / plan_.cell_bytes, 1), 2);
    const int64_t ranges = clamp(buffers_.table_bytes / part_size(1 << 18, 8), 1, parts);
    parallel_for(threads_, plan_.blocking.count * ranges, [&](int64_t task, int) HWY_ATTR {
      const Scope scope = scope_of(task / ranges);
      const int64_t first = task / ranges * parts,
                    end = share(scope.spare(), task % ranges + 1, ranges);
      const Table table = table_of(first, scope);
      for (int64_t at = share(scope.spare(), task % ranges, ranges); at < end; at += step) {
        const int64_t count = min_of(end - at, step);
        for (int64_t other = 1; other < parts; ++other)
          cells_->merge(table.from(at), table_of(first + other, scope).from(at), count);
        write_cells(p_, *cells_, scope, table, at, at + count);
      }
    });
  }

  // A long run of rows goes into a second table, and is merged: no chain of additions is long.
  int64_t fold_window(const Ordered& ordered, const Window& window, const Source& source) const {
    const auto& [scope, begin, end, worker] = window;
    const int64_t longest = part_size(1 << 16, 16);
    const Table table = table_of(2 * worker, scope), recent = table_of(2 * worker + 1, scope);
    int64_t joined = 0;
    cells_->clear(table, scope.span + 1);
    for (int64_t at = begin; at < end; at += longest) {
      if (at > begin) cells_->clear(recent, scope.span + 1);
      list_in_groups(ordered, scope, at, min_of(at + longest, end),
                     folder(source, scope, at > begin ? recent : table, joined));
      if (at > begin) cells_->merge(table, recent, scope.span);
    }
    return joined;
  }

  const Reduction& p_;
  const CpuPlan plan_;
  const CpuBuffers buffers_;
  const std::unique_ptr<Cells<Value>> cells_;
  const Threads threads_;
  std::atomic<int64_t> joined_ = 0;
};

// The rows in the order of their keys, if they are so already, or `must` be.
inline std::optional<Ordered> order_rows(const Segmented& p, const CpuPlan& plan, bool must,
                                         Arena& arena, const Threads& threads) {
  const Layout& layout = p.layout();
  std::optional<Ordered> ordered;
  if (hopes_for_order(p, plan))
    ordered = Ordered::of(p.members.index, nullptr, layout.keys, threads);
  if (ordered || !must) return ordered;
  // A grouping may be forged, and is then made anew.
  if (p.grouping)
    ordered = Ordered::of({p.grouping->keys, layout.rows}, p.grouping->order, layout.keys, threads);
  if (ordered) return ordered;
  const SortedRows sorted{arena.take<uint32_t>(layout.rows), arena.take<uint32_t>(layout.rows)};
  Arena reused = arena;
  CpuSort(layout, plan.threads).run(p.members, sorted, reused, threads);
  const int64_t end =
      first_where(layout.rows, [&](int64_t at) { return sorted.keys[at] >= layout.keys; });
  return Ordered{{sorted.keys, layout.rows}, sorted.order, 0, end};
}

template <class Value>
bool reduce_as(const Reduction& p, Arena arena, const Threads& threads) {
  const CpuPlan plan = plan_on_cpu(p, threads.count);
  const auto ordered = order_rows(p, plan, plan.strategy == CpuStrategy::grouped, arena, threads);
  if (!ordered) return Folding<Value>(p, plan, arena, threads).by_tables();
  return Folding<Value>(p, plan_in_groups(p, threads.count), arena, threads).in_groups(*ordered);
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
