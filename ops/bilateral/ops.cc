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

template <bool kApply>
Shapes infer_slice_grad(const Call& call) {
  const Shape output = infer_slice<kApply>(call).at("output");
  require(call.shape("backprop").matches(output), "backprop has shape ", call.shape("backprop"),
          "; it must have the shape of the output, ", output);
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

int64_t scratch_bytes(const Slice& p, Device device) {
  return device == Device::cpu ? bytes_of<CpuBuffers>(p, plan_on_cpu(p)) : 0;
}

int64_t scratch_bytes(const Splat& p, Device device) {
  if (device == Device::cpu) return bytes_of<CpuSumBuffers>(p, plan_on_cpu(p));
  const CudaSumPlan plan = plan_sums_on_gpu(p);
  return plan.sorts() ? bytes_of<SortBuffers>(p, plan.pieces)
                      : bytes_of<TileBuffers>(p, plan.tiling);
}

// The start of a description, for an op whose struct `kBuild(call, kArguments...)` gives.
template <auto kBuild, auto... kArguments>
OpDescription with_entries(Shapes (*infer)(const Call&)) {
  return {.attributes = {"align_corners: bool = false", "derivative: int = 0"},
          .infer = infer,
          .scratch_bytes =
              [](const Call& call, Device device) {
                return scratch_bytes(kBuild(call, kArguments...), device);
              },
          .cpu =
              [](const Call& call, const Threads& threads) {
                run_on_cpu(kBuild(call, kArguments...), call.scratch, threads);
              },
          .cuda = FASTOPS_CUDA_ENTRY(([](const Call& call, Stream stream) {
            run_on_cuda(kBuild(call, kArguments...), call.scratch, stream);
          }))};
}

// With `hdrnet` it has HDRnet's name and fixed inputs, so that graphs saved with its ops load.
template <bool kApply>
OpDescription describe_slice(bool gradient, bool hdrnet) {
  OpDescription op = gradient ? with_entries<slice_grad_of, kApply>(infer_slice_grad<kApply>)
                              : with_entries<slice_of, kApply>(infer_slice<kApply>);
  op.name = concat(hdrnet ? "" : "Fastops", "BilateralSlice", kApply ? "Apply" : "",
                   gradient ? "Grad" : "");
  op.inputs = {{"grid", "T"}, {"guide", "T"}};
  op.attributes.push_back(concat(kFloatTypes, hdrnet ? " = DT_FLOAT" : ""));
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
  if (hdrnet) return op;
  op.inputs.push_back({"coords", "T", Argument::optional});
  op.inputs.push_back({"grid_index", "Tindex", Argument::optional});
  op.attributes.push_back("Tindex: {int32, int64} = DT_INT64");
  op.waits = [](const Call& call) { return call.has("grid_index") && call.flag("validate"); };
  op.attributes.push_back("validate: bool = true");
  if (gradient) op.outputs.push_back({"coords_grad", "T", Argument::optional, "coords"});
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
  op.attributes.insert(op.attributes.end(), {kFloatTypes, kSizeTypes});
  return op;
}

}  // namespace

std::vector<OpDescription> ops() {
  std::vector<OpDescription> list{describe_splat()};
  for (bool hdrnet : {false, true}) {
    for (const auto describe : {describe_slice<false>, describe_slice<true>}) {
      for (bool gradient : {false, true}) list.push_back(describe(gradient, hdrnet));
    }
  }
  return list;
}

}  // namespace fastops::bilateral
