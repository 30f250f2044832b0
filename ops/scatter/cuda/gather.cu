// Gives each row something of its key's: a gather, and the last step of a softmax's gradient.
#include "scatter/cuda/checking.h"
#include "scatter/cuda/row_order.cuh"
#include "scatter/steps.h"

namespace fastops::scatter {
namespace {

struct Selection {
  Indices winners;
  const uint32_t* counts;
};

// Only the low word of each matters.
template <class Group>
__device__ __forceinline__ void load_winners(const Indices& winners, const Group& group,
                                             typename Group::Elements<uint32_t>& positions) {
  const uint32_t* words = static_cast<const uint32_t*>(winners.data);
  if (!winners.is_64) return group.look_up(words, group.in_keys, positions);
  group.for_elements([&](int row, int i) {
    positions[row][i] = group.joins[row] ? words[2 * int64_t{group.in_keys[row] + i}] : 0;
  });
}

// kIsPlain promises an empty selection.
template <class Form, bool kIsPlain>
__global__ void gather_rows(const Array values, const Array output, const Selection selection,
                            const __grid_constant__ RowOrder order) {
  using Rows = Group<Form>;
  using Value = typename Form::Value;
  const Seat<Form> seat(order);
  if (!seat.is_among(order.groups)) return;
  const Rows group(order, seat.group, seat.vector);
  typename Rows::Elements<> rows;
  typename Rows::Elements<uint32_t> positions;
  uint32_t shares[Rows::kRows];
  const bool selects = !kIsPlain && selection.winners, divides = !kIsPlain && selection.counts;
  if (selects) load_winners(selection.winners, group, positions);
  if (divides) {
#pragma unroll
    for (int i = 0; i < Rows::kRows; ++i)
      shares[i] = group.joins[i] ? selection.counts[group.keys[i]] : 1;
  }
  group.look_up(values, group.in_keys, rows);
  if (selects) {
    group.for_elements([&](int row, int i) {
      const uint32_t own =
          Form::kIsCompact ? group.rows[row] : order.layout.position(group.rows[row]);
      if (positions[row][i] != own) rows[row][i] = 0;
    });
  }
  if (divides)
    group.for_elements([&](int row, int i) { rows[row][i] *= Value(1) / max_of(shares[row], 1); });
  group.store(output, rows);
  group.check(order);
}

constexpr int kFlatVectors = 2;  // of a thread

// For a compact form whose rows are unaligned, and wider than a vector. A vector is then four
// neighbouring elements of the output, from one row or two.
__global__ void gather_flat(const Array values, const Array output, const uint32_t* counts,
                            const Divisor<int32_t> by_width,
                            const __grid_constant__ RowOrder order) {
  const int32_t width = order.width, size = order.rows * width;
  const auto start_of = [](int vector) -> int32_t {
    return 4 * ((blockIdx.x * kFlatVectors + vector) * kBlock + threadIdx.x);
  };
  int32_t columns[kFlatVectors];
  Entry entries[kFlatVectors][2];
#pragma unroll
  for (int v = 0; v < kFlatVectors; ++v) {
    const int32_t at = min_of(start_of(v), size - 1), row = by_width.quotient(at);
    columns[v] = at - row * width;
    entries[v][0] = {order.index, uint32_t(row)};
    entries[v][1] = {order.index, min_of<uint32_t>(row + 1, order.rows - 1)};
  }
  // Calls `body(vector, element, key, column)` for those that are not padding.
  const auto for_elements = [&](auto body) {
#pragma unroll
    for (int n = 0; n < 4 * kFlatVectors; ++n) {
      const int v = n / 4, column = columns[v] + n % 4;
      const Entry entry = column < width ? entries[v][0] : entries[v][1];
      if (entry.is_below(order.segments))
        body(v, n % 4, entry.words.x, column < width ? column : column - width);
    }
  };
  Pack<float, 4> results[kFlatVectors];
  visit_stored<float>(values.dtype, [&]<class T>(T) {
    Pack<T, 4> stored[kFlatVectors] = {};
    for_elements([&](int v, int i, uint32_t key, int column) {
      stored[v][i] = values.as<const T>()[key * width + column];
    });
#pragma unroll
    for (int v = 0; v < kFlatVectors; ++v) results[v] = convert_pack<float>(stored[v]);
  });
  if (counts) {
    for_elements(
        [&](int v, int i, uint32_t key, int) { results[v][i] *= 1.f / max_of(counts[key], 1); });
  }
#pragma unroll
  for (int v = 0; v < kFlatVectors; ++v) {
    if (start_of(v) + 4 <= size) {
      store_row(output, start_of(v), results[v]);
    } else {
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        if (start_of(v) + i < size) output.set(start_of(v) + i, results[v][i]);
      }
    }
    if (order.alarm && entries[v][0].is_beyond(order.index, order.segments)) *order.alarm = 1;
  }
}

bool gathers_flat(const Gather& p, const RowOrder& order) {
  const bool possible = order.is_compact && !p.winners && order.width > 4 && order.width % 4;
  return choose<bool>({
      {true, "scatter.cuda.flat_gather", possible, order.layout.row_elements() >= 1 << 20},
      {false, "scatter.cuda.gather_by_rows", true},
  });
}

void gather(const Gather& p, int* alarm, Stream stream) {
  const RowOrder order(p.members, p.values.dtype, cut_for_moving(p.members.layout.width), false,
                       alarm);
  if (gathers_flat(p, order)) {
    return launch(gather_flat, grid_for(ceil_div(order.layout.row_elements(), 4 * kFlatVectors)),
                  stream, p.values, p.output, p.counts, Divisor<int32_t>(order.width), order);
  }
  const auto by_rows = [&]<class Form>(Form) {
    launch(p.winners || p.counts ? gather_rows<Form, false> : gather_rows<Form, Form::kIsCompact>,
           order.grid(), stream, p.values, p.output, {p.winners, p.counts}, order);
  };
  is_float(p.values.dtype) ? visit_form<Cut::aligned>(order, by_rows)
                           : by_rows(Form<int64_t, Cut::single, false>{});
}

template <class Form, class Value = typename Form::Value>
__global__ void differentiate_rows(const Array softmax, const Array backprop, const Value* sums,
                                   bool log, const Array gradient,
                                   const __grid_constant__ RowOrder order) {
  const Seat<Form> seat(order);
  if (!seat.is_among(order.groups)) return;
  const Group<Form> group(order, seat.group, seat.vector);
  typename Group<Form>::Elements<> outputs, outer, totals;
  group.load(softmax, outputs);
  group.load(backprop, outer);
  group.look_up(sums, group.in_keys, totals);
  const auto apply = [&](auto derivative) {
    group.for_elements([&](int row, int i) {
      const Value result = derivative(outputs[row][i], outer[row][i], totals[row][i]);
      outer[row][i] = group.joins[row] ? result : 0;
    });
  };
  if (log) {
    apply([](auto... terms) { return SoftmaxGradient::of_log_softmax(terms...); });
  } else {
    apply([](auto... terms) { return SoftmaxGradient::of_softmax(terms...); });
  }
  group.store(gradient, outer);
}

}  // namespace

void run_on_cuda(const Gather& p, void*, Stream stream) {
  Checking checking(p.checks, stream);
  if (p.output) gather(p, checking.hand_over(), stream);
  checking.finish();
}

void run_on_cuda(const SoftmaxGradient& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const Tabulation tables(arena, p, Device::cuda);
  if (const auto& sort = tables.renumbering) run_on_cuda(sort->problem, sort->scratch, stream);
  run_on_cuda(tables.sums, tables.scratch, stream);
  if (!p.gradient) return;
  const RowOrder order(tables.members, p.dtype, cut_for_moving(p.layout().width), false, nullptr);
  visit_form<Cut::aligned>(order, [&]<class Form>(Form) {
    launch(differentiate_rows<Form>, order.grid(), stream, p.softmax, p.backprop,
           tables.sums.output.values.as<typename Form::Value>(),
           p.reducer.reduce == Reduce::log_softmax, p.gradient, order);
  });
}

}  // namespace fastops::scatter
