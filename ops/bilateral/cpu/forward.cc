// Slice and slice-apply. A task takes consecutive runs.
#include "bilateral/cpu/lanes.h"
#include "bilateral/ops.h"
#include "core/cpu/check.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

// A vector holds a pixel's output channels.
template <class T, class Matrix, class A>
void slice_from_table(Run<A>& run, const Matrix m, int count, const T* grid, const A* input) {
  const typename Cell<A>::D d;
  run.blend(m, grid);
  const A* table = run.table;
  A* output = run.output_buffer;
  for (int i = 0; i < count; ++i, input += m.inputs, output += m.outputs) {
    const Cell<A> cell(run, i);
    const A* node = table + run.offset[i];
    for (int first = 0; first < m.outputs; first += cell.kLanes) {
      auto sum = hn::Zero(d), along_z = sum;
      for (int column = 0; column < m.columns; ++column) {
        const auto value = cell.sample(node + column * m.padded_outputs + first, along_z);
        sum = column < m.inputs ? hn::MulAdd(value, hn::Set(d, input[column]), sum) : sum + value;
      }
      hn::StoreU(sum, d, output + first);  // the next pixel overwrites the padding
    }
  }
}

// Returns the run's output, which is in `direct` or else in the run's buffer.
template <class T, class A>
HWY_NOINLINE const A* slice_run(const Slice& p, const CpuPlan& plan, Run<A>& run, const Span& span,
                                const A* guide, const A* input, [[maybe_unused]] A* direct) {
  const T* grid = grid_in<T>(p, p.grid_of(span.item));
  run.locate(span, guide);
  if constexpr (kHasLanes<A>) {
    if (plan.access == CpuAccess::rgb_lanes) {
      Lanes<A>(run, span.count, grid).slice(input, direct);
      return direct;
    }
  }
  visit_matrix(p, plan,
               [&](auto m) HWY_ATTR { slice_from_table(run, m, span.count, grid, input); });
  return run.output_buffer;
}

template <class T>
void slice_from_corners(const Slice& p, const Span& span) {
  for (int64_t pixel = span.first_pixel; pixel < span.first_pixel + span.count; ++pixel) {
    const CornerSampler<T> sampler({p, pixel}, p.grid);
    for (int unit = 0; unit < output_units(p); ++unit) {
      write_output(p, sampler, pixel_in<T>(p.input, pixel, p.inputs), output_of<T>(p, pixel), unit);
    }
  }
}

template <class A, class D>
HWY_NOINLINE void slice_from_rows(D d, const Slice& p, const Span& span) {
  const hn::ScalableTag<A> pixels;
  const int channels = p.channels, x_stride = p.z.nodes * channels, count = span.count;
  const int last_x = p.x.nodes - 1, last_z = p.z.nodes - 1;
  const A* guide = pixel_in<A>(p.guide, span.first_pixel, 1);
  HWY_ALIGN A lows[2][kRun], mixes[2][kRun];
  for (int i = 0; i < count; i += hn::MaxLanes(pixels)) {
    const auto place = [&](int at, const Axis& axis, auto coordinate) HWY_ATTR {
      decltype(coordinate) low, mix, slope;
      Run<A>::tents(axis, coordinate, low, mix, slope);
      hn::Store(low, pixels, lows[at] + i), hn::Store(mix, pixels, mixes[at] + i);
    };
    place(0, p.x, hn::Iota(pixels, 0) + hn::Set(pixels, span.column + i));
    place(1, p.z, Run<A>::clamped(hn::LoadN(pixels, guide + i, count - i), -1, 2));
  }
  const Tent<A> y = tent(p.y, A(span.line));
  const A* row = grid_in<A>(p, p.grid_of(span.item)) + y.low * p.x.nodes * x_stride;
  const int y_step = (y.high - y.low) * p.x.nodes * x_stride;
  A* output = output_of<A>(p, span.first_pixel);
  const auto blend = [&](auto low, auto high, A mix)
                         HWY_ATTR { return hn::MulAdd(hn::Set(d, mix), high - low, low); };
  for (int i = 0; i < count; ++i, output += channels) {
    const int x = lows[0][i], z = min_of<int>(lows[1][i], last_z);
    const int x_step = x < last_x ? x_stride : 0, z_step = z < last_z ? channels : 0;
    const A* node = row + x * x_stride + z * channels;
    for (int c = 0; c < channels; c += hn::MaxLanes(d)) {
      const auto in_y = [&](int at) HWY_ATTR {
        return blend(hn::LoadN(d, node + at, channels - c),
                     hn::LoadN(d, node + at + y_step, channels - c), y.mix);
      };
      const auto in_x = [&](int at)
                            HWY_ATTR { return blend(in_y(at), in_y(at + x_step), mixes[0][i]); };
      hn::StoreN(blend(in_x(c), in_x(c + z_step), mixes[1][i]), d, output + c, channels - c);
    }
  }
}

