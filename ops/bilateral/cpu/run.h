// A run of pixels from one image row, with the two grid rows around it blended into a table.
#pragma once

#include "bilateral/cpu/images.h"
#include "bilateral/cpu/plan.h"
#include "bilateral/sample.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {

// Sizes of a node's matrix in the table: constants for RGB, so that its loops unroll.
struct AnyMatrix {
  int columns, inputs, outputs, padded_outputs;
};
struct RgbMatrix {
  static constexpr int columns = 4, inputs = 3, outputs = 3, padded_outputs = 4;
};

inline AnyMatrix any_matrix(const Sampling& p, const CpuPlan& plan) {
  return {plan.table.columns, p.inputs, p.outputs, plan.table.padded_outputs};
}

template <class Body>
void visit_matrix(const Sampling& p, const CpuPlan& plan, Body body) {
  plan.access == CpuAccess::rgb_table ? body(RgbMatrix{}) : body(any_matrix(p, plan));
}

// The pixels of one run.
struct Span {
  int64_t item, first_pixel;
  int line, column, count;

  Span(const Sampling& p, const CpuPlan& plan, int64_t item, int64_t run)
      : item(item),
        line(run / plan.runs_per_line),
        column(run % plan.runs_per_line * plan.run_pixels) {
    count = min_of(plan.run_pixels, p.width - column);
    first_pixel = (item * p.height + line) * p.width + column;
  }
};

// The table is [x][z][column][output]. It repeats the last node along x and z, so the upper
// neighbour of a node is always one stride further. lanes.h orders it differently.
template <class A>
struct Run {
  const Sampling& p;
  const int z_stride, x_stride;
  A *table, *table_grad, *guide_buffer, *input_buffer, *input_grad_buffer, *output_buffer;

  Tent<A> y;
  int first_node, nodes;
  int offset[kRun];
  A mix_x[kRun], mix_z[kRun], slope_z[kRun];

  Run(const Sampling& p, const CpuPlan& plan, const CpuBuffers& buffers, int worker)
      : p(p),
        z_stride(plan.access == CpuAccess::rgb_lanes
                     ? 1
                     : plan.table.columns * plan.table.padded_outputs),
        x_stride(z_stride * (p.z.nodes + 1)) {
    table = reinterpret_cast<A*>(buffers.workers) + worker * plan.table.worker_elements;
    table_grad = table + plan.table.elements;
    guide_buffer = table_grad + plan.table.elements;
    input_buffer = guide_buffer + kRun + 4;
    input_grad_buffer = input_buffer + (kRun + 4) * p.inputs;
    output_buffer = input_grad_buffer + (kRun + 4) * p.inputs;
  }

  const A* read(const void* tensor, const Span& span, int channels, A* buffer) const {
    return read_run({tensor, p.dtype}, span.first_pixel * channels, span.count * channels, buffer);
  }
  void write(void* tensor, const Span& span, int channels, const A* values) const {
    write_run({tensor, p.dtype}, span.first_pixel * channels, span.count * channels, values);
  }

  // `tent` for a vector of coordinates, less the upper node. Compilers do not vectorise that.
  template <class V>
  static HWY_INLINE void tents(const Axis& axis, V coordinate, V& low, V& mix, V& slope) {
    const hn::DFromV<V> d;
    const V zero = hn::Zero(d), scale = hn::Set(d, axis.scale.as<A>());
    const V free = hn::MulAdd(coordinate, scale, hn::Set(d, axis.bias.as<A>()));
    const V inside = clamped(free, 0, axis.nodes - 1);
    low = hn::Floor(hn::IfThenElseZero(inside > zero, inside));
    mix = inside - low, slope = hn::IfThenElse(free >= zero, scale, inside);
  }

  // A NaN passes through.
  template <class V>
  static HWY_INLINE V clamped(V value, A least, A most) {
    const V low = hn::Set(hn::DFromV<V>(), least), high = hn::Set(hn::DFromV<V>(), most);
    return hn::IfThenElse(value < low, low, hn::IfThenElse(value > high, high, value));
  }

