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
  if (p.output) {
    const RowOrder order(p.members, p.values.dtype, cut_for_moving(p.members.layout.width), false,
                         checking.hand_over());
    const auto gather = [&]<class Form>(Form) {
      launch(p.winners || p.counts ? gather_rows<Form, false> : gather_rows<Form, Form::kIsCompact>,
             order.grid(), stream, p.values, p.output, {p.winners, p.counts}, order);
    };
    is_float(p.values.dtype) ? visit_form<Cut::aligned>(order, gather)
                             : gather(Form<int64_t, Cut::single, false>{});
  }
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
