// Goes over the rows without grouping them. A thread has one vector of a few rows, its *group*,
// and neighbouring threads have neighbouring vectors, so no width leaves a lane idle.
//
// These kernels are bound by their instructions, on narrow rows and on little input alike. So what
// varies between calls is a type, the `Form`, and not a branch.
#pragma once

#include "core/strategy.h"
#include "scatter/cuda/access.cuh"

namespace fastops::scatter {

inline constexpr int kGroupRows = 4;

// How a row is cut into vectors.
enum class Cut {
  single,
  aligned,  // four columns
  // For atomics of four numbers at any width: the aligned vectors of the table that cover the row.
  windows,
};

// A *compact* form serves matrices that are computed in float32, and whose offsets fit in 32 bits.
template <class Number, Cut kCutOfRows, bool kCompact>
struct Form {
  using Value = Number;
  using Offset = std::conditional_t<kCompact, int32_t, int64_t>;
  static constexpr Cut kCut = kCutOfRows;
  static constexpr bool kIsCompact = kCompact;
  static constexpr int kRows = kGroupRows, kVector = kCut == Cut::single ? 1 : 4;
};

struct RowOrder {
  // What a compact form reads comes first, in few lines of the constant cache.
  Indices index;
  Indices source;  // of messages: the node whose values a row is
  int* alarm;      // is set at an index that is too large; may be null
  uint32_t rows, segments, nodes = 0;
  int32_t width;
  Divisor<int32_t> by_few_vectors;

  // A *line* is a row of one copy. Group g has lines g * group_step + i * line_step.
  int64_t groups, group_step, line_step;
  int64_t lines, vectors;
  Divisor<int64_t> by_vectors, by_rows;
  Layout layout;
  DType dtype;
  Cut cut = Cut::single;
  bool is_compact;

  // A group's rows are `neighbours`, or else lie so that each access of a warp is contiguous. Only
  // a compact form has a choice of cut.
  RowOrder(const Membership& members, DType dtype, Cut wanted, bool neighbours, int* alarm,
           const Indices& source = {}, int64_t nodes = 0)
      : index(members.index),
        source(source),
        alarm(alarm),
        rows(members.layout.rows),
        segments(min_of(members.layout.segments, kMaxKeys + 1)),
        nodes(min_of(nodes, kMaxKeys + 1)),
        width(members.layout.width),
        lines(members.layout.rows * members.layout.copies),
        by_rows(members.layout.rows),
        layout(members.layout),
        dtype(dtype),
        is_compact(suits_compact_form(layout, dtype, nodes)) {
    if (is_compact) cut = wanted;
    // A row may start that far into a window.
    const int64_t lead = cut != Cut::windows ? 0 : width % 2 ? 3 : 2;
    vectors = ceil_div(layout.width + lead, cut == Cut::single ? 1 : 4);
    by_vectors = Divisor(vectors), by_few_vectors = Divisor<int32_t>(is_compact ? vectors : 1);
    groups = ceil_div<int64_t>(lines, kGroupRows);
    group_step = neighbours ? kGroupRows : 1, line_step = neighbours ? 1 : groups;
  }

  // Little input spreads over more multiprocessors in small blocks.
  Grid grid() const {
    const int64_t threads = groups * vectors;
    const int block = threads < 1 << 13 ? 64 : kBlock;
    return {ceil_div(threads, block), block};
  }
};

// For plain loads and stores. No vector straddles a multiple of `run`.
inline Cut cut_for_moving(int64_t run) { return run % 4 ? Cut::single : Cut::aligned; }

// Calls `body` with the Form. kWidest is the last Cut that the order may have.
template <Cut kWidest, bool kAllowsDouble = true, class Body>
void visit_form(const RowOrder& order, Body body) {
  if constexpr (kAllowsDouble) {
    if (order.dtype == DType::f64) return body(Form<double, Cut::single, false>{});
  }
  if (!order.is_compact) return body(Form<float, Cut::single, false>{});
  if constexpr (kWidest >= Cut::windows) {
    if (order.cut == Cut::windows) return body(Form<float, Cut::windows, true>{});
  }
  if constexpr (kWidest >= Cut::aligned) {
    if (order.cut == Cut::aligned) return body(Form<float, Cut::aligned, true>{});
  }
  body(Form<float, Cut::single, true>{});
}

// An entry of an index, as it was loaded: nothing waits for it until it is used.
struct Entry {
  uint2 words = {};

