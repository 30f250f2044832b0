// All gradients in one pass, and splat. Each task sums its pixels into a grid of its own, and those
// grids are added in order. Tasks depend on shapes alone, so results repeat on any thread count.
#include "bilateral/cpu/run.h"
#include "bilateral/ops.h"
#include "core/cpu/check.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

template <class T, class Matrix>
void backward_from_table(Run<T>& run, const Matrix m, const Span& span, int64_t grid,
                         double* partial) {
  using A = Computed<T>;
  const typename Cell<A>::D d;
  const Problem& p = run.p;
  const bool sampled = p.guide_grad != nullptr;
  run.locate(span);
  if (sampled) run.blend(m, grid);
  const A* table = run.table;
  A *table_grad = run.table_grad, *guide_grad = run.guide_buffer;
  A* input_grad = run.input_grad_buffer;
  std::fill_n(table_grad, run.nodes * run.x_stride, A(0));
  const A* input = run.read(p.input, span, m.inputs, run.input_buffer);
  // Vectors read past a pixel's last channel, which only the buffer has room for.
  const A* backprop = run.output_buffer;
  convert_run(pixel_in<T>(p.backprop, span.first_pixel, m.outputs), run.output_buffer,
              span.count * m.outputs);

  for (int i = 0; i < span.count; ++i) {
    const Cell<A> cell(run, i);
    const int node = run.offset[i];
    auto to_guide = hn::Zero(d);
    for (int column = 0; column < m.columns; ++column) {
      const auto factor = hn::Set(d, column < m.inputs ? input[column] : A(1));
      auto to_input = hn::Zero(d);
      for (int first = 0; first < m.outputs; first += cell.kLanes) {
        const int at = node + column * m.padded_outputs + first;
        const auto grad =
            hn::IfThenElseZero(hn::FirstN(d, m.outputs - first), hn::LoadU(d, backprop + first));
        cell.splat(table_grad + at, grad * factor);
        if (!sampled) continue;
        auto along_z = hn::Zero(d);
        to_input = hn::MulAdd(cell.sample(table + at, along_z), grad, to_input);
        to_guide = hn::MulAdd(along_z, grad * factor, to_guide);
      }
      if (column < m.inputs) input_grad[column] = hn::ReduceSum(d, to_input);
    }
    guide_grad[i] = hn::ReduceSum(d, to_guide) * run.slope_z[i];
    input += m.inputs, input_grad += m.inputs, backprop += m.outputs;
  }

  if (sampled) {
    run.write(p.guide_grad, span, 1, guide_grad);
    run.write(p.input_grad, span, m.inputs, run.input_grad_buffer);
  }
  double *lower = partial + run.grid_row(run.y.low), *upper = partial + run.grid_row(run.y.high);
  const double mix = run.y.mix;
  run.for_coefficients(m, [&](int in_table, int in_grid) HWY_ATTR {
    lower[in_grid] += (1 - mix) * table_grad[in_table];
    upper[in_grid] += mix * table_grad[in_table];
  });
}

// `partial` is null for an item whose grid is outside the bank.
template <class T>
void backward_from_grid(const Problem& p, const Span& span, double* partial) {
  for (int64_t pixel = span.first_pixel; pixel < span.first_pixel + span.count; ++pixel) {
    const Located<T> located(p, pixel);
    const T* input = pixel_in<T>(p.input, pixel, p.inputs);
    const T* backprop = pixel_in<T>(p.backprop, pixel, p.outputs);
    if (p.guide_grad) write_pixel_grads(p, located, input, backprop, pixel);
    if (!partial) continue;
    for (int row = 0; row < p.rows; ++row) {
      for (int part = 0; part < p.row_quads; ++part) {
        const auto grad = matrix_grad(p, input, backprop, row, part);
        const int count = min_of(4, p.columns - 4 * part);
        for (int corner = 0; corner < 8; ++corner) {
          double* to = partial + located.node(corner) * p.channels + row * p.columns + 4 * part;
          for (int i = 0; i < count; ++i) to[i] += located.weight(corner) * grad[i];
        }
      }
    }
  }
}

// Sorts the batch by grid, those with none first. Returns how many grids are in use.
int64_t group_items(const Problem& p, const CpuBuffers& b) {
  for (int64_t item = 0; item < p.batch; ++item) b.items[item] = item;
  std::sort(b.items, b.items + p.batch, [&](int64_t first, int64_t second) {
    return std::pair(p.grid_of(first), first) < std::pair(p.grid_of(second), second);
  });
  int64_t used = 0, previous = -1;
  for (int64_t at = 0; at < p.batch; ++at) {
    const int64_t grid = p.grid_of(b.items[at]);
    if (grid != previous) b.starts[used++] = at;
    previous = grid;
  }
  b.starts[used] = p.batch;
  return used;
}

template <class T>
void run_backward(const Problem& p, const CpuBuffers& b, const Threads& threads) {
  const int64_t used = group_items(p, b), size = p.grid_elements();
  const int64_t splits = b.tasks / max_of(used, 1);
  for (int64_t i = 0; i < b.starts[0] * b.runs_per_item; ++i) {
    backward_from_grid<T>(p, {p, b, b.items[i / b.runs_per_item], i % b.runs_per_item}, nullptr);
  }

  parallel_for(threads, used * splits, [&](int64_t task, int worker) HWY_ATTR {
    const int64_t group = task / splits, split = task % splits;
    const int64_t* items = b.items + b.starts[group];
    const int64_t runs = (b.starts[group + 1] - b.starts[group]) * b.runs_per_item;
    const int64_t grid = p.grid_of(items[0]);
    double* partial = b.partials + task * size;
    std::fill_n(partial, size, 0.0);
    Run<T> run(p, b, worker);
    for (int64_t i = share(runs, split, splits); i < share(runs, split + 1, splits); ++i) {
      const Span span(p, b, items[i / b.runs_per_item], i % b.runs_per_item);
      if (b.use_table && size) {
        visit_matrix(p, b,
                     [&](auto m) HWY_ATTR { backward_from_table(run, m, span, grid, partial); });
      } else {
        backward_from_grid<T>(p, span, partial);
      }
    }
  });

  if (!p.grid_grad) return;
  if (used < p.grids) std::memset(p.grid_grad, 0, p.grids * size * sizeof(T));
  constexpr int64_t kPiece = 4096;
  const int64_t pieces = ceil_div(size, kPiece);
  parallel_for(threads, used * pieces, [&](int64_t task, int) HWY_ATTR {
    const int64_t group = task / pieces, begin = task % pieces * kPiece;
    const int64_t count = min_of(kPiece, size - begin);
    double* sum = b.partials + group * splits * size + begin;
    for (int64_t split = 1; split < splits; ++split) {
      for (int64_t i = 0; i < count; ++i) sum[i] += sum[split * size + i];
    }
    T* to = static_cast<T*>(p.grid_grad) + p.grid_of(b.items[b.starts[group]]) * size + begin;
    for (int64_t i = 0; i < count; ++i) to[i] = convert<T>(static_cast<Computed<T>>(sum[i]));
  });
}

}  // namespace

void backward(const Call& call, const Threads& threads) {
  const Problem p(call);
  if (p.validate) check(p.grid_index, p.bank_rule(), threads);
  Arena arena(call.scratch);
  const CpuBuffers buffers(arena, p);
  visit_float(p.dtype, [&](auto tag) { run_backward<decltype(tag)>(p, buffers, threads); });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
