// The description, and the CPU kernels, which wait for memory and so need no wider vectors.
#include "bilateral/variation.h"

#include <numeric>

#include "bilateral/describe.h"
#include "core/cpu/parallel.h"
#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

template <bool kGradient>
Shapes infer_variation(const Call& call) {
  const Shape& grids = call.shape("grids");
  require(grids.may_have_rank(5) || grids.may_have_rank(6), "grids has shape ", grids,
          "; it must be [N, GH, GW, D, C] or [N, GH, GW, D, rows, columns]");
  if (grids.ranked) check_grid_size(grids, "grids");
  if (!kGradient) return {{"output", Shape{}}};
  require(call.shape("backprop").matches({1}), "backprop has shape ", call.shape("backprop"),
          "; it must be [1]");
  return {{"output", grids}};
}

Variation variation_of(const Call& call) {
  const Tensor& grids = call.input("grids");
  const Shape& shape = grids.shape;
  const int64_t elements = shape.elements();
  const auto along = [&](int axis) {
    const int stride = shape.elements(axis + 1, shape.rank());
    const int64_t steps = elements - elements / shape[axis];
    return VariationAxis{stride, Divisor<int>(stride * shape[axis]), steps ? 1.0 / steps : 0.0};
  };
  return {.dtype = grids.dtype,
          .elements = elements,
          .by_grid = Divisor<int64_t>(shape.elements(1, shape.rank())),
          .axes = {along(1), along(2), along(3)},
          .parts = min_of(ceil_div(elements, part_size(8192, 50)), 8192),
          .grids = grids.data,
          .output = call.write("output")};
}

VariationGrad variation_grad_of(const Call& call) {
  return {variation_of(call), call.read("backprop")};
}

constexpr int kStretch = 256;

// Calls `body(first element, count, neighbours)` for the stretches of a part over which the
// neighbours lie alike: the first node in z, the last, and those between.
template <class Body>
void for_stretches(const Variation& p, int64_t part, Body body) {
  const int channels = p.axes[2].stride, line = p.axes[2].span.value;
  const int64_t end = share(p.elements, part + 1, p.parts);
  for (int64_t at = share(p.elements, part, p.parts); at < end;) {
    const Neighbours near = p.neighbours(at);
    const int in_line = p.axes[2].span.remainder(p.by_grid.remainder(at));
    const int stop = !near.before[2] ? channels : near.after[2] ? line - channels : line;
    const int count = min_of(end - at, min_of(stop - in_line, kStretch));
    body(at, count, near);
    at += count;
  }
}

}  // namespace

void run_on_cpu(const Variation& p, void* scratch, const Threads& threads) {
  double* sums = static_cast<double*>(scratch);
  visit_float(p.dtype, [&]<class T>(T) {
    using A = Computed<T>;
    parallel_for(threads, p.parts, [&](int64_t part, int) {
      const A weights[] = {p.axes[0].weight.as<A>(), p.axes[1].weight.as<A>(),
                           p.axes[2].weight.as<A>()};
      double totals[kStretch] = {};
      for_stretches(p, part, [&](int64_t first, int count, const Neighbours& near) {
        const T* x = static_cast<const T*>(p.grids) + first;
        for (int64_t i = 0; i < count; ++i) {
          A sum = 0;
          for (int axis = 0; axis < 3; ++axis) {
            const A step = widen(x[i + near.after[axis]]) - widen(x[i]);
            sum += weights[axis] * step * step;
          }
          totals[i] += sum;
        }
      });
      sums[part] = std::accumulate(totals, totals + kStretch, 0.0);
    });
    *static_cast<T*>(p.output) = convert<T>(A(std::accumulate(sums, sums + p.parts, 0.0)));
  });
}

void run_on_cpu(const VariationGrad& p, void*, const Threads& threads) {
  visit_float(p.dtype, [&]<class T>(T) {
    using A = Computed<T>;
    parallel_for(threads, p.parts, [&](int64_t part, int) {
      const A twice = 2 * widen(*static_cast<const T*>(p.backprop));
      A weights[3];
      for (int axis = 0; axis < 3; ++axis) weights[axis] = twice * p.axes[axis].weight.as<A>();
      for_stretches(p, part, [&](int64_t first, int count, const Neighbours& near) {
        const T* x = static_cast<const T*>(p.grids) + first;
        T* __restrict output = static_cast<T*>(p.output) + first;
#pragma GCC ivdep
        for (int64_t i = 0; i < count; ++i) {
          A sum = 0;
          for (int axis = 0; axis < 3; ++axis) {
            sum += weights[axis] * ((widen(x[i]) - widen(x[i + near.before[axis]])) +
                                    (widen(x[i]) - widen(x[i + near.after[axis]])));
          }
          output[i] = convert<T>(sum);
        }
      });
    });
  });
}

int64_t scratch_bytes(const Variation& p, Device) { return p.parts * sizeof(double); }

OpDescription describe_variation(bool gradient) {
  OpDescription op = gradient ? with_entries<variation_grad_of>(infer_variation<true>)
                              : with_entries<variation_of>(infer_variation<false>);
  op.name = concat("FastopsTotalVariation", gradient ? "Grad" : "");
  op.inputs = {{"grids", "T"}};
  if (gradient) op.inputs.push_back({"backprop", "T"});
  op.outputs = {{"output", "T"}};
  op.attributes = {kFloatTypes};
  return op;
}

}  // namespace fastops::bilateral
