// Slice and slice-apply. A task takes consecutive runs; a vector holds a pixel's output channels.
#include "bilateral/cpu/run.h"
#include "bilateral/ops.h"
#include "core/cpu/check.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

template <class T, class Matrix>
void slice_from_table(Run<T>& run, const Matrix m, const Span& span, int64_t grid) {
  using A = Computed<T>;
  const typename Cell<A>::D d;
  const Problem& p = run.p;
  run.locate(span);
  run.blend(m, grid);
  const A* input = run.read(p.input, span, m.inputs, run.input_buffer);
  const A* table = run.table;
  A* output = run.output_buffer;
  for (int i = 0; i < span.count; ++i, input += m.inputs, output += m.outputs) {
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
  run.write(p.output, span, m.outputs, run.output_buffer);
}

template <class T>
void slice_from_grid(const Problem& p, const Span& span) {
  for (int64_t pixel = span.first_pixel; pixel < span.first_pixel + span.count; ++pixel) {
    const Located<T> located(p, pixel);
    for (int unit = 0; unit < output_units(p); ++unit) {
      write_output(p, located, pixel_in<T>(p.input, pixel, p.inputs), output_of<T>(p, pixel), unit);
    }
  }
}

template <class T>
void slice(const Problem& p, const CpuBuffers& b, const Threads& threads) {
  const int64_t runs = p.batch * b.runs_per_item;
  parallel_for(threads, b.tasks, [&](int64_t task, int worker) HWY_ATTR {
    Run<T> run(p, b, worker);
    for (int64_t i = share(runs, task, b.tasks); i < share(runs, task + 1, b.tasks); ++i) {
      const Span span(p, b, i / b.runs_per_item, i % b.runs_per_item);
      const int64_t grid = p.grid_of(span.item);
      if (b.use_table && grid >= 0) {
        visit_matrix(p, b, [&](auto m) HWY_ATTR { slice_from_table(run, m, span, grid); });
      } else {
        slice_from_grid<T>(p, span);
      }
    }
  });
}

}  // namespace

void forward(const Call& call, const Threads& threads) {
  const Problem p(call);
  if (p.validate) check(p.grid_index, p.bank_rule(), threads);
  if (!p.output) return;
  Arena arena(call.scratch);
  const CpuBuffers buffers(arena, p);
  visit_float(p.dtype, [&](auto tag) { slice<decltype(tag)>(p, buffers, threads); });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
