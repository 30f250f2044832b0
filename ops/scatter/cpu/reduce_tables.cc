// Narrow rows cost less than sorting them would. A task folds its share into a table of its own,
// and the tables are merged in order. Sums here are long and sequential, so they are in float64.
#include "scatter/cpu/passes.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

constexpr int kRowsAhead = 24;

template <class A, class Policy>
struct Tables {
  using Value = typename Policy::Value;
  using Cell = Partial<Policy, 1>;
  static_assert(sizeof(Cell) <= kPartialBytes);

  // The common case, kept tight: a vector of scalars.
  template <class T, class Index>
  static void fold_scalars(const Problem& problem, const T* src, const Index* index, int64_t begin,
                           int64_t end, Cell* table) {
    const Problem p = problem;  // so that stores cannot alias it
    const int64_t keys = p.layout.keys;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t ahead = index[lesser(row + kRowsAhead, end - 1)];
      if (in_range(ahead, keys)) __builtin_prefetch(table + ahead);
      if (in_range(index[row], keys)) table[index[row]].fold(p, {Value(widen(src[row]))}, row);
    }
  }

  static void fold(const Problem& p, int64_t copy, int64_t begin, int64_t end, Cell* table) {
    const Layout& layout = p.layout;
    const int64_t in_src = layout.row_copy(copy);
    std::fill_n(table, layout.keys * layout.width, Cell::empty());
    if (layout.flat && layout.width == 1 && !p.source) {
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
      parallel_for(threads, b.parts, [&](int64_t part, int) HWY_ATTR {
        fold(p, copy, share(rows, part, b.parts), share(rows, part + 1, b.parts),
             tables + part * size);
      });
      parallel_ranges(threads, keys, 1 << 13, [&](int64_t begin, int64_t end) HWY_ATTR {
        emit(p, copy, begin, end, tables, b.parts);
      });
    }
  }
};

}  // namespace

void reduce_tables(const Problem& p, const CpuBuffers& b, const Threads& threads) {
  visit_wide(p.dtype, [&](auto tag) {
    using A = decltype(tag);
    visit_policy<A, std::conditional_t<std::is_integral_v<A>, A, double>>(
        p.reduce, [&](auto policy) { Tables<A, decltype(policy)>::run(p, b, threads); });
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
