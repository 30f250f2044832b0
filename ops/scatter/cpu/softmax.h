// A softmax and its gradient. Each reduces the rows by key, and then goes over them again: all at
// once with tables, or else a window of keys at a time, while the caches hold its rows.
#pragma once

#include "scatter/cpu/gather.h"
#include "scatter/cpu/reduce.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// Turns sums of exponentials into the scales of their Normalisers.
template <class Value>
void finish_sums(const Softmax& p, const Value* HWY_RESTRICT peaks, Value* HWY_RESTRICT sums,
                 int64_t count) {
  const auto policy = Normalising<Value, Value>::of(p.reducer);
  for (int64_t i = 0; i < count; ++i) sums[i] = policy.finish({sums[i], peaks[i]}, 0).scale;
}

template <class Value>
void write_rows(const Softmax& p, const Spread& part, const Value* peaks, const Value* scales) {
  const bool log = p.reducer.reduce == Reduce::log_softmax;
  part.write(p.output, log ? -Value(INFINITY) : 0, [&](Value* results) HWY_ATTR {
    Value buffers[3][kMatrixElements];
    const Value* HWY_RESTRICT values = read_matrix(p.src(), part.rows, buffers[0]);
    collect_rows(peaks, sizeof(Value), part.keys, buffers[1]);
    collect_rows(scales, sizeof(Value), part.keys, buffers[2]);
    const auto normaliser = [&](int i) { return Normaliser<Value>{buffers[1][i], buffers[2][i]}; };
    const int count = part.rows.size();
    if (log) {
      for (int i = 0; i < count; ++i) results[i] = normaliser(i).log_softmax(values[i]);
    } else {
      for (int i = 0; i < count; ++i) results[i] = normaliser(i).softmax(values[i]);
    }
  });
}

template <class Value>
void write_rows(const SoftmaxGradient& p, const Spread& part, const Value*, const Value* totals) {
  part.write(p.gradient, Value{0}, [&](Value* HWY_RESTRICT results) HWY_ATTR {
    Value buffers[2][kMatrixElements], sums[kMatrixElements];
    const Value* y = read_matrix(p.softmax, part.rows, buffers[0]);
    const Value* g = read_matrix(p.backprop, part.rows, buffers[1]);
    collect_rows(totals, sizeof(Value), part.keys, sums);
    const int count = part.rows.size();
    if (p.reducer.reduce == Reduce::log_softmax) {
      for (int i = 0; i < count; ++i) results[i] = p.of_log_softmax(y[i], g[i], sums[i]);
    } else {
      for (int i = 0; i < count; ++i) results[i] = p.of_softmax(y[i], g[i], sums[i]);
    }
  });
}

template <class Value, class Problem>
bool softmax_by_tables(const Problem& p, Arena& arena, const Threads& threads) {
  const Tabulation tables(arena, p, Device::cpu);
  Value *peaks = nullptr, *sums = tables.sums.output.values.as<Value>();
  if (tables.peaks) run_on_cpu(*tables.peaks, tables.scratch, threads);
  run_on_cpu(tables.sums, tables.scratch, threads);
  if constexpr (std::is_same_v<Problem, Softmax>) {
    peaks = tables.peaks->output.values.as<Value>();
    parallel_ranges(threads, p.layout().key_elements(), part_size(1 << 19, 4),
                    [&](int64_t at, int64_t end)
                        HWY_ATTR { finish_sums(p, peaks + at, sums + at, end - at); });
  }
  spread(p.members, threads,
         [&](const Spread& part) HWY_ATTR { write_rows(p, part, peaks, sums); });
  return true;  // the reductions have checked
}

// The rows at either end of the order.
template <class Value, class Problem>
void write_padding(const Problem& p, const Ordered& ordered, const Blocking& blocking) {
  for (int64_t block = 0; block < blocking.count; ++block) {
    Scope scope(p.layout(), blocking, block);
    scope.span = 0;
    const auto take = [&](Batch& batch) HWY_ATTR {
      std::fill_n(batch.cells, batch.size, 0);
      spread_batch(scope, batch, true, [&](const Spread& part) HWY_ATTR {
        write_rows<Value>(p, part, nullptr, nullptr);
      });
    };
    const Ordered whole{ordered.keys, ordered.order, 0, ordered.keys.size};
    list_in_groups(whole, scope, 0, ordered.begin, take);
    list_in_groups(whole, scope, ordered.end, whole.end, take);
  }
}

template <class Value, class Problem>
bool softmax_by_windows(const Problem& p, const Ordered& ordered, Arena& arena,
                        const Threads& threads) {
  const Reduction of_peaks = step_of(p, Reduce::max), of_sums = step_of(p, Reduce::sum);
  const CpuPlan plan = plan_in_groups(of_sums, threads.count);
  const Folding<Value> comparing(of_peaks, plan_in_groups(of_peaks, threads.count), arena, threads);
  Folding<Value> adding(of_sums, plan, arena, threads);
  const auto solve = [&](Window window) HWY_ATTR {
    Value peaks[kMatrixElements], sums[kMatrixElements];
    window.scope.has_own_tables = true;
    int64_t joined;
    if constexpr (std::is_same_v<Problem, Softmax>) {
      comparing.reduce_window(ordered, window, p.source, peaks);
      joined = adding.reduce_window(ordered, window,
                                    Exponentials{p.src(), {peaks, dtype_of<Value>()}}, sums);
      finish_sums(p, peaks, sums, window.scope.span * window.scope.columns);
    } else {
      joined = adding.reduce_window(ordered, window, p.source, sums);
    }
    list_in_groups(ordered, window.scope, window.begin, window.end, [&](Batch& batch) HWY_ATTR {
      spread_batch(window.scope, batch, false,
                   [&](const Spread& part) HWY_ATTR { write_rows(p, part, peaks, sums); });
    });
    return joined;
  };
  const bool clean =
      adding.for_windows(ordered, [](const Scope&, int64_t, int64_t) { return true; }, solve);
  if (!clean) write_padding<Value>(p, ordered, plan.blocking);
  return clean;
}

template <class Value, class Problem>
bool softmax_as(const Problem& p, Arena arena, const Threads& threads) {
  if (p.layout().keys == 0) {
    return spread(p.members, threads, [&](const Spread& part) HWY_ATTR {
      write_rows<Value>(p, part, nullptr, nullptr);
    });
  }
  const Reduction sums = step_of(p, Reduce::sum);
  const auto ordered =
      order_rows(sums, plan_on_cpu(sums, threads.count), softmax_sorts(p), arena, threads);
  return ordered ? softmax_by_windows<Value>(p, *ordered, arena, threads)
                 : softmax_by_tables<Value>(p, arena, threads);
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
