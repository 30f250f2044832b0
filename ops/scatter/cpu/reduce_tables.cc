// Narrow rows cost less than sorting them would. A task folds its share into a table of its own,
// and the tables are merged in order. Sums here are long and sequential, so they are in float64.
#include "scatter/cpu/columns.h"
#include "scatter/cpu/passes.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

constexpr int kRowsAhead = 24;

// A Partial for policies that ignore counts. Smaller cells keep more of a table in the caches.
template <class Policy>
struct Uncounted {
  typename Policy::State states[1];
  static constexpr uint32_t count = 1;

  static Uncounted empty() { return {{Policy::empty()}}; }
  HWY_INLINE void append(const Uncounted& later) {
    states[0] = Policy::merge(states[0], 1, later.states[0], 1);
  }
  HWY_INLINE void fold(const Problem& p, const Pack<typename Policy::Value, 1>& values,
                       uint32_t row) {
    append({{Policy::of(p, values[0], row)}});
  }
};

template <class A, class Policy, class Cell>
struct Tables {
  using Value = typename Policy::Value;

  static constexpr bool kRanked = std::is_same_v<Policy, Extreme<float>>;
  static_assert(sizeof(Cell) <= kPartialBytes);

  // Calls `body(row, its cell)` for the rows that are not padding.
  template <class Index, class Entry, class Body>
  static HWY_INLINE void for_cells(const Index* index, int64_t keys, int64_t begin, int64_t end,
                                   int64_t last, Entry* table, Body body) {
    for (int64_t row = begin; row < end; ++row) {
      const uint64_t ahead = index[min_of(row + kRowsAhead, last)];
      __builtin_prefetch(table + min_of<uint64_t>(ahead, keys));
      if (const int64_t key = index[row]; in_range(key, keys)) body(row, table[key]);
    }
  }

  // Ranks need no branch. They fill the front of the table first.
  template <class T, class Index>
  static void fold_extremes(const Problem& p, const T* src, const Index* index, int64_t begin,
                            int64_t end, Cell* table) {
    struct [[gnu::packed, gnu::may_alias]] Slot {
      uint64_t rank;
    };
    Slot* slots = reinterpret_cast<Slot*>(table);
    std::fill_n(slots, p.layout.keys, Slot{0});
    const float sign = Policy::oriented(p, 1);
    for_cells(index, p.layout.keys, begin, end, end - 1, slots,
              [&](int64_t row, Slot& slot) HWY_ATTR {
                slot.rank = max_of<uint64_t>(slot.rank, Rank::of(widen(src[row]) * sign, row));
              });
    for (int64_t key = p.layout.keys - 1; key >= 0; --key) {
      const uint32_t row = Rank::row(slots[key].rank);
      const float value = Rank::value(slots[key].rank);
      table[key] = row == kNone ? Cell::empty()
                   : value == 0 ? Cell{{Policy::of(p, widen(src[row]), row)}, 1}  // keeps its sign
                                : Cell{{{value, row}}, 1};
    }
  }

  // The common case, kept tight: a vector of scalars.
  template <class T, class Index>
  static void fold_scalars(const Problem& problem, const T* src, const Index* index, int64_t begin,
                           int64_t end, Cell* table) {
    const Problem p = problem;  // so that stores cannot alias it
    const auto for_rows = [&](int64_t first, int64_t past, auto body) HWY_ATTR {
      for_cells(index, p.layout.keys, first, past, end - 1, table, body);
    };
    if constexpr (kHasLogSum<Policy>) {
      // The maxima first, so that the exponentials no longer depend on each other and fill vectors.
      for_rows(begin, end, [&](int64_t row, Cell& cell) HWY_ATTR {
        cell.states[0].value = max_of<Value>(cell.states[0].value, widen(src[row]));
      });
      HWY_ALIGN A powers[kBlockColumns] = {};
      for (int64_t first = begin; first < end; first += kBlockColumns) {
        const int64_t past = min_of(first + kBlockColumns, end);
        for_rows(first, past, [&](int64_t row, Cell& cell) HWY_ATTR {
          // Equal infinities count as equal, and the clamp needs no branch for them.
          constexpr A kLargest = std::numeric_limits<A>::max();
          const A value = widen(src[row]), top = cell.states[0].value;
          powers[row - first] = clamp(value, -kLargest, kLargest) - clamp(top, -kLargest, kLargest);
        });
        exponentiate(powers, past - first);
        for_rows(first, past, [&](int64_t row, Cell& cell) HWY_ATTR {
          cell.states[0].extra += powers[row - first];
        });
      }
    } else if constexpr (kRanked) {
      fold_extremes(p, src, index, begin, end, table);
    } else {
      for_rows(begin, end, [&](int64_t row, Cell& cell) HWY_ATTR {
        cell.fold(p, {Value(widen(src[row]))}, row);
      });
    }
  }