  Entry() = default;
  __device__ __forceinline__ Entry(const Indices& index, uint32_t at) {
    if (index.is_64) {
      words = static_cast<const uint2*>(index.data)[at];
    } else {
      words.x = static_cast<const uint32_t*>(index.data)[at];
    }
  }
  // `limit` is at most 2^31.
  __device__ __forceinline__ bool is_below(uint32_t limit) const {
    return (words.y == 0) & (words.x < limit);
  }
  __device__ __forceinline__ bool is_beyond(const Indices& index, uint32_t limit) const {
    return !is_below(limit) && int32_t(index.is_64 ? words.y : words.x) >= 0;
  }
};

// A thread's part of a group. The offsets are those of its first column.
template <class Form, bool kHasSource = false>
struct Group {
  static constexpr int kRows = Form::kRows, kVector = Form::kVector;
  static constexpr bool kInWindows = Form::kCut == Cut::windows;
  using Offset = typename Form::Offset;
  using Offsets = Offset[kRows];
  template <class T = typename Form::Value>
  using Elements = Pack<T, kVector>[kRows];

  bool exists[kRows], joins[kRows];  // a row that does not join is padding
  bool in_first_copy[kRows];
  uint32_t rows[kRows], keys[kRows], nodes[kRows];
  Offset width, column, columns[kRows];  // a window's may lie before the row
  Offsets in_rows, in_keys, in_nodes;

  __device__ __forceinline__ Group(const RowOrder& order, Offset group, Offset vector)
      : width(Form::kIsCompact ? order.width : order.layout.width), column(vector * kVector) {
    const Offset lines = Form::kIsCompact ? order.rows : order.lines;
    Offset copies[kRows] = {};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Offset line = group * Offset(order.group_step) + i * Offset(order.line_step);
      exists[i] = line < lines;
      if (!Form::kIsCompact) copies[i] = order.by_rows.quotient(min_of(line, lines - 1));
      rows[i] = min_of(line, lines - 1) - copies[i] * order.rows;
      in_first_copy[i] = copies[i] == 0;
      targets_[i] = {order.index, rows[i]};
      if (kHasSource) sources_[i] = {order.source, rows[i]};
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      joins[i] = exists[i] & targets_[i].is_below(order.segments) &
                 (!kHasSource || sources_[i].is_below(order.nodes));
      keys[i] = targets_[i].words.x, nodes[i] = sources_[i].words.x;
      columns[i] = column - (kInWindows ? keys[i] * width & 3 : 0);
      if constexpr (Form::kIsCompact) {
        in_rows[i] = rows[i] * width + columns[i], in_keys[i] = keys[i] * width + columns[i];
      } else {
        const Layout& layout = order.layout;
        keys[i] = joins[i] ? layout.key(rows[i], keys[i]) : 0;
        in_rows[i] = layout.row_copy(copies[i]) + layout.row_offset(rows[i]) + column;
        in_keys[i] = layout.key_copy(copies[i]) + layout.key_offset(keys[i]) + column;
      }
      in_nodes[i] = nodes[i] * width + columns[i];
    }
  }

