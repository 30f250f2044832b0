// Slice and slice-apply. A task takes consecutive runs; a vector holds a pixel's output channels.
#include "bilateral/cpu/run.h"
#include "bilateral/ops.h"
#include "core/cpu/check.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

template <class T, class Matrix>
void slice_from_table(const Slice& p, Run<T>& run, const Matrix m, const Span& span, int64_t grid) {
  using A = Computed<T>;
  const typename Cell<A>::D d;
  run.locate(span);
  run.blend(m, grid_in<T>(p, grid));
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
void slice_from_corners(const Slice& p, const Span& span) {
  for (int64_t pixel = span.first_pixel; pixel < span.first_pixel + span.count; ++pixel) {
    const CornerSampler<T> sampler({p, pixel}, p.grid);
    for (int unit = 0; unit < output_units(p); ++unit) {
      write_output(p, sampler, pixel_in<T>(p.input, pixel, p.inputs), output_of<T>(p, pixel), unit);
    }
  }
}

template <class T>
void slice(const Slice& p, const CpuPlan& plan, const CpuBuffers& buffers, const Threads& threads) {
  const int64_t runs = p.batch * plan.runs_per_item;
  parallel_for(threads, plan.tasks, [&](int64_t task, int worker) HWY_ATTR {
    Run<T> run(p, plan, buffers, worker);
    for (int64_t i = share(runs, task, plan.tasks); i < share(runs, task + 1, plan.tasks); ++i) {
      const Span span(p, plan, i / plan.runs_per_item, i % plan.runs_per_item);
      const int64_t grid = p.grid_of(span.item);
      if (plan.access == CpuAccess::corners || grid < 0) {
        slice_from_corners<T>(p, span);
      } else {
        visit_matrix(p, plan, [&](auto m) HWY_ATTR { slice_from_table(p, run, m, span, grid); });
      }
    }
  });
}

}  // namespace

void run(const Slice& p, void* scratch, const Threads& threads) {
  if (p.validate) check(p.grid_index, p.bank_rule(), threads);
  if (p.pixels == 0 || p.outputs == 0) return;
  const CpuPlan plan = plan_on_cpu(p);
  Arena arena(scratch);
  const CpuBuffers buffers(arena, p, plan);
  visit_float(p.dtype, [&]<class T>(T) { slice<T>(p, plan, buffers, threads); });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