  static void fold(const Problem& p, int64_t copy, int64_t begin, int64_t end, Cell* table) {
    const Layout& layout = p.layout;
    const int64_t in_src = layout.row_copy(copy);
    const bool scalars = layout.flat && layout.width == 1 && !p.source;
    if (!(scalars && kRanked)) std::fill_n(table, layout.keys * layout.width, Cell::empty());
    if (scalars) {
      return visit_stored<A>(p.dtype, [&](auto tag) HWY_ATTR {
        const auto* src = p.src.as<decltype(tag)>() + in_src;
        p.index.is_64
            ? fold_scalars(p, src, static_cast<const int64_t*>(p.index.data), begin, end, table)
            : fold_scalars(p, src, static_cast<const int32_t*>(p.index.data), begin, end, table);
      });
    }
    for (int64_t row = begin; row < end; ++row) {
      const int64_t key = p.key_of(row), offset = p.src_offset(row);
      if (key == kNone || offset < 0) continue;
      for (int column = 0; column < layout.width; ++column) {
        A value = p.src.get<A>(in_src + offset + column);
        if (p.weights) value *= p.weights.get<A>(row * p.heads + column / int(p.head_width));
        table[key * layout.width + column].fold(p, {Value(value)}, row);
      }
    }
  }

  static void emit(const Problem& p, int64_t copy, int64_t begin, int64_t end, const Cell* tables,
                   int64_t parts) {
    const Layout& layout = p.layout;
    for (int64_t key = begin; key < end; ++key) {
      for (int column = 0; column < layout.width; ++column) {
        const Cell* first = tables + key * layout.width + column;
        Cell cell = *first;
        for (int part = 1; part < parts; ++part)
          cell.append(first[part * layout.keys * layout.width]);
        const int64_t at = layout.key_copy(copy) + layout.key_offset(key) + column;
        const auto result =
            finish<Policy>(p, cell.states[0], cell.count, p.initial ? p.initial.get<A>(at) : 0);
        p.reduced.set<A>(at, result.value);
        if (kHasArg<Policy>) p.arg[at] = arg_of(p, result.row);
        if (p.is_softmax) p.log_sums.as<A>()[at] = result.log_sum;
        if (copy == 0) p.counts[key] = cell.count;
      }
    }
  }

  static void run(const Problem& p, const CpuBuffers& b, const Threads& threads) {
    const int64_t rows = p.layout.rows, keys = p.layout.keys, size = keys * p.layout.width;
    Cell* tables = reinterpret_cast<Cell*>(b.partials);
    const int64_t parts = min_of(b.parts, threads.count);
    if (b.parts == 1) {
      const int64_t copies = p.layout.copies,
                    tasks = clamp(copies * (rows + keys) >> 14, 1, copies);
      return parallel_for(threads, tasks, [&](int64_t task, int worker) HWY_ATTR {
        for (int64_t copy = share(copies, task, tasks); copy < share(copies, task + 1, tasks);
             ++copy) {
          fold(p, copy, 0, rows, tables + worker * size);
          emit(p, copy, 0, keys, tables + worker * size, 1);
        }
      });
    }
    for (int64_t copy = 0; copy < p.layout.copies; ++copy) {
      parallel_for(threads, parts, [&](int64_t part, int) HWY_ATTR {
        fold(p, copy, share(rows, part, parts), share(rows, part + 1, parts), tables + part * size);
      });
      parallel_ranges(threads, keys, 1 << 13, [&](int64_t begin, int64_t end) HWY_ATTR {
        emit(p, copy, begin, end, tables, parts);
      });
    }
  }
};

}  // namespace

void reduce_tables(const Problem& p, const CpuBuffers& b, const Threads& threads) {
  visit_computed(p.dtype, [&](auto tag) {
    using A = decltype(tag);
    visit_policy<A, std::conditional_t<std::is_integral_v<A>, A, double>>(
        p.reduce, [&](auto policy) {
          using Policy = decltype(policy);
          using Value = typename Policy::Value;
          if constexpr (!kHasArg<Policy> && !std::is_same_v<Policy, Deviation<Value>>) {
            if (p.reduce != Reduce::mean)
              return Tables<A, Policy, Uncounted<Policy>>::run(p, b, threads);
          }
          if constexpr (!kHasLogSum<Policy> && !std::is_same_v<Policy, Product<Value>>)
            Tables<A, Policy, Partial<Policy, 1>>::run(p, b, threads);
        });
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
