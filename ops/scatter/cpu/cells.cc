// The loops over columns. They call the policies' scalar arithmetic, and the compiler makes vector
// code of it, so the width of a row cannot change its result.
#include "scatter/cpu/cells.h"

#include "scatter/cpu/spread.h"

#ifdef __clang__
#define FASTOPS_VECTOR_LOOP _Pragma("clang loop vectorize(assume_safety)")
#else
#define FASTOPS_VECTOR_LOOP _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

template <class State>
concept HasTwoFields = requires { State{{}, {}}; };
template <class State>
concept HasThreeFields = requires { State{{}, {}, {}}; };

// Calls `body(field, the bytes of the fields before it)`.
template <class State, class Body>
HWY_INLINE void for_fields(State& state, Body body) {
  if constexpr (HasThreeFields<State>) {
    auto& [first, second, third] = state;
    body(first, 0), body(second, sizeof(first)), body(third, sizeof(first) + sizeof(second));
  } else if constexpr (HasTwoFields<State>) {
    auto& [first, second] = state;
    body(first, 0), body(second, sizeof(first));
  } else {
    auto& [first] = state;
    body(first, 0);
  }
}

// See `cell_bytes_of` for the layout.
template <class State>
struct Cell {
  char* memory;
  int64_t columns;

  HWY_INLINE State get(int64_t column) const {
    State state;
    for_fields(state, [&]<class Field>(Field& field, int before) HWY_ATTR {
      field = reinterpret_cast<const Field*>(memory + before * columns)[column];
    });
    return state;
  }
  HWY_INLINE void set(int64_t column, State state) const {
    for_fields(state, [&]<class Field>(Field& field, int before) HWY_ATTR {
      reinterpret_cast<Field*>(memory + before * columns)[column] = field;
    });
  }
  HWY_INLINE uint32_t& count() const {
    return *reinterpret_cast<uint32_t*>(memory + sizeof(State) * columns);
  }
};

// In pieces of fixed lengths, which leave the compiler no remainders to make slow code for.
template <class Body>
HWY_INLINE void for_columns(int64_t columns, Body body) {
  const int64_t eights = columns & ~7;
  FASTOPS_VECTOR_LOOP
  for (int64_t column = 0; column < eights; ++column) body(column);
  if (columns & 4) {
    FASTOPS_VECTOR_LOOP
    for (int64_t i = 0; i < 4; ++i) body(eights + i);
  }
  if (columns & 2) body(columns & ~3), body((columns & ~3) + 1);
  if (columns & 1) body(columns - 1);
}

template <class Value>
HWY_INLINE void keep(Results<Value>& results, int64_t at, Value value) {
  results.values[at] = value;
}
template <class Value>
HWY_INLINE void keep(Results<Value>& results, int64_t at, Winner<Value> winner) {
  results.values[at] = winner.value, results.rows[at] = winner.row;
}
template <class Value>
HWY_INLINE void keep(Results<Value>& results, int64_t at, Normaliser<Value> normaliser) {
  results.normalisers[at] = normaliser;
}

template <class Policy, class Value = typename Policy::Value>
class PolicyCells final : public Cells<Value> {
  using State = typename Policy::State;

 public:
  explicit PolicyCells(const Policy& policy) : policy_(policy) {}

  int64_t bytes(int columns) const override { return cell_bytes_of(policy_, columns); }

  // One cell is set, and the others are ever longer copies of what is done.
  void clear(char* cells, int64_t count, int columns) const override {
    if (count == 0) return;
    const int64_t stride = bytes(columns), total = count * stride;
    const Cell<State> first{cells, columns};
    for (int column = 0; column < columns; ++column) first.set(column, policy_.empty());
    if (policy_.counts_rows()) first.count() = 0;
    for (int64_t done = stride, step = stride; done < total; done += step) {
      if (step < 4096) step = done;
      std::memcpy(cells + done, cells, min_of(step, total - done));
    }
  }

  void fold(char* cells, const Folded<Value>& rows, int columns) const override {
    if constexpr (std::is_base_of_v<LogSumExp<Value, double>, Policy>) {
      if (columns == 1) return fold_exponentials(cells, rows);
    }
    if (!visit_width(columns, [&](auto width) HWY_ATTR { fold_rows(cells, rows, width); }))
      fold_rows(cells, rows, columns);
  }

  bool folds_directly(int columns) const override {
    return kIsCommon && visit_width(columns, [](auto) {});
  }

  int64_t fold_directly(char* cells, const IndexedRows<Value>& rows, int columns) const override {
    int64_t taken = 0;
    if constexpr (kIsCommon) {
      visit_width(columns, [&](auto width) HWY_ATTR {
        rows.index.visit([&](const auto* index)
                             HWY_ATTR { taken = fold_indexed(cells, rows, index, width); });
      });
    }
    return taken;
  }

  void merge(char* cells, const char* later, int64_t count, int columns) const override {
    const Policy policy = policy_;
    const int64_t stride = bytes(columns);
    for (int64_t i = 0; i < count; ++i) {
      const Cell<State> a{cells + i * stride, columns};
      const Cell<State> b{const_cast<char*>(later) + i * stride, columns};
      const uint32_t in_a = count_of(a), in_b = count_of(b);
      _Pragma("GCC unroll 1") for (int column = 0; column < columns; ++column) {
        a.set(column, policy.merge(a.get(column), in_a, b.get(column), in_b));
      }
      if (policy.counts_rows()) a.count() = in_a + in_b;
    }
  }

