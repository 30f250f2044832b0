#include "bilateral/ops.h"

#include "bilateral/cpu/plan.h"
#include "bilateral/cuda/plan.h"

namespace fastops::bilateral {
namespace {

// Positions within one image or one grid are 32-bit.
constexpr int64_t kMaxSide = int64_t{1} << 30, kMaxGridElements = int64_t{1} << 28;

// Checks that `name` is [B, H, W, channels], and learns from it what `pixels` does not know.
void join_pixels(const Call& call, const char* name, int64_t channels, Shape& pixels) {
  const Shape& shape = call.shape(name);
  const Shape wanted{pixels[0], pixels[1], pixels[2], channels};
  require(shape.matches(wanted), name, " has shape ", shape, "; to match the guide ",
          call.shape("guide"), " and the grid it must be ", wanted);
  for (int axis = 0; axis < 3; ++axis) pixels.dims[axis] = either(pixels[axis], shape[axis]);
}

// [B, H, W]
Shape check_positions(const Call& call) {
  const Shape& guide = call.shape("guide");
  require(guide.may_have_rank(3) || guide.matches({kUnknown, kUnknown, kUnknown, 1}),
          "guide has shape ", guide, "; it must be [B, H, W] or [B, H, W, 1]");
  require(guide[1] <= kMaxSide && guide[2] <= kMaxSide, "guide has shape ", guide,
          "; H and W must be at most ", kMaxSide);
  Shape pixels{guide[0], guide[1], guide[2]};
  if (call.has("coords")) join_pixels(call, "coords", 2, pixels);
  const int64_t derivative = call.integer("derivative");
  require(in_range(derivative, call.has("coords") ? 8 : 2), "derivative is ", derivative,
          "; it must be a sum of 1 (guide) and, with coords, 2 (x) and 4 (y)");
  return pixels;
}

void check_grid_size(const Shape& grid, const char* name) {
  require(grid[1] != 0 && grid[2] != 0 && grid[3] != 0, name, " has shape ", grid,
          "; GH, GW and D must each be at least 1");
  require(
      grid.elements(1, 4) <= kMaxGridElements && grid.elements(1, grid.rank()) <= kMaxGridElements,
      name, " has shape ", grid, "; one grid may have at most ", kMaxGridElements, " elements");
}

void check_grid(const Call& call, Shape& pixels) {
  const Shape& grid = call.shape("grid");
  require(grid.may_have_rank(5) || grid.may_have_rank(6), "grid has shape ", grid,
          "; it must be [B, GH, GW, D, C] or [B, GH, GW, D, Cout, Cin + has_offset]");
  if (grid.ranked) check_grid_size(grid, "grid");
  if (call.has("grid_index")) {
    const Shape& index = call.shape("grid_index");
    require(index.matches({pixels[0]}) || index.matches({pixels[0], 1}), "grid_index has shape ",
            index, "; it must be [B] or [B, 1], and the guide has shape ", call.shape("guide"));
    pixels.dims[0] = either(pixels[0], index[0]);
  } else {
    require(compatible(grid[0], pixels[0]), "grid has batch size ", grid[0], " but guide has ",
            pixels[0], "; make them equal, or pass grid_index");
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

Shapes infer_forward(const Call& call) {
  const Shape& grid = call.shape("grid");
  Shape output = check_positions(call);
  check_grid(call, output);
  if (call.has("input")) {
    join_pixels(call, "input", kUnknown, output);
    output.dims.push_back(output_channels(call));
  } else if (grid.ranked) {
    output.dims.insert(output.dims.end(), grid.dims.begin() + 4, grid.dims.end());
  } else {
    output = Shape::unranked();
  }
  return {{"output", output}};
}

Shapes infer_backward(const Call& call) {
  const Shape output = infer_forward(call).at("output");
  require(call.shape("backprop").matches(output), "backprop has shape ", call.shape("backprop"),
          "; it must have the shape of the output, ", output);
  Shapes shapes;
  for (const char* name : {"grid", "guide", "input", "coords"}) {
    if (call.has(name)) shapes[concat(name, "_grad")] = call.shape(name);
  }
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

int64_t scratch_bytes(const Call& call, Device device) {
  const Problem problem(call);
  return device == Device::cpu ? bytes_of<CpuBuffers>(problem) : bytes_of<CudaBuffers>(problem);
}

const std::vector<std::string> kCommonAttributes = {"align_corners: bool = false",
                                                    "derivative: int = 0"};

struct Variant {
  bool apply, gradient;
  bool hdrnet;  // HDRnet's name and fixed inputs, so that graphs saved with its ops load
};

OpDescription describe(Variant variant) {
  OpDescription op{.name = concat(variant.hdrnet ? "" : "Fastops", "BilateralSlice",
                                  variant.apply ? "Apply" : "", variant.gradient ? "Grad" : ""),
                   .inputs = {{"grid", "T"}, {"guide", "T"}},
                   .attributes = kCommonAttributes,
                   .infer = variant.gradient ? infer_backward : infer_forward,
                   .scratch_bytes = scratch_bytes,
                   .cpu = variant.gradient ? backward_cpu : forward_cpu,
                   .cuda = FASTOPS_CUDA_ENTRY(variant.gradient ? backward_cuda : forward_cuda)};
  op.attributes.push_back(concat(kFloatTypes, variant.hdrnet ? " = DT_FLOAT" : ""));
  if (variant.apply) {
    op.inputs.push_back({"input", "T"});
    op.attributes.push_back("has_offset: bool = true");
  }
  if (variant.gradient) {
    for (const Argument& input : op.inputs) op.outputs.push_back({input.name + "_grad", "T"});
    op.inputs.push_back({"backprop", "T"});
  } else {
    op.outputs = {{"output", "T"}};
  }
  if (variant.hdrnet) return op;
  op.inputs.push_back({"coords", "T", Argument::optional});
  op.inputs.push_back({"grid_index", "Tindex", Argument::optional});
  op.attributes.push_back("Tindex: {int32, int64} = DT_INT64");
  op.waits = [](const Call& call) { return call.has("grid_index") && call.flag("validate"); };
  op.attributes.push_back("validate: bool = true");
  if (variant.gradient) op.outputs.push_back({"coords_grad", "T", Argument::optional, "coords"});
  return op;
}

OpDescription describe_splat() {
  OpDescription op{.name = "FastopsBilateralSplat",
                   .inputs = {{"values", "T"},
                              {"guide", "T"},
                              {"grid_height", "Tsize", Argument::size},
                              {"grid_width", "Tsize", Argument::size},
                              {"grid_depth", "Tsize", Argument::size},
                              {"coords", "T", Argument::optional}},
                   .outputs = {{"grid", "T"}},
                   .attributes = kCommonAttributes,
                   .infer = infer_splat,
                   .scratch_bytes = scratch_bytes,
                   .cpu = backward_cpu,
                   .cuda = FASTOPS_CUDA_ENTRY(backward_cuda)};
  op.attributes.insert(op.attributes.end(), {kFloatTypes, kSizeTypes});
  return op;
}

}  // namespace

std::vector<OpDescription> ops() {
  std::vector<OpDescription> list{describe_splat()};
  for (bool hdrnet : {false, true}) {
    for (bool apply : {false, true}) {
      for (bool gradient : {false, true}) list.push_back(describe({apply, gradient, hdrnet}));
    }
  }
  return list;
}

}  // namespace fastops::bilateral