  HWY_NOINLINE void locate(const Span& span, const A* guide) {
    const hn::ScalableTag<A> d;
    const hn::Rebind<int32_t, decltype(d)> ints;
    constexpr int kLanes = hn::MaxLanes(d);
    const Axis across = p.x, depth = p.z;
    const int count = span.count;
    y = tent(p.y, A(span.line));
    first_node = tent(across, A(span.column)).low;
    nodes = tent(across, A(span.column + count - 1)).low + 2 - first_node;
    const auto first = hn::Set(d, first_node), last = hn::Set(d, first_node + nodes - 2);
    const auto x_step = hn::Set(d, x_stride), z_step = hn::Set(d, z_stride);
    for (int i = 0; i < count; i += kLanes) {
      const auto values =
          i + kLanes <= count ? hn::LoadU(d, guide + i) : hn::LoadN(d, guide + i, count - i);
      hn::Vec<decltype(d)> x, z, mix, slope;
      tents(across, hn::Iota(d, 0) + hn::Set(d, span.column + i), x, mix, slope);
      // Without a fused multiply-add, a pixel on a node can round into a cell that the table lacks.
      const auto cell = hn::Min(hn::Max(x, first), last);
      hn::StoreU(mix + (x - cell), d, mix_x + i);
      tents(depth, clamped(values, -1, 2), z, mix, slope);
      hn::StoreU(mix, d, mix_z + i), hn::StoreU(slope, d, slope_z + i);
      const auto at = hn::MulAdd(cell - first, x_step, z * z_step);  // exact, as tables are small
      if constexpr (std::is_same_v<A, float>) {
        hn::StoreU(hn::ConvertInRangeTo(ints, at), ints, offset + i);
      } else {
        hn::StoreU(hn::DemoteInRangeTo(ints, at), ints, offset + i);
      }
    }
  }

  // The node of a grid row that the table has at (x, z).
  int grid_node(int x, int z) const {
    return min_of(first_node + x, p.x.nodes - 1) * p.z.nodes + min_of(z, p.z.nodes - 1);
  }

  // Calls `body(table index, index in a grid row)` for each coefficient under the run.
  template <class Matrix, class Body>
  HWY_INLINE void for_coefficients(Matrix m, Body body) const {
    for (int x = 0; x < nodes; ++x) {
      for (int z = 0; z <= p.z.nodes; ++z) {
        const int in_table = x * x_stride + z * z_stride, in_grid = grid_node(x, z) * p.channels;
        for (int output = 0; output < m.outputs; ++output) {
          for (int column = 0; column < m.columns; ++column) {
            body(in_table + column * m.padded_outputs + output,
                 in_grid + output * m.columns + column);
          }
        }
      }
    }
  }

  int grid_row(int node) const { return node * p.x.nodes * p.z.nodes * p.channels; }

  template <class Matrix, class T>
  void blend(Matrix m, const T* grid) {
    const T *lower = grid + grid_row(y.low), *upper = grid + grid_row(y.high);
    const Tent<A> down = y;
    A* HWY_RESTRICT to = table;
    std::fill_n(to, nodes * x_stride, A(0));
    for_coefficients(m, [&](int in_table, int in_grid) HWY_ATTR {
      to[in_table] = down.blend(widen(lower[in_grid]), widen(upper[in_grid]));
    });
  }
};

// The four nodes around a pixel, as vectors of outputs.
template <class A>
struct Cell {
  using D = hn::CappedTag<A, 4>;
  using V = hn::Vec<D>;
  static constexpr int kLanes = hn::MaxLanes(D());
  int x_stride, z_stride;
  V left, right, mix_z;

  HWY_INLINE Cell(const Run<A>& run, int i)
      : x_stride(run.x_stride),
        z_stride(run.z_stride),
        left(hn::Set(D(), 1 - run.mix_x[i])),
        right(hn::Set(D(), run.mix_x[i])),
        mix_z(hn::Set(D(), run.mix_z[i])) {}

  HWY_INLINE V in_x(const A* node) const {
    return hn::MulAdd(right, hn::Load(D(), node + x_stride), left * hn::Load(D(), node));
  }
  HWY_INLINE V sample(const A* node, V& along_z) const {
    const V lower = in_x(node);
    along_z = in_x(node + z_stride) - lower;
    return hn::MulAdd(mix_z, along_z, lower);
  }
  HWY_INLINE void splat(A* node, V value) const {
    const V upper = value * mix_z, lower = value - upper;
    add(node, left, lower), add(node + x_stride, right, lower);
    add(node + z_stride, left, upper), add(node + z_stride + x_stride, right, upper);
  }
  static HWY_INLINE void add(A* node, V weight, V value) {
    hn::Store(hn::MulAdd(weight, value, hn::Load(D(), node)), D(), node);
  }
};

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
