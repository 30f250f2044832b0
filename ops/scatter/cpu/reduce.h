// A reduction: writes each finished segment's results, and those of the empty ones.
#pragma once

#include "scatter/cpu/groups.h"
#include "scatter/cpu/sorted_runs.h"
#include "scatter/cpu/tables.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

template <class Value>
void fold_initial(const Folding<Value>& job, const Array& initial, const Finished& done,
                  const Places& places) {
  Batch batch;
  for (int i = 0; i < done.count; ++i) {
    batch.rows[batch.size] = kInitialRow, batch.cells[batch.size] = i;
    batch.size += (batch.offsets[batch.size] = places.offsets[i]) >= 0;
  }
  Reader<Value>(job.problem.layout(), job.problem.source, job.cells, done.block)
      .fold_tensor(initial, done.block.in_keys, batch, done.cells, {});
}

template <class Value>
void write_results(const Folding<Value>& job, const Reduced& output, const Finished& done) {
  const Layout& layout = job.problem.layout();
  const KeyPlaces located(layout, done);
  const Places& places = located.places;
  if (output.initial) fold_initial(job, output.initial, done, places);
  Results<Value> results;
  job.cells.finish(done.cells, done.count, done.block.size, results);

  write_matrix(results.values, places, output.values);
  if (output.winners) {
    places.for_runs([&](int64_t at, int64_t in_matrix, int64_t length) HWY_ATTR {
      std::copy_n(results.rows + in_matrix, length, output.winners + at);
    });
  }
  if (output.arg) {
    for (int i = 0; !layout.flat && i < done.count * done.block.size; ++i) {
      if (results.rows[i] != kNone) results.rows[i] = layout.position(results.rows[i]);
    }
    places.for_runs([&](int64_t at, int64_t in_matrix, int64_t length) HWY_ATTR {
      for (int64_t i = 0; i < length; ++i) {
        output.arg[at + i] = int64_t{results.rows[in_matrix + i] + 1} - 1;  // kNone becomes -1
      }
    });
  }
  for (int i = 0; done.block.is_first && i < done.count; ++i) {
    if (places.offsets[i] < 0) continue;
    if (output.counts) output.counts[done.keys[i]] = results.counts[i];
    if (job.buffers.has_rows) job.buffers.has_rows[done.keys[i]] = true;
  }
}

template <class Value>
void write_empty_run(const Reduction& p, int64_t at, int64_t length) {
  const Reduced& output = p.output;
  visit_stored<Value>(p.dtype, [&]<class T>(T) HWY_ATTR {
    T* values = output.values.as<T>() + at;
    if (output.initial) {
      std::copy_n(output.initial.as<T>() + at, length, values);
    } else {
      std::fill_n(values, length, convert<T>(Value(p.reducer.of_nothing())));
    }
  });
  if (output.arg) std::fill_n(output.arg + at, length, -1);
  if (output.winners) std::fill_n(output.winners + at, length, kNone);
}

// For keys [key, end) of one copy.
template <class Value>
void write_empty_segments(const Reduction& p, const bool* has_rows, int64_t copy, int64_t key,
                          int64_t end) {
  const Layout& layout = p.layout();
  const bool dense = layout.key_offset.is_dense(layout.width);
  const auto next = [&](bool wanted) {
    const void* found = std::memchr(has_rows + key, wanted, end - key);
    return found ? static_cast<const bool*>(found) - has_rows : end;
  };
  while ((key = next(false)) < end) {
    const int64_t count = dense ? next(true) - key : 1;
    write_empty_run<Value>(p, layout.key_copy(copy) + layout.key_offset(key), count * layout.width);
    if (copy == 0 && p.output.counts) std::fill_n(p.output.counts + key, count, 0);
    key += count;
  }
}

template <class Value>
bool reduce_as(const Reduction& p, Arena& arena, const Threads& threads) {
  if constexpr (std::is_same_v<Value, float>) {
    if (sum_if_sorted(p, threads)) return true;
  }
  const Folding<Value> job(p, arena, threads);
  const Sink sink = [&](const Finished& done) HWY_ATTR { write_results(job, p.output, done); };
  if (job.plan.strategy != CpuStrategy::grouped) return fold_by_tables(job, sink);

  const int64_t keys = p.layout().keys;
  if (is_mostly_empty(p.layout())) {
    parallel_ranges(job.threads, p.layout().key_elements(), part_size(1 << 19, 4),
                    [&](int64_t at, int64_t end)
                        HWY_ATTR { write_empty_run<Value>(p, at, end - at); });
    if (p.output.counts) std::fill_n(p.output.counts, keys, 0);
    fold_by_groups(job, grouping_of(job, arena), sink);
    return false;
  }
  std::fill_n(job.buffers.has_rows, keys, false);
  fold_by_groups(job, grouping_of(job, arena), sink);
  parallel_ranges(job.threads, p.layout().copies * keys, part_size(1 << 19, 4) / p.layout().width,
                  [&](int64_t at, int64_t end) HWY_ATTR {
                    for (int64_t copy = at / keys; copy * keys < end; ++copy) {
                      write_empty_segments<Value>(p, job.buffers.has_rows, copy,
                                                  max_of(at - copy * keys, 0),
                                                  min_of(end - copy * keys, keys));
                    }
                  });
  return false;
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
