// The `atomics` strategy: fills the cells, collects the rows into them, and makes them the output.
#include <utility>

#include "core/strategy.h"
#include "scatter/cuda/collect.cuh"
#include "scatter/cuda/fill.h"
#include "scatter/cuda/passes.h"
#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {
namespace {

RowOrder order_of(const Segmented& p, Cut cut, bool neighbours, int* alarm) {
  const Messages* messages = messages_in(p.source);
  if (!messages) return {p.members, p.dtype, cut, neighbours, alarm};
  return {p.members, p.dtype, cut, neighbours, alarm, messages->source, messages->nodes};
}

// Of the rows that hold their key's extreme, the first wins.
template <class Form, class Source>
__global__ void find_winners(const int32_t* ranks, uint32_t* winners, const Peak policy,
                             const __grid_constant__ Source source,
                             const __grid_constant__ RowOrder order) {
  using Rows = Group<Form, kIsByNode<Source>>;
  const Seat<Form> seat(order);
  if (!seat.is_among(order.groups)) return;
  const Rows group(order, seat.group, seat.vector);
  typename Rows::Elements<> values;
  typename Rows::Elements<int32_t> best;
  read(source, group, values);
  group.look_up(ranks, group.in_keys, best);
  group.for_elements([&](int row, int i) {
    const float value = values[row][i], extreme = bits_as<float>(policy.bits_of(best[row][i]));
    if (group.joins[row] && (value == extreme || value != value))
      atomicMin(winners + group.in_keys[row] + i, group.rows[row]);
  });
}

template <class Source>
void find_extremes(const Reduction& p, const Source& source, const AtomicBuffers& buffers,
                   int* alarm, Stream stream) {
  const Outdoing op{Peak::of(p.reducer.reduce)};
  const RowOrder order = order_of(p, Cut::single, true, alarm);
  visit_form<Cut::single, false>(
      order, [&]<class Form>(Form) { collect<Form>(order, source, op, {buffers.cells}, stream); });
  if (!p.reducer.names_winners) return;
  const RowOrder again = order_of(p, cut_for_moving(run_of(p)), false, nullptr);
  visit_form<Cut::aligned, false>(again, [&]<class Form>(Form) {
    launch(find_winners<Form, Source>, again.grid(), stream,
           static_cast<const int32_t*>(buffers.cells), buffers.winners, op.policy, source, again);
  });
}

struct Ones {};

template <class Group>
__device__ __forceinline__ void read(const Ones&, const Group& group,
                                     typename Group::Elements<>& values) {
  group.for_elements([&](int row, int i) { values[row][i] = 1; });
}

// The L2 cache then holds one table at a time.
bool counts_apart(const Reduction& p) {
  const Layout& layout = p.layout();
  const bool possible = layout.flat && std::holds_alternative<PlainRows>(p.source);
  return choose<bool>({
      {true, "scatter.cuda.counts_apart", possible, layout.keys >= 1 << 21},
      {false, "scatter.cuda.counts_along", true},
  });
}

void count_rows(const Reduction& p, uint32_t* counts, Stream stream) {
  const RowOrder order(Membership::of_vector(p.members.index, p.layout().keys), p.dtype,
                       Cut::single, true, nullptr);
  visit_form<Cut::single, false>(
      order, [&]<class Form>(Form) { collect<Form>(order, Ones{}, Counting{}, {counts}, stream); });
}

// Turns cells into results, by the policy that the other strategies use. A thread has one.
template <class Policy>
__global__ void finish_cells(const __grid_constant__ Layout layout, const Policy policy,
                             const Peak peak, const AtomicBuffers buffers,
                             const __grid_constant__ Reduced output) {
  if (thread_index() >= layout.keys * layout.copies * layout.width) return;
  const int64_t line = thread_index() / layout.width, copy = line / layout.keys;
  const uint32_t key = line - copy * layout.keys;
  Place place(layout, {1, layout.width}, 0, thread_index() - line * layout.width);
  place.in_keys += layout.key_copy(copy);
  const int64_t at = place.in_keys + layout.key_offset(key);
  Partial<Policy, 1> partial{.count = buffers.counts ? buffers.counts[key] : 0};
  if constexpr (std::is_same_v<Policy, Extreme<float>>) {
    const int32_t rank = static_cast<const int32_t*>(buffers.cells)[at];
    auto& [value, row] = partial.states[0];
    value = policy.orient(bits_as<float>(peak.bits_of(rank)));
    row = rank == Outdoing::kNothing ? kNone : buffers.winners ? buffers.winners[at] : 0;
  } else {
    partial.states[0] = {static_cast<const typename Policy::Value*>(buffers.cells)[at]};
  }
  Reduced results = output;
  results.counts = nullptr;
  write_results(layout, results, policy, place, key, partial);
}

// The same for a compact matrix with no `initial` and no `arg`. A thread has kCells in a row.
template <bool kIsExtreme, int kCells>
__device__ __forceinline__ void finish_in_line(const int32_t* cells, const uint32_t* counts,
                                               const Divisor<int32_t>& by_width, const Peak& peak,
                                               const Array& output, int32_t at) {
  const Pack<int32_t, kCells> words = load_pack<kCells>(cells + at);
  Pack<float, kCells> values;
#pragma unroll
  for (int i = 0; i < kCells; ++i) {
    values[i] = kIsExtreme ? peak.finish({words[i]}, 0) : bits_as<float>(words[i]);
    if (!kIsExtreme && counts) values[i] /= float(max_of(counts[by_width.quotient(at + i)], 1));
  }
  store_row(output, at, values);
}

template <bool kIsExtreme>
__global__ void finish_matrix(const int32_t* cells, const uint32_t* counts, const Array output,
                              const Divisor<int32_t> by_width, const Peak peak, int32_t size) {
  const int32_t thread = blockIdx.x * kBlock + threadIdx.x, whole = size >> 2;
  if (thread < whole) {
    finish_in_line<kIsExtreme, 4>(cells, counts, by_width, peak, output, 4 * thread);
  } else if (const int32_t at = 3 * whole + thread; at < size) {
    finish_in_line<kIsExtreme, 1>(cells, counts, by_width, peak, output, at);
  }
}

}  // namespace