  // Last, so that no load waits for it.
  __device__ __forceinline__ void check(const RowOrder& order) const {
    bool all_join = true;
#pragma unroll
    for (int i = 0; i < kRows; ++i) all_join &= joins[i];
    if (all_join || !order.alarm) return;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (targets_[i].is_beyond(order.index, order.segments) ||
          (kHasSource && sources_[i].is_beyond(order.source, order.nodes)))
        *order.alarm = 1;
    }
  }

  __device__ __forceinline__ bool repeats_a_key() const {
    bool repeats = false;
#pragma unroll
    for (int i = 1; i < kRows; ++i) {
#pragma unroll
      for (int earlier = 0; earlier < i; ++earlier) repeats |= keys[i] == keys[earlier];
    }
    return repeats;
  }

  __device__ __forceinline__ bool is_in_row(int row, int i) const {
    return !kInWindows || uint32_t(columns[row] + i) < uint32_t(width);
  }

  // From a table that the index looks up in. Padding gives zeros.
  template <class T>
  __device__ __forceinline__ void look_up(const Array& from, const Offsets& offsets,
                                          Elements<T>& values) const {
    visit_stored<T>(from.dtype, [&]<class Stored>(Stored) {
      load<false>(from.as<const Stored>(), offsets, values);
    });
  }
  template <class T>
  __device__ __forceinline__ void look_up(const T* from, const Offsets& offsets,
                                          Elements<T>& values) const {
    load<false>(from, offsets, values);
  }
  // From a tensor with an entry for each row, padding too. This does not wait for the index.
  template <class T>
  __device__ __forceinline__ void load(const Array& from, Elements<T>& values) const {
    visit_stored<T>(from.dtype, [&]<class Stored>(Stored) {
      load<true>(from.as<const Stored>(), in_rows, values);
    });
  }
  // One number for each row.
  template <class T, class At>
  __device__ __forceinline__ void load_each(const Array& from, At at, T (&values)[kRows]) const {
    visit_stored<T>(from.dtype, [&]<class Stored>(Stored) {
      Stored stored[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) stored[i] = from.as<Stored>()[at(i)];
#pragma unroll
      for (int i = 0; i < kRows; ++i) values[i] = widen(stored[i]);
    });
  }

  template <class T>
  __device__ __forceinline__ void store(const Array& to, const Elements<T>& values) const {
    visit_stored<T>(to.dtype, [&]<class Stored>(Stored) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (exists[i]) store_pack(to.as<Stored>() + in_rows[i], values[i]);
      }
    });
  }

  // Calls `body(row of the group, column of the vector)`.
  template <class Body>
  static __device__ __forceinline__ void for_elements(Body body) {
#pragma unroll
    for (int i = 0; i < kRows * kVector; ++i) body(i / kVector, i % kVector);
  }

 private:
  // Issues all the loads before it converts any.
  template <bool kOfAllRows, class Stored, class T>
  __device__ __forceinline__ void load(const Stored* from, const Offsets& offsets,
                                       Elements<T>& values) const {
    Pack<Stored, kVector> stored[kRows] = {};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const bool wanted = kOfAllRows || joins[row];
      if constexpr (kInWindows) {
#pragma unroll
        for (int i = 0; i < kVector; ++i) {
          if (wanted & is_in_row(row, i)) stored[row][i] = (from + offsets[row])[i];
        }
      } else if (wanted) {
        stored[row] = load_pack<kVector>(from + offsets[row]);
      }
    }
    for_elements([&](int row, int i) { values[row][i] = convert<T>(stored[row][i]); });
  }

  Entry targets_[kRows], sources_[kRows];
};

// The number of a thread's first group, and its vector.
template <class Form>
struct Seat {
  typename Form::Offset group, vector;

  __device__ __forceinline__ explicit Seat(const RowOrder& order) {
    if constexpr (Form::kIsCompact) {
      const int32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
      group = order.by_few_vectors.quotient(thread);
      vector = thread - group * order.by_few_vectors.value;
    } else {
      group = order.by_vectors.quotient(thread_index());
      vector = thread_index() - group * order.vectors;
    }
  }
  __device__ __forceinline__ bool is_among(int64_t groups) const {
    return group < typename Form::Offset(groups);
  }
};

// The values of a group's rows, from each source. Those of padding may be anything.
template <class Group>
__device__ __forceinline__ void read(const PlainRows& source, const Group& group,
                                     typename Group::Elements<>& values) {
  group.load(source.values, values);
}

template <class Group>
__device__ __forceinline__ void read(const Products& source, const Group& group,
                                     typename Group::Elements<>& values) {
  typename Group::Elements<> factors;
  group.load(source.values, values);
  group.load(source.factors, factors);
  group.for_elements(
      [&](int row, int i) { values[row][i] = Products::of(values[row][i], factors[row][i]); });
}

template <class Form>
__device__ __forceinline__ void read(const Messages& source, const Group<Form, true>& group,
                                     typename Group<Form, true>::Elements<>& values) {
  using Offset = typename Form::Offset;
  typename Form::Value weights[Form::kRows];
  if (source.weights) {
    const Offset heads = source.heads;
    const Offset head = heads > 1 ? source.by_head_width.quotient(group.column) : 0;
    group.load_each(source.weights, [&](int i) { return group.rows[i] * heads + head; }, weights);
  }
  group.look_up(source.values, group.in_nodes, values);
  if (!source.weights) return;
  group.for_elements(
      [&](int row, int i) { values[row][i] = source.weighed(values[row][i], weights[row]); });
}

template <class Form>
__device__ __forceinline__ void read(const WinningMessages& source, const Group<Form, true>& group,
                                     typename Group<Form, true>::Elements<>& values) {
  typename Group<Form, true>::Elements<uint32_t> winners;
  group.look_up(source.winners, group.in_nodes, winners);
  read(static_cast<const Messages&>(source), group, values);
  group.for_elements([&](int row, int i) {
    if (winners[row][i] != group.rows[row]) values[row][i] = 0;
  });
}

// Whether the rows of a source are looked up by node. Other families add theirs.
template <class Source>
inline constexpr bool kIsByNode = std::is_base_of_v<Messages, Source>;

}  // namespace fastops::scatter
