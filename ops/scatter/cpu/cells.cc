// The loops over columns. They call the policies' scalar arithmetic, and the compiler makes vector
// code of it, so the width of a row cannot change its result. Only the widening sum is written in
// Highway, with the same steps.
#include "scatter/cpu/cells.h"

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

// It holds each field of the State for all its lanes in turn.
template <class State, int kLanes>
struct Chunk {
  static constexpr int kBytes = kLanes * sizeof(State);
  char* memory;

  HWY_INLINE State get(int64_t lane) const {
    State state;
    for_fields(state, [&]<class Field>(Field& field, int before) HWY_ATTR {
      field = reinterpret_cast<const Field*>(memory + before * kLanes)[lane];
    });
    return state;
  }
  HWY_INLINE void set(int64_t lane, State state) const {
    for_fields(state, [&]<class Field>(Field& field, int before) HWY_ATTR {
      reinterpret_cast<Field*>(memory + before * kLanes)[lane] = field;
    });
  }
};

// As `lanes_for` has them.
template <class Policy>
inline constexpr bool kHasEveryWidth =
    std::is_same_v<Policy, Sum<float, double>> || std::is_same_v<Policy, Extreme<float>> ||
    std::is_same_v<Policy, Peak>;

template <class Body>
HWY_INLINE void with_constant(bool value, Body body) {
  value ? body(std::true_type{}) : body(std::false_type{});
}

template <class Policy, int kLanes, class Value = typename Policy::Value>
class PolicyCells final : public Cells<Value> {
  using Part = Chunk<typename Policy::State, kLanes>;

 public:
  explicit PolicyCells(const Policy& policy) : policy_(policy) {}

  void clear(const Table& table, int64_t count) const override {
    const auto empty = policy_.empty();
    char* const end = table.cells + count * table.cell_bytes;
    for (char* at = table.cells; at < end; at += Part::kBytes) {
      for (int lane = 0; lane < kLanes; ++lane) Part{at}.set(lane, empty);
    }
    if (policy_.counts_rows()) std::fill_n(table.counts, count, 0);
  }

  void fold(const Table& table, const Folded<Value>& rows) const override {
    if constexpr (kLanes == 1 && std::is_same_v<Policy, Peak>) {
      if (rows.places.adjacent && !rows.weights) return fold_ranks(table, rows);
    }
    // A narrow row costs only a few instructions, if all that varies is a constant.
    if constexpr (kLanes <= 8 && kHasEveryWidth<Policy>) {
      if (table.columns == kLanes) return fold_narrow<1>(table, rows);
      if (kLanes > 1 && table.columns <= 2 * kLanes) return fold_narrow<2>(table, rows);
    }
    fold_rows(table, rows);
  }