bool has_table(const Slice& p, const CpuPlan& plan, const Span& span) {
  return plan.access != CpuAccess::corners && p.grid_of(span.item) >= 0;
}

template <class T>
void write_span(const Slice& p, const CpuPlan& plan, Run<Computed<T>>& run, const Span& span) {
  if (!has_table(p, plan, span)) return slice_from_corners<T>(p, span);
  if constexpr (!kIs16BitFloat<T>) {
    if (plan.access == CpuAccess::rows) {
      return p.channels <= 4 ? slice_from_rows<T>(hn::CappedTag<T, 4>(), p, span)
                             : slice_from_rows<T>(hn::ScalableTag<T>(), p, span);
    }
  }
  const auto* guide = run.read(p.guide, span, 1, run.guide_buffer);
  const auto* input = run.read(p.input, span, p.inputs, run.input_buffer);
  auto* direct = staging({p.output, p.dtype}, span.first_pixel * p.outputs, run.output_buffer);
  run.write(p.output, span, p.outputs, slice_run<T>(p, plan, run, span, guide, input, direct));
}

template <class A>
void write_span(const ApplyBilateralGrid& p, const CpuPlan& plan, Run<A>& run, const Span& span) {
  HWY_ALIGN A colours[3 * kRun], guide[kRun], results[3 * kRun];
  const int64_t first = 3 * span.first_pixel;
  const Array output(p.output, p.image_dtype);
  const A* input = read_image({p.input, p.image_dtype}, first, 3 * span.count, colours);
  compute_guide(p.colour_guide, input, span.count, guide);
  const A* result = results;
  if (has_table(p, plan, span)) {
    result = slice_run<A>(p, plan, run, span, guide, input, staging(output, first, results));
  } else {
    for (int i = 0; i < span.count; ++i) {
      apply_corners(p, span.first_pixel + i, guide[i], input + 3 * i, results + 3 * i);
    }
  }
  write_image(output, first, 3 * span.count, result);
}

// `Types` are those that the op's grid can have.
template <class... Types, class Op>
void forward(const Op& p, void* scratch, const Threads& threads) {
  if (p.validate) check(p.grid_index, p.bank_rule(), threads);
  if (p.pixels == 0 || p.outputs == 0) return;
  const CpuPlan plan = plan_on_cpu(p);
  Arena arena(scratch);
  const CpuBuffers buffers(arena, p, plan);
  const int64_t runs = p.batch * plan.runs_per_item;
  visit_among<Types...>(p.dtype, [&]<class T>(T) {
    parallel_for(threads, plan.tasks, [&](int64_t task, int worker) HWY_ATTR {
      Run<Computed<T>> run(p, plan, buffers, worker);
      for (int64_t i = share(runs, task, plan.tasks); i < share(runs, task + 1, plan.tasks); ++i) {
        write_span<T>(p, plan, run, {p, plan, i / plan.runs_per_item, i % plan.runs_per_item});
      }
    });
  });
}

}  // namespace

void run(const Slice& p, void* scratch, const Threads& threads) {
  forward<Half, BFloat, float, double>(p, scratch, threads);
}

void run(const ApplyBilateralGrid& p, void* scratch, const Threads& threads) {
  forward<float, double>(p, scratch, threads);
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
