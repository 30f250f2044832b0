// All gradients in one pass, and splat.
#include <utility>

#include "bilateral/cpu/lanes.h"
#include "bilateral/ops.h"
#include "core/cpu/check.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

template <class Op>
constexpr bool kHasPixelGrads = std::is_same_v<Op, SliceGrad>;

// The sums for consecutive nodes of one grid. The pixels' own gradients go with the first band.
struct Band {
  double* sums;
  int first_node, nodes;
};

// Locates a run's pixels, and returns their input.
template <class A>
HWY_NOINLINE const A* begin_run(const Sampling& p, Run<A>& run, const Span& span) {
  const A* input = run.read(p.input, span, p.inputs, run.input_buffer);
  if (!p.has_guide) compute_guide(Guide{}, input, span.count, run.guide_buffer);
  run.locate(span, p.has_guide ? run.read(p.guide, span, 1, run.guide_buffer) : run.guide_buffer);
  return input;
}

// `sums` is a whole grid, here and in `backward_from_table`.
template <class T>
void backward_in_lanes(const SliceGrad& p, Run<Computed<T>>& run, const Span& span, int64_t grid,
                       double* sums) {
  const float* input = begin_run(p, run, span);
  const float* backprop = run.read(p.backprop, span, 3, run.output_buffer);
  float* input_grad = staging({p.input_grad, p.dtype}, 3 * span.first_pixel, run.input_grad_buffer);
  Lanes<Computed<T>>(run, span.count, grid_in<T>(p, grid))
      .backward(input, backprop, input_grad, sums);
  if (p.has_guide) run.write(p.guide_grad, span, 1, run.guide_buffer);
  run.write(p.input_grad, span, 3, input_grad);
}

template <class T, class Op, class Matrix>
void backward_from_table(const Op& p, Run<Computed<T>>& run, const Matrix m, const Span& span,
                         int64_t grid, double* sums) {
  using A = Computed<T>;
  const typename Cell<A>::D d;
  const A* input = begin_run(p, run, span);
  if constexpr (kHasPixelGrads<Op>) run.blend(m, grid_in<T>(p, grid));
  const A* table = run.table;
  A *table_grad = run.table_grad, *guide_grad = run.guide_buffer;
  A* input_grad = run.input_grad_buffer;
  std::fill_n(table_grad, run.nodes * run.x_stride, A(0));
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
        if (!kHasPixelGrads<Op>) continue;
        auto along_z = hn::Zero(d);
        to_input = hn::MulAdd(cell.sample(table + at, along_z), grad, to_input);
        to_guide = hn::MulAdd(along_z, grad * factor, to_guide);
      }
      if (column < m.inputs) input_grad[column] = hn::ReduceSum(d, to_input);
    }
    if (kHasPixelGrads<Op>) guide_grad[i] = hn::ReduceSum(d, to_guide) * run.slope_z[i];
    for (int c = 0; !p.has_guide && c < 3; ++c) input_grad[c] += guide_grad[i] * A(luma_weight(c));
    input += m.inputs, input_grad += m.inputs, backprop += m.outputs;
  }

  if constexpr (kHasPixelGrads<Op>) {
    if (p.has_guide) run.write(p.guide_grad, span, 1, guide_grad);
    run.write(p.input_grad, span, m.inputs, run.input_grad_buffer);
  }
  double *lower = sums + run.grid_row(run.y.low), *upper = sums + run.grid_row(run.y.high);
  const double mix = run.y.mix;
  run.for_coefficients(m, [&](int in_table, int in_grid) HWY_ATTR {
    lower[in_grid] += (1 - mix) * table_grad[in_table];
    upper[in_grid] += mix * table_grad[in_table];
  });
}