  void merge(const Table& table, const Table& later, int64_t count) const override {
    const Policy policy = policy_;
    const Table own = table, other = later;
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t in_a = count_of(policy, own, i), in_b = count_of(policy, other, i);
      const int64_t distance = other.cells - own.cells;
      for_lanes(own.cells + i * own.cell_bytes, own.columns,
                [&](Part part, int64_t lane, int64_t) HWY_ATTR {
                  const Part second{part.memory + distance};
                  part.set(lane, policy.merge(part.get(lane), in_a, second.get(lane), in_b));
                });
      if (policy.counts_rows()) own.counts[i] = in_a + in_b;
    }
  }

  void finish(const Table& table, int count, Value* values, uint32_t* rows) const override {
    const Policy policy = policy_;
    const Table own = table;
    const auto keep = [&](int64_t at, auto result) HWY_ATTR {
      if constexpr (std::is_same_v<decltype(result), Value>) {
        values[at] = result;
      } else {
        values[at] = result.value, rows[at] = result.row;
      }
    };
    if (kLanes == 1 && own.columns == 1) {  // the cells themselves then fill the vectors
      FASTOPS_VECTOR_LOOP
      for (int64_t i = 0; i < count; ++i)
        keep(i, policy.finish(Part{own.cells + i * Part::kBytes}.get(0), own.counts[i]));
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t folded = count_of(policy, own, i);
      for_lanes(own.cells + i * own.cell_bytes, own.columns,
                [&](Part part, int64_t lane, int64_t column) HWY_ATTR {
                  keep(i * own.columns + column, policy.finish(part.get(lane), folded));
                });
    }
  }

 private:
  static HWY_INLINE uint32_t count_of(const Policy& policy, const Table& table, int64_t cell) {
    return policy.counts_rows() ? table.counts[cell] : 0;
  }

  // Calls `body(chunk, its first column)`.
  template <class Body>
  static HWY_INLINE void for_chunks(char* cell, int64_t columns, Body body) {
    for (int64_t first = 0; first + kLanes < columns; first += kLanes, cell += Part::kBytes)
      body(Part{cell}, first);
    body(Part{cell}, columns - kLanes);
  }

  // Calls `body(chunk, lane, column)`.
  template <class Body>
  static HWY_INLINE void for_lanes(char* cell, int64_t columns, Body body) {
    for_chunks(cell, columns, [&](Part part, int64_t first) HWY_ATTR {
      FASTOPS_VECTOR_LOOP
      for (int64_t lane = 0; lane < kLanes; ++lane) body(part, lane, first + lane);
    });
  }

  template <bool kWeighs>
  static HWY_INLINE void fold_chunk(const Policy& policy, Part part, uint32_t count,
                                    const Value* values, Value weight, uint32_t row) {
    if constexpr (std::is_same_v<Policy, Sum<float, double>> && kLanes > 1) {
      // The compiler would size its vectors by the floats, and so take two for the sums.
      const hn::CappedTag<double, kLanes> wide;
      const hn::Rebind<float, decltype(wide)> narrow;
      double* sums = reinterpret_cast<double*>(part.memory);
      for (size_t lane = 0; lane < kLanes; lane += hn::MaxLanes(wide)) {
        auto terms = hn::LoadU(narrow, values + lane);
        if (kWeighs) terms = hn::Mul(terms, hn::Set(narrow, weight));
        const auto more = hn::Add(hn::LoadU(wide, sums + lane), hn::PromoteTo(wide, terms));
        hn::StoreU(more, wide, sums + lane);
      }
    } else {
      FASTOPS_VECTOR_LOOP
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const Value value = kWeighs ? values[lane] * weight : values[lane];
        part.set(lane, policy.fold(part.get(lane), count, value, row));
      }
    }
  }

  // Ranking a scalar costs more than comparing it, and fills whole vectors.
  void fold_ranks(const Table table, const Folded<Value> rows) const {
    using State = typename Policy::State;
    const Policy policy = policy_;
    const Value* values = rows.values + rows.places.offsets[0];
    State ranks[kMatrixRows], *cells = reinterpret_cast<State*>(table.cells);
    for (int i = 0; i < rows.places.count; ++i)
      ranks[i] = policy.fold(policy.empty(), 0, values[i], 0);
    in_turns<true>(rows.places.count, [&](int64_t i) HWY_ATTR {
      cells[rows.cells[i]] = policy.merge(cells[rows.cells[i]], 0, ranks[i], 0);
    });
  }

  // In a run of one key each row waits for the last, so if the order is free, distant rows take
  // turns.
  template <bool kOrderIsFree, class Body>
  static HWY_INLINE void in_turns(int64_t count, Body body) {
    const int64_t turns = kOrderIsFree ? count / 3 : 0;
    for (int64_t i = 0; i < turns; ++i) body(i), body(i + turns), body(i + 2 * turns);
    for (int64_t i = 3 * turns; i < count; ++i) body(i);
  }

  template <int kChunks>
  void fold_narrow(const Table& table, const Folded<Value>& rows) const {
    with_constant(table.far || rows.places.far, [&](auto is_far) HWY_ATTR {
      with_constant(rows.weights, [&](auto weighs) HWY_ATTR {
        fold_chunks<kChunks, is_far, weighs>(table, rows);
      });
    });
  }

  template <int kChunks, bool kIsFar, bool kWeighs>
  HWY_NOINLINE void fold_chunks(const Table table, const Folded<Value> rows) const {
    constexpr int64_t kCellBytes = kChunks * Part::kBytes, kRowsAhead = kLanes < 8 ? kAhead : 16;
    const Policy policy = policy_;
    const int64_t *offsets = rows.places.offsets, count = rows.places.count;
    const int64_t last_chunk = kChunks == 1 ? 0 : table.columns - kLanes;
    // Rows that take turns hide their stream from the hardware's prefetcher.
    const int64_t next_batch = rows.places.adjacent ? kMatrixRows * table.columns : 0;
    const bool counts = policy.counts_rows();  // which these policies need only to finish
    const auto fold_row = [&](int64_t i) HWY_ATTR __attribute__((always_inline)) {
      if constexpr (kIsFar) {
        const char* cell = table.cells + rows.cells[i + kRowsAhead] * kCellBytes;
        const Value* values = rows.values + offsets[i + kRowsAhead];
        __builtin_prefetch(cell), __builtin_prefetch(values);
        if (kCellBytes > 64) __builtin_prefetch(cell + 64);
        if (kChunks > 1) __builtin_prefetch(values + last_chunk + kLanes - 1);
      }
      const int64_t cell = rows.cells[i];
      const Value *values = rows.values + offsets[i], weight = kWeighs ? rows.weights[i] : 1;
      if (!kIsFar && kLanes > 1) __builtin_prefetch(values + next_batch);
      const uint32_t row = rows.rows[i];
      if (counts) ++table.counts[cell];
      for (int chunk = 0; chunk < kChunks; ++chunk, values += last_chunk) {
        const Part part{table.cells + cell * kCellBytes + chunk * Part::kBytes};
        fold_chunk<kWeighs>(policy, part, 0, values, weight, row);
      }
    };
    in_turns<(Policy::kAdds || std::is_same_v<Policy, Peak>) && !kIsFar>(count, fold_row);
  }

  void fold_rows(const Table table, const Folded<Value> rows) const {
    const Policy policy = policy_;
    const int64_t* offsets = rows.places.offsets;
    const Lookahead ahead(table.columns * sizeof(Value));
    // The hardware's prefetcher stops at the end of each page.
    const int64_t stream_ahead = rows.places.adjacent ? 4096 / sizeof(Value) : 0;
    const int64_t cell_ahead = min_of(table.cell_bytes, 512);
    for (int64_t i = 0; i < rows.places.count; ++i) {
      if (table.far)
        prefetch(table.cells + rows.cells[i + ahead.rows] * table.cell_bytes, cell_ahead);
      if (rows.places.far) prefetch(rows.values + offsets[i + ahead.rows], ahead.bytes);
      const uint32_t count = policy.counts_rows() ? table.counts[rows.cells[i]]++ : 0;
      const Value *values = rows.values + offsets[i], weight = rows.weights ? rows.weights[i] : 1;
      const uint32_t row = rows.rows[i];
      for_chunks(table.cells + rows.cells[i] * table.cell_bytes, table.columns,
                 [&](Part part, int64_t first) HWY_ATTR {
                   __builtin_prefetch(values + first + stream_ahead);
                   fold_chunk<true>(policy, part, count, values + first, weight, row);
                 });
    }
  }

  const Policy policy_;
};

}  // namespace

template <class Value>
std::unique_ptr<Cells<Value>> Cells<Value>::of(const Reducer& reducer, int lanes) {
  std::unique_ptr<Cells> cells;
  visit_policy<Value, Device::cpu>(reducer, [&]<class Policy>(const Policy& policy) {
    const auto among = [&]<int... kLanes>(std::integer_sequence<int, kLanes...>) {
      ((lanes == kLanes && (cells = std::make_unique<PolicyCells<Policy, kLanes>>(policy))) || ...);
    };
    among(std::conditional_t<kHasEveryWidth<Policy>, std::integer_sequence<int, 1, 2, 4, 8, 16>,
                             std::integer_sequence<int, 1, 8>>{});
  });
  return cells;
}

template class Cells<float>;
template class Cells<double>;
template class Cells<int64_t>;

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