Cut cut_for_adding(int64_t width, int64_t run, bool allows_windows) {
  const bool has_vector_atomics = gpu_limits().capability >= 90;
  return choose<Cut>({
      {Cut::aligned, "scatter.cuda.vector_atomics", run % 4 == 0, has_vector_atomics},
      {Cut::windows, "scatter.cuda.window_atomics",
       run % 4 && allows_windows && run == width && width > 1, has_vector_atomics},
      {Cut::single, "scatter.cuda.scalar_atomics", true},
  });
}

Collection begin_collection(const Reduction& p, const AtomicBuffers& buffers, Stream stream) {
  const int64_t size = p.layout().key_elements();
  if (p.reducer.is_extreme()) {
    fill({buffers.cells, size, uint32_t(Outdoing::kNothing)},
         {buffers.winners, buffers.winners ? size : 0, kNone}, stream);
  } else {
    fill({buffers.cells, size * computed_size_of(p.dtype) / 4},
         {buffers.counts, buffers.counts ? p.layout().keys : 0}, stream);
  }
  return {buffers.cells, buffers.counts};
}

void finish_collection(const Reduction& p, const AtomicBuffers& buffers, Stream stream) {
  const Reduce reduce = p.reducer.reduce;
  const Reduced& output = p.output;
  if (reduce == Reduce::sum && buffers.cells == output.values.data && !output.initial) return;
  const Layout& layout = p.layout();
  const int64_t size = layout.key_elements();
  const Peak peak = Peak::of(reduce);
  if (suits_compact_form(layout, p.dtype, 0) && !output.initial && !output.arg) {
    return launch(p.reducer.is_extreme() ? finish_matrix<true> : finish_matrix<false>,
                  grid_for(size / 4 + 3), stream, static_cast<const int32_t*>(buffers.cells),
                  buffers.counts, output.values, Divisor<int32_t>(layout.width), peak, size);
  }
  const auto finish = [&]<class Policy>(const Policy& policy) {
    launch(finish_cells<Policy>, grid_for(size), stream, layout, policy, peak, buffers, output);
  };
  if (p.reducer.is_extreme()) return finish(Extreme<float>::of(reduce));
  if (p.dtype == DType::f64) return finish(Sum<double, double>{{}, false});
  finish(Sum<float, float>{{}, reduce == Reduce::mean});
}

void reduce_by_atomics(const Reduction& p, const AtomicBuffers& buffers, int* alarm,
                       Stream stream) {
  Collection job = begin_collection(p, buffers, stream);
  if (job.counts && counts_apart(p)) count_rows(p, std::exchange(job.counts, nullptr), stream);
  std::visit(
      [&]<class Kind>(const Kind& source) {
        if constexpr (std::is_same_v<Kind, PlainRows> || std::is_same_v<Kind, Messages>) {
          if (p.reducer.is_extreme()) return find_extremes(p, source, buffers, alarm, stream);
        }
        if constexpr (!std::is_same_v<Kind, Exponentials>) {  // which only a CPU sums
          const Cut cut = cut_for_adding(p.layout().width, run_of(p), true);
          add_up(order_of(p, cut, true, alarm), source, job, stream);
        }
      },
      p.source);
  finish_collection(p, buffers, stream);
}

}  // namespace fastops::scatter