template <class T, class Op>
void backward_from_corners(const Op& p, const Span& span, const Band band) {
  for (int64_t pixel = span.first_pixel; pixel < span.first_pixel + span.count; ++pixel) {
    const Located<T> located(p, pixel);
    const T* input = pixel_in<T>(p.input, pixel, p.inputs);
    const T* backprop = pixel_in<T>(p.backprop, pixel, p.outputs);
    if constexpr (kHasPixelGrads<Op>) {
      if (band.first_node == 0) {
        write_pixel_grads(p, CornerSampler<T>(located, p.grid), input, backprop, pixel);
      }
    }
    double* nodes[8];
    Computed<T> weights[8];
    int corners = 0;  // those in the band
    FASTOPS_UNROLL
    for (int corner = 0; corner < 8; ++corner) {
      const int node = located.node(corner) - band.first_node;
      if (!in_range(node, band.nodes)) continue;
      nodes[corners] = band.sums + node * p.channels, weights[corners++] = located.weight(corner);
    }
    for (int row = 0; corners > 0 && row < p.rows; ++row) {
      for (int part = 0; part < p.row_quads; ++part) {
        const auto grad = matrix_grad(p, input, backprop, row, part);
        const auto add = [&](int count) HWY_ATTR {
          for (int corner = 0; corner < corners; ++corner) {
            double* to = nodes[corner] + row * p.columns + 4 * part;
            for (int i = 0; i < count; ++i) to[i] += weights[corner] * grad[i];
          }
        };
        const int left = p.columns - 4 * part;
        left >= 4 ? add(4) : add(left);  // a constant count becomes vector code
      }
    }
  }
}

// The batch in the order of its grids. A *group* is the items of one grid. Items whose index is
// outside the bank come before the first group.
class Groups {
 public:
  Groups(const Splat& p, const CpuSumBuffers& buffers)
      : p_(p), items_(buffers.items), starts_(buffers.starts), count_(p.has_bank ? 0 : p.batch) {
    if (!p.has_bank) return;
    p.grids <= p.batch ? sort_by_counting() : sort_by_comparing();
    for (int64_t at = 0, previous = -1; at < p.batch; ++at) {
      const int64_t grid = p.grid_of(items_[at]);
      if (grid != previous) starts_[count_++] = at;
      previous = grid;
    }
    starts_[count_] = p.batch;
  }

  int64_t count() const { return count_; }
  int64_t item(int64_t at) const { return p_.has_bank ? items_[at] : at; }
  int64_t start(int64_t group) const { return p_.has_bank ? starts_[group] : group; }
  int64_t grid(int64_t group) const { return p_.grid_of(item(start(group))); }

 private:
  void sort_by_comparing() {
    for (int64_t item = 0; item < p_.batch; ++item) items_[item] = item;
    std::sort(items_, items_ + p_.batch, [&](int64_t first, int64_t second) {
      return std::pair(p_.grid_of(first), first) < std::pair(p_.grid_of(second), second);
    });
  }

  // For rays. `starts_` then has room for a counter for each grid, and one for none.
  void sort_by_counting() {
    int64_t* next = starts_ + 1;
    std::fill_n(starts_, p_.grids + 1, 0);
    for (int64_t item = 0; item < p_.batch; ++item) ++next[p_.grid_of(item)];
    for (int64_t grid = -1, before = 0; grid < p_.grids; ++grid) {
      before += std::exchange(next[grid], before);
    }
    for (int64_t item = 0; item < p_.batch; ++item) items_[next[p_.grid_of(item)]++] = item;
  }

  const Splat& p_;
  int64_t *items_, *starts_;
  int64_t count_;
};

template <class T, class Op>
struct Backward {
  const Op& p;
  const CpuSumPlan& plan;
  const CpuSumBuffers& buffers;
  const Groups groups{p, buffers};

  void run(const Threads& threads) const {
    for (int64_t i = 0; i < groups.start(0) * plan.runs_per_item; ++i) {
      backward_from_corners<T>(p, span_at(0, i), Band{});  // these have no grid to add to
    }
    if (groups.count() < p.grids && p.channels > 0) {
      std::memset(p.grid_grad, 0, p.grids * p.grid_elements() * sizeof(T));
    }
    plan.sums == CpuSums::copies ? sum_in_copies(threads) : sum_in_bands(threads);
  }

  // Run `i`, counted from the item at place `start` of the groups' order.
  Span span_at(int64_t start, int64_t i) const {
    return {p, plan, groups.item(start + i / plan.runs_per_item), i % plan.runs_per_item};
  }

  // A grid's rays lie anywhere in the batch.
  void prefetch(int64_t ray) const {
    hwy::Prefetch(pixel_in<T>(p.coords, ray, 2)),
        hwy::Prefetch(pixel_in<T>(p.input, ray, p.inputs));
    hwy::Prefetch(pixel_in<T>(p.backprop, ray, p.outputs));
  }

