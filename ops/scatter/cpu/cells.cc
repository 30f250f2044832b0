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
HWY_INLINE void keep(Results<Value>& results, int at, Value value) {
  results.values[at] = value;
}
template <class Value>
HWY_INLINE void keep(Results<Value>& results, int at, Winner<Value> winner) {
  results.values[at] = winner.value, results.rows[at] = winner.row;
}
template <class Value>
HWY_INLINE void keep(Results<Value>& results, int at, Normaliser<Value> normaliser) {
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
    columns == 1 ? fold_scalars(cells, rows) : fold_rows(cells, rows, columns);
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
    for (int i = 0; i < count; ++i) {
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

  void fold_scalars(char* cells, const Folded<Value>& folded) const {
    const Policy policy = policy_;
    const Folded<Value> rows = folded;  // so that stores cannot alias it
    const int64_t stride = bytes(1);
    for (int i = rows.begin; i < rows.end; ++i) {
      __builtin_prefetch(cells + rows.batch.cells[i + Batch::kAhead] * stride);
      const Cell<State> cell{cells + rows.batch.cells[i] * stride, 1};
      const uint32_t count = policy.counts_rows() ? cell.count()++ : 0;
      const Value value = rows.values[rows.offsets[i - rows.begin]];
      cell.set(0, policy.fold(cell.get(0), count, value, rows.batch.rows[i]));
    }
  }

  void fold_rows(char* cells, const Folded<Value>& folded, int columns) const {
    const Policy policy = policy_;
    const Folded<Value> rows = folded;
    const int64_t stride = bytes(columns), ahead = columns > 32 ? 6 : Batch::kAhead;
    for (int i = rows.begin; i < rows.end; ++i) {
      const int64_t* offset = rows.offsets + (i - rows.begin);
      if (rows.prefetches_cells) prefetch(cells + rows.batch.cells[i + ahead] * stride, stride);
      if (rows.prefetches_values) prefetch(rows.values + offset[ahead], columns * sizeof(Value));
      const Cell<State> cell{cells + rows.batch.cells[i] * stride, columns};
      const uint32_t count = policy.counts_rows() ? cell.count()++ : 0, row = rows.batch.rows[i];
      const Value* values = rows.values + *offset;
      for_columns(columns, [&](int64_t column) HWY_ATTR {
        cell.set(column, policy.fold(cell.get(column), count, values[column], row));
      });
    }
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