  void finish(const char* cells, int count, int columns, Results<Value>& results) const override {
    const Policy policy = policy_;
    const int64_t stride = bytes(columns);
    for (int64_t i = 0; i < count; ++i) {
      const Cell<State> cell{const_cast<char*>(cells) + i * stride, columns};
      const uint32_t rows = results.counts[i] = count_of(cell);
      for_columns(columns, [&](int64_t column) HWY_ATTR {
        keep(results, i * columns + column, policy.finish(cell.get(column), rows));
      });
    }
  }

 private:
  HWY_INLINE uint32_t count_of(const Cell<State>& cell) const {
    return policy_.counts_rows() ? cell.count() : 0;
  }

  static constexpr bool kIsCommon =
      std::is_same_v<Policy, Sum<float, double>> || std::is_same_v<Policy, Extreme<float>>;

  // Calls `body` with the width as a constant, if it is one of those that have their own loops.
  template <class Body>
  static HWY_INLINE bool visit_width(int columns, Body body) {
    const auto among = [&]<int... kWidths>(std::integer_sequence<int, kWidths...>) HWY_ATTR {
      return ((columns == kWidths && (body(std::integral_constant<int, kWidths>{}), true)) || ...);
    };
    if constexpr (kIsCommon) return among(std::integer_sequence<int, 1, 2, 3, 4, 8, 16>{});
    return among(std::integer_sequence<int, 1>{});
  }

  template <class Width>
  static HWY_INLINE void fold_row(const Policy& policy, char* memory, const Value* values,
                                  uint32_t row, Width columns) {
    const Cell<State> cell{memory, columns};
    const uint32_t count = policy.counts_rows() ? cell.count()++ : 0;
    for_columns(columns, [&](int64_t column) HWY_ATTR {
      cell.set(column, policy.fold(cell.get(column), count, values[column], row));
    });
  }

  template <class Width>
  void fold_rows(char* cells, const Folded<Value>& folded, Width columns) const {
    const Policy policy = policy_;
    const Folded<Value> rows = folded;  // so that stores cannot alias it
    const int64_t stride = bytes(columns), ahead = columns > 32 ? 6 : Batch::kAhead;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const int64_t* offset = rows.offsets + (i - rows.begin);
      if (rows.prefetches_cells)
        prefetch(cells + rows.batch.cells[i + ahead] * stride, columns * sizeof(State));
      if (rows.prefetches_values) prefetch(rows.values + offset[ahead], columns * sizeof(Value));
      fold_row(policy, cells + rows.batch.cells[i] * stride, rows.values + *offset,
               rows.batch.rows[i], columns);
    }
  }

  template <class Index, class Width>
  int64_t fold_indexed(char* cells, const IndexedRows<Value>& rows, const Index* index,
                       Width columns) const {
    const Policy policy = policy_;
    const Value* values = rows.values;
    const int64_t stride = bytes(columns), end = rows.end;
    const uint64_t keys = rows.keys;
    const int64_t prefetched_end = keys * stride > kCachedTableBytes ? end - 2 * Batch::kAhead : 0;
    int64_t taken = 0;
    for (int64_t row = rows.begin; row < end; ++row) {
      if (row < prefetched_end) {
        // A large table's misses crowd out the processor's own prefetching of the two streams.
        __builtin_prefetch(index + row + Batch::kRows);
        __builtin_prefetch(values + (row + Batch::kRows) * columns);
        prefetch(cells + uint64_t(index[row + 2 * Batch::kAhead]) * stride,
                 columns * sizeof(State));
      }
      const uint64_t key = int64_t{index[row]};
      taken += key < keys;
      fold_row(policy, cells + min_of(key, keys) * stride, values + row * columns, row, columns);
    }
    return taken;
  }

  // The references move first. The exponentials then no longer wait for each other, and fill
  // vectors.
  void fold_exponentials(char* cells, const Folded<Value>& folded) const {
    const Policy policy = policy_;
    const Folded<Value> rows = folded;
    const int64_t count = rows.end - rows.begin;
    const uint32_t* numbers = rows.batch.cells + rows.begin;
    const auto cell = [&](int64_t i) { return Cell<State>{cells + numbers[i] * sizeof(State), 1}; };
    Value values[Batch::kRows], terms[Batch::kRows];
    for (int64_t i = 0; i < count; ++i) {
      __builtin_prefetch(cell(i + Batch::kAhead).memory);
      const State state = cell(i).get(0);
      values[i] = rows.values[rows.offsets[i]];
      if (policy.moves(state.reference, values[i]))
        cell(i).set(0, policy.merge(state, 0, {0, values[i]}, 0));
    }
    for (int64_t i = 0; i < count; ++i) terms[i] = cell(i).get(0).reference;
    for (int64_t i = 0; i < count; ++i) terms[i] = exponential(policy.step(terms[i], values[i]));
    for (int64_t i = 0; i < count; ++i)
      *reinterpret_cast<double*>(cell(i).memory) += terms[i];  // the sum
  }

  const Policy policy_;
};

}  // namespace

template <class Value>
std::unique_ptr<Cells<Value>> Cells<Value>::of(const Reducer& reducer) {
  std::unique_ptr<Cells> cells;
  visit_policy<Value, Device::cpu>(reducer, [&]<class Policy>(const Policy& policy) {
    cells = std::make_unique<PolicyCells<Policy>>(policy);
  });
  return cells;
}

template class Cells<float>;
template class Cells<double>;
template class Cells<int64_t>;

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