  // Sums part `split` of a group's pixels.
  void sum(int64_t group, int64_t split, int64_t splits, const Band band, int worker) const {
    const int64_t start = groups.start(group), grid = groups.grid(group);
    const int64_t runs = (groups.start(group + 1) - start) * plan.runs_per_item;
    std::fill_n(band.sums, band.nodes * p.channels, 0.0);
    Run<Computed<T>> run(p, plan, buffers, worker);
    for (int64_t i = share(runs, split, splits); i < share(runs, split + 1, splits); ++i) {
      const Span span = span_at(start, i);
      if (p.has_coords && p.pixels == p.batch && i + 8 < runs) prefetch(groups.item(start + i + 8));
      if (plan.access == CpuAccess::corners) {
        backward_from_corners<T>(p, span, band);
      } else if (plan.access == CpuAccess::rgb_lanes) {
        if constexpr (kHasPixelGrads<Op> && kHasLanes<Computed<T>>) {
          backward_in_lanes<T>(p, run, span, grid, band.sums);
        }
      } else if constexpr (kHasPixelGrads<Op>) {
        visit_matrix(p, plan, [&](auto m) HWY_ATTR {
          backward_from_table<T>(p, run, m, span, grid, band.sums);
        });
      } else {
        backward_from_table<T>(p, run, any_matrix(p, plan), span, grid, band.sums);
      }
    }
  }

  void store(int64_t group, int64_t first, int64_t count, const double* sums) const {
    T* to = static_cast<T*>(p.grid_grad) + groups.grid(group) * p.grid_elements() + first;
    for (int64_t i = 0; i < count; ++i) to[i] = convert<T>(static_cast<Computed<T>>(sums[i]));
  }

  void sum_in_copies(const Threads& threads) const {
    const int64_t size = p.grid_elements(), splits = plan.tasks / max_of(groups.count(), 1);
    parallel_for(threads, groups.count() * splits, [&](int64_t task, int worker) HWY_ATTR {
      sum(task / splits, task % splits, splits, {buffers.sums + task * size, 0, p.nodes()}, worker);
    });

    constexpr int64_t kPiece = 4096;
    const int64_t pieces = ceil_div(size, kPiece);
    parallel_for(threads, groups.count() * pieces, [&](int64_t task, int) HWY_ATTR {
      const int64_t group = task / pieces, first = task % pieces * kPiece;
      const int64_t count = min_of(kPiece, size - first);
      double* total = buffers.sums + group * splits * size + first;
      for (int64_t split = 1; split < splits; ++split) {
        for (int64_t i = 0; i < count; ++i) total[i] += total[split * size + i];
      }
      store(group, first, count, total);
    });
  }

  void sum_in_bands(const Threads& threads) const {
    parallel_for(threads, plan.tasks, [&](int64_t task, int worker) HWY_ATTR {
      double* sums = buffers.sums + int64_t{worker} * plan.band_nodes * p.channels;
      for (int64_t group = task; group < groups.count(); group += plan.tasks) {
        for (int first = 0; first < p.nodes(); first += plan.band_nodes) {
          const Band band{sums, first, min_of(plan.band_nodes, p.nodes() - first)};
          sum(group, 0, 1, band, worker);
          store(group, first * p.channels, band.nodes * p.channels, sums);
        }
      }
    });
  }
};

template <class Op>
void backward(const Op& p, void* scratch, const Threads& threads) {
  if (p.validate) check(p.grid_index, p.bank_rule(), threads);
  if (p.pixels == 0) {  // the batch may still be far too long to walk through
    const int64_t bytes = p.grids * p.grid_elements() * size_of(p.dtype);
    std::fill_n(static_cast<char*>(p.grid_grad), bytes, 0);
    return;
  }
  const CpuSumPlan plan = plan_on_cpu(p);
  Arena arena(scratch);
  const CpuSumBuffers buffers(arena, p, plan);
  visit_float(p.dtype, [&]<class T>(T) { Backward<T, Op>{p, plan, buffers}.run(threads); });
}

}  // namespace

void run(const Splat& p, void* scratch, const Threads& threads) { backward(p, scratch, threads); }

void run(const SliceGrad& p, void* scratch, const Threads& threads) {
  backward(p, scratch, threads);
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
