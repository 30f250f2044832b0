#include "bilateral/ops.h"

#include "bilateral/apply_lut.h"
#include "bilateral/bilateral_filter.h"
#include "bilateral/cpu/plan.h"
#include "bilateral/cuda/plan.h"
#include "bilateral/describe.h"
#include "bilateral/total_variation.h"

namespace fastops::bilateral {
namespace {

// The input that gives the pixels.
const char* leader(const Call& call) { return call.has("guide") ? "guide" : "image"; }

// Checks that `name` is [B, H, W, channels], and learns from it what `pixels` does not know.
void join_pixels(const Call& call, const char* name, int64_t channels, Shape& pixels) {
  const Shape& shape = call.shape(name);
  const Shape wanted{pixels[0], pixels[1], pixels[2], channels};
  require(shape.matches(wanted), name, " has shape ", shape, "; to match the ", leader(call), " ",
          call.shape(leader(call)), " and the grid it must be ", wanted);
  for (int axis = 0; axis < 3; ++axis) pixels.dims[axis] = either(pixels[axis], shape[axis]);
}

// [B, H, W]
Shape check_positions(const Call& call) {
  const Shape& guide = call.shape("guide");
  require(guide.may_have_rank(3) || guide.matches({kUnknown, kUnknown, kUnknown, 1}),
          "guide has shape ", guide, "; it must be [B, H, W] or [B, H, W, 1]");
  Shape pixels = pixels_of(call, "guide");
  if (call.has("coords")) join_pixels(call, "coords", 2, pixels);
  const int64_t derivative = call.integer("derivative");
  require(in_range(derivative, call.has("coords") ? 8 : 2), "derivative is ", derivative,
          "; it must be a sum of 1 (guide) and, with coords, 2 (x) and 4 (y)");
  return pixels;
}

// With `may_share`, one grid may serve the whole batch.
void check_grid(const Call& call, Shape& pixels, bool may_share = false) {
  const Shape& grid = call.shape("grid");
  require(grid.may_have_rank(5) || grid.may_have_rank(6), "grid has shape ", grid,
          "; it must be [B, GH, GW, D, C] or [B, GH, GW, D, Cout, Cin + has_offset]");
  if (grid.ranked) check_grid_size(grid, "grid");
  if (call.has("grid_index")) {
    const Shape& index = call.shape("grid_index");
    require(index.matches({pixels[0]}) || index.matches({pixels[0], 1}), "grid_index has shape ",
            index, "; it must be [B] or [B, 1], and the ", leader(call), " has shape ",
            call.shape(leader(call)));
    pixels.dims[0] = either(pixels[0], index[0]);
  } else if (!may_share || !compatible(grid[0], 1)) {
    require(compatible(grid[0], pixels[0]), "grid has batch size ", grid[0], " but ", leader(call),
            " has ", pixels[0], "; make them equal, or pass grid_index");
    pixels.dims[0] = either(pixels[0], grid[0]);
  }
}

int64_t output_channels(const Call& call) {
  const Shape &grid = call.shape("grid"), &input = call.shape("input");
  if (!known(input[3])) return grid.rank() == 6 ? grid[4] : kUnknown;
  const int64_t columns = input[3] + call.flag("has_offset");
  require(columns > 0, "input has shape ", input, "; it needs a channel unless has_offset is set");
  if (grid.rank() == 6) {
    require(compatible(grid[5], columns), "grid has shape ", grid,
            "; its last size must be Cin + has_offset = ", columns);
    return grid[4];
  }
  if (!known(grid[4])) return kUnknown;
  require(grid[4] % columns == 0, "grid has ", grid[4],
          " channels; that must be a multiple of Cin + has_offset = ", columns);
  return grid[4] / columns;
}

template <bool kApply>
Shapes infer_slice(const Call& call) {
  const Shape& grid = call.shape("grid");
  Shape output = check_positions(call);
  check_grid(call, output);
  if (kApply) {
    join_pixels(call, "input", kUnknown, output);
    output.dims.push_back(output_channels(call));
  } else if (grid.ranked) {
    output.dims.insert(output.dims.end(), grid.dims.begin() + 4, grid.dims.end());
  } else {
    output = Shape::unranked();
  }
  return {{"output", output}};
}

void check_backprop(const Call& call, const Shape& output) {
  require(call.shape("backprop").matches(output), "backprop has shape ", call.shape("backprop"),
          "; it must have the shape of the output, ", output);
}

template <bool kApply>
Shapes infer_slice_grad(const Call& call) {
  const Shape output = infer_slice<kApply>(call).at("output");
  check_backprop(call, output);
  Shapes shapes{{"grid_grad", call.shape("grid")}, {"guide_grad", call.shape("guide")}};
  if (kApply) shapes["input_grad"] = call.shape("input");
  if (call.has("coords")) shapes["coords_grad"] = call.shape("coords");
  return shapes;
}

Shapes infer_splat(const Call& call) {
  Shape pixels = check_positions(call);
  join_pixels(call, "values", kUnknown, pixels);
  const Shape grid{pixels[0], call.integer("grid_height"), call.integer("grid_width"),
                   call.integer("grid_depth"), call.shape("values")[3]};
  check_grid_size(grid, "the grid of grid_shape");
  return {{"grid", grid}};
}

Shapes infer_apply_bilateral_grid(const Call& call) {
  const Shape& grid = call.shape("grid");
  Shape output = check_rgb_image(call);
  if (call.has("coords")) join_pixels(call, "coords", 2, output);
  require(grid.matches({kUnknown, kUnknown, kUnknown, kUnknown, 12}) ||
              grid.matches({kUnknown, kUnknown, kUnknown, kUnknown, 3, 4}),
          "grid has shape ", grid, "; it must be [B, GH, GW, D, 12] or [B, GH, GW, D, 3, 4]");
  check_grid(call, output, true);
  output.dims.push_back(3);
  return {{"output", output}};
}

Shapes infer_apply_bilateral_grid_grad(const Call& call) {
  const Shape output = infer_apply_bilateral_grid(call).at("output");
  check_backprop(call, output);
  Shapes shapes{{"grid_grad", call.shape("grid")}, {"image_grad", output}};
  if (call.has("coords")) shapes["coords_grad"] = call.shape("coords");
  return shapes;
}

Shapes infer_apply_hdrnet(const Call& call) {
  const auto check = [&](const char* name, const Shape& wanted) {
    require(call.shape(name).matches(wanted), name, " has shape ", call.shape(name),
            "; it must be ", wanted);
  };
  const int64_t units = call.shape("kernel")[1];
  check("kernel", {3, units}), check("bias", {units});
  check("output_kernel", {units, 1}), check("output_bias", {1});
  require(units <= kMaxGuideUnits, "kernel has ", units, " units; the most is ", kMaxGuideUnits);
  if (call.has("knots")) {
    const Shape& knots = call.shape("knots");
    check("knots", {units, kUnknown});
    require(knots[1] != 0 && max_of(knots[1], knots.elements()) <= kMaxGuideKnots,
            "knots has shape ", knots, "; each unit needs one, and all may have ", kMaxGuideKnots);
  }
  return infer_apply_bilateral_grid(call);
}

// Lets the op read a bank of grids, and pixels anywhere.
void add_coords_and_bank(OpDescription& op, const char* coords_type) {
  op.inputs.push_back({"coords", coords_type, Argument::optional});
  op.inputs.push_back({"grid_index", "Tindex", Argument::optional});
  op.attributes.push_back("Tindex: {int32, int64} = DT_INT64");
  op.waits = [](const Call& call) { return call.has("grid_index") && call.flag("validate"); };
  op.attributes.push_back("validate: bool = true");
}

constexpr char kAlignCorners[] = "align_corners: bool = false";
constexpr char kDerivative[] = "derivative: int = 0";

// On a lattice, without a bank.
template <bool kApply>
OpDescription describe_slice(bool gradient) {
  OpDescription op = gradient ? with_entries<slice_grad_of, kApply>(infer_slice_grad<kApply>)
                              : with_entries<slice_of, kApply>(infer_slice<kApply>);
  op.name = concat("BilateralSlice", kApply ? "Apply" : "", gradient ? "Grad" : "");
  op.inputs = {{"grid", "T"}, {"guide", "T"}};
  op.attributes = {kAlignCorners, kDerivative, kFloatTypes};
  if (kApply) {
    op.inputs.push_back({"input", "T"});
    op.attributes.push_back("has_offset: bool = true");
  }
  if (gradient) {
    for (const Argument& input : op.inputs) op.outputs.push_back({input.name + "_grad", "T"});
    op.inputs.push_back({"backprop", "T"});
  } else {
    op.outputs = {{"output", "T"}};
  }
  return op;
}

OpDescription describe_splat() {
  OpDescription op = with_entries<splat_of>(infer_splat);
  op.name = "FastopsBilateralSplat";
  op.inputs = {{"values", "T"},
               {"guide", "T"},
               {"grid_height", "Tsize", Argument::size},
               {"grid_width", "Tsize", Argument::size},
               {"grid_depth", "Tsize", Argument::size},
               {"coords", "T", Argument::optional}};
  op.outputs = {{"grid", "T"}};
  op.attributes = {kAlignCorners, kDerivative, kFloatTypes, kSizeTypes};
  return op;
}

OpDescription describe_apply_bilateral_grid() {
  OpDescription op = with_entries<apply_bilateral_grid_of>(infer_apply_bilateral_grid);
  op.name = "FastopsApplyGrid";
  op.inputs = {{"image", "T"}, {"grid", "Tunit"}};
  op.outputs = {{"output", "T"}};
  op.attributes = {kAlignCorners, kImageTypes, kUnitTypes};
  add_coords_and_bank(op, "Tunit");
  return op;
}

OpDescription describe_apply_bilateral_grid_grad() {
  OpDescription op = with_entries<apply_bilateral_grid_grad_of>(infer_apply_bilateral_grid_grad);
  op.name = "FastopsApplyGridGrad";
  op.inputs = {{"image", "T"}, {"grid", "T"}, {"backprop", "T"}};
  op.outputs = {
      {"image_grad", "T"}, {"grid_grad", "T"}, {"coords_grad", "T", Argument::optional, "coords"}};
  op.attributes = {kAlignCorners, "T: {float, double}"};
  add_coords_and_bank(op, "T");
  return op;
}

// With `knots` the guide is one of curves, and without them pointwise.
OpDescription describe_apply_hdrnet() {
  OpDescription op = with_entries<apply_hdrnet_of>(infer_apply_hdrnet);
  op.name = "FastopsApplyHdrnet";
  op.inputs = {{"image", "T"}};
  for (const char* name : {"grid", "kernel", "bias", "output_kernel", "output_bias"}) {
    op.inputs.push_back({name, "Tunit"});
  }
  op.inputs.push_back({"knots", "Tunit", Argument::optional});
  op.outputs = {{"output", "T"}};
  op.attributes = {kAlignCorners, kImageTypes, kUnitTypes};
  return op;
}

}  // namespace

int64_t scratch_bytes(const Slice& p, Device device) {
  return device == Device::cpu ? bytes_of<CpuBuffers>(p, plan_on_cpu(p)) : 0;
}

int64_t scratch_bytes(const Splat& p, Device device) {
  if (device == Device::cpu) return bytes_of<CpuSumBuffers>(p, plan_on_cpu(p));
  const CudaSumPlan plan = plan_sums_on_gpu(p);
  if (plan.sums == CudaSums::atomics) return 0;
  return plan.sorts() ? bytes_of<SortBuffers>(p, plan.pieces)
                      : bytes_of<TileBuffers>(p, plan.tiling);
}

std::vector<OpDescription> ops() {
  std::vector<OpDescription> list{describe_splat(),
                                  describe_apply_bilateral_grid(),
                                  describe_apply_bilateral_grid_grad(),
                                  describe_apply_hdrnet(),
                                  describe_bilateral_filter(),
                                  describe_apply_lut(),
                                  describe_filter_by_luma()};
  for (bool gradient : {false, true}) {
    list.push_back(describe_total_variation(gradient));
    for (OpDescription op : {describe_slice<false>(gradient), describe_slice<true>(gradient)}) {
      list.push_back(as_hdrnet_defines(op));
      op.name = "Fastops" + op.name;
      add_coords_and_bank(op, "T");
      if (gradient) op.outputs.push_back({"coords_grad", "T", Argument::optional, "coords"});
      list.push_back(op);
    }
  }
  return list;
}

}  // namespace fastops::bilateral
