#include "bilateral/total_variation.h"

#include "bilateral/describe.h"
#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

template <bool kGradient>
Shapes infer_total_variation(const Call& call) {
  const Shape& grids = call.shape("grids");
  require(grids.may_have_rank(5) || grids.may_have_rank(6), "grids has shape ", grids,
          "; it must be [N, GH, GW, D, C] or [N, GH, GW, D, rows, columns]");
  if (grids.ranked) check_grid_size(grids, "grids");
  if (!kGradient) return {{"output", Shape{}}};
  require(call.shape("backprop").matches({1}), "backprop has shape ", call.shape("backprop"),
          "; it must be [1]");
  return {{"output", grids}};
}

// A GPU takes a block for each part, and is idle with fewer than some hundreds.
int64_t parts_of(int64_t elements) {
  return clamp(ceil_div(elements, part_size(8192, 50)), min_of(ceil_div(elements, 1024), 512),
               8192);
}

TotalVariation total_variation_of(const Call& call) {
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
          .parts = parts_of(elements),
          .grids = grids.data,
          .output = call.write("output")};
}

TotalVariationGrad total_variation_grad_of(const Call& call) {
  return {total_variation_of(call), call.read("backprop")};
}

}  // namespace

int64_t scratch_bytes(const TotalVariation& p, Device) { return p.parts * sizeof(double); }

OpDescription describe_total_variation(bool gradient) {
  OpDescription op = gradient ? with_entries<total_variation_grad_of>(infer_total_variation<true>)
                              : with_entries<total_variation_of>(infer_total_variation<false>);
  op.name = concat("FastopsTotalVariation", gradient ? "Grad" : "");
  op.inputs = {{"grids", "T"}};
  if (gradient) op.inputs.push_back({"backprop", "T"});
  op.outputs = {{"output", "T"}};
  op.attributes = {kFloatTypes};
  return op;
}

}  // namespace fastops::bilateral
