// A softmax by atomics: the maximum of each key, the sum of exp(value - maximum), and the shares.
//
// Usual scores need no maximum, as float32 holds their exponentials and any sum of those. So large
// input first *tries* without. A score out of that range opens a gate, behind which wait the
// launches of the safe way. The host never learns which it was.
//
// Results that must repeat take the safe way, and add the exponentials in fixed point: they lie in
// [0, 1], and integers give one sum in any order.
#include "scatter/cuda/collect.cuh"
#include "scatter/cuda/fill.h"
#include "scatter/cuda/passes.h"

namespace fastops::scatter {
namespace {

constexpr float kUsualScores = 40;

// exp(value - maximum). Without ranks, the maximum counts as 0, and an unusual score is reported.
struct Powers {
  Array values;
  const int32_t* ranks;
  int* unusual;
};

__device__ __forceinline__ float maximum_of(int32_t rank) {
  return bits_as<float>(Peak{}.bits_of(rank));
}

template <class Group>
__device__ __forceinline__ void read(const Powers& source, const Group& group,
                                     typename Group::Elements<>& values) {
  group.load(source.values, values);
  if (source.ranks) {
    typename Group::Elements<int32_t> ranks;
    group.look_up(source.ranks, group.in_keys, ranks);
    group.for_elements([&](int row, int i) {
      values[row][i] = LogSumExp<float, float>::step(maximum_of(ranks[row][i]), values[row][i]);
    });
  } else {
    bool are_usual = true;
    group.for_elements([&](int row, int i) {
      const float value = values[row][i];
      are_usual &= (fabsf(value) <= kUsualScores) | (value == -INFINITY) | !group.joins[row];
    });
    if (!are_usual && !*source.unusual) *source.unusual = 1;
  }
  group.for_elements([&](int row, int i) { values[row][i] = exponential(values[row][i]); });
}

struct AddingInFixedPoint : Adding<unsigned long long> {
  float one;

  // A NaN is also its segment's maximum, and reaches the results through that.
  __device__ Cell of(float power) const { return __float2ull_rn(fminf(power, 1) * one); }
};

struct Totals {
  const void* sums;
  float unit;  // of fixed point; 0 if they are floats

  template <class Group>
  __device__ __forceinline__ void look_up(const Group& group,
                                          typename Group::Elements<>& totals) const {
    if (!unit) return group.look_up(static_cast<const float*>(sums), group.in_keys, totals);
    group.for_elements([&](int row, int i) {
      const auto* cells = static_cast<const uint64_t*>(sums);
      totals[row][i] = group.joins[row] ? cells[group.in_keys[row] + i] * unit : 0;
    });
  }
};

template <class Form>
__global__ void normalise_rows(const Powers source, const Totals sums, const Array output,
                               const Normalising<float, float> policy,
                               const __grid_constant__ RowOrder order) {
  using Rows = Group<Form>;
  const Seat<Form> seat(order);
  if (!seat.is_among(order.groups)) return;
  const bool has_maxima = !source.unusual || *source.unusual;
  const Rows group(order, seat.group, seat.vector);
  typename Rows::Elements<> values, totals;
  typename Rows::Elements<int32_t> ranks = {};
  group.load(source.values, values);
  sums.look_up(group, totals);
  if (has_maxima) group.look_up(source.ranks, group.in_keys, ranks);
  if (policy.log) {
    group.for_elements([&](int row, int i) {
      const auto normaliser = policy.finish({totals[row][i], maximum_of(ranks[row][i])}, 0);
      values[row][i] = group.joins[row] ? normaliser.log_softmax(values[row][i]) : -INFINITY;
    });
  } else {
    group.for_elements([&](int row, int i) {
      const float maximum = maximum_of(ranks[row][i]), total = totals[row][i];
      const bool has_no_share = policy.allows_no_share & ((maximum == -INFINITY) | (total == 0));
      // A division, so that a segment's only row gets exactly 1.
      const float share = exponential(values[row][i] - maximum) / (group.joins[row] ? total : 1);
      values[row][i] = group.joins[row] & !has_no_share ? share : 0;
    });
  }
  group.store(output, values);
}

}  // namespace

void softmax_by_atomics(const Softmax& p, const AtomicBuffers& buffers, int* alarm, Stream stream) {
  const Layout& layout = p.layout();
  const int64_t size = layout.key_elements();
  const auto* ranks = static_cast<const int32_t*>(buffers.cells);
  const RowOrder adding(p.members, p.dtype, cut_for_adding(layout.width, layout.width, true), true,
                        alarm);
  const bool repeats = must_repeat(p);
  int* gate = choose<int*>({
      {buffers.gate, "scatter.cuda.softmax_tries_no_maxima",
       p.reducer.reduce == Reduce::softmax && !repeats, layout.row_elements() >= 1 << 18},
      {nullptr, "scatter.cuda.softmax_with_maxima", true},
  });
  if (gate) {
    fill({buffers.sums, size}, {gate, 1}, stream);
    add_up<false>(adding, Powers{p.src(), nullptr, gate}, {buffers.sums}, stream);
  }

  fill({buffers.cells, size, uint32_t(Outdoing::kNothing)}, {buffers.sums, size << repeats}, stream,
       gate);
  const RowOrder comparing(p.members, p.dtype, Cut::single, true, alarm);
  visit_form<Cut::single, false>(comparing, [&]<class Form>(Form) {
    collect<Form>(comparing, PlainRows{p.src()}, Outdoing{}, {.cells = buffers.cells, .gate = gate},
                  stream);
  });
  const Powers powers{p.src(), ranks, gate};
  const AddingInFixedPoint exactly{{}, ldexpf(1, 63 - ceil_log2(layout.rows))};
  if (repeats) {
    visit_form<Cut::single, false>(comparing, [&]<class Form>(Form) {
      collect<Form>(comparing, powers, exactly, {buffers.sums}, stream);
    });
  } else {
    add_up<false>(adding, powers, {.cells = buffers.sums, .gate = gate}, stream);
  }

  const RowOrder last(p.members, p.dtype, cut_for_moving(layout.width), false, nullptr);
  visit_form<Cut::aligned, false>(last, [&]<class Form>(Form) {
    launch(normalise_rows<Form>, last.grid(), stream, powers,
           Totals{buffers.sums, repeats ? 1 / exactly.one : 0}, p.output,
           Normalising<float, float>::of(p.reducer), last);
  });
}

}  // namespace fastops::scatter
