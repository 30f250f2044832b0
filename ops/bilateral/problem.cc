#include "bilateral/problem.h"

#include "core/scratch_limit.h"

namespace fastops::bilateral {
namespace {

// Which of an op's inputs are what.
enum class Form { slice, slice_apply, image };

Sampling sampling_of(const Call& call, const Tensor& grid_tensor, Form form) {
  const bool apply = form != Form::slice, has_guide = form != Form::image;
  const char* input = has_guide ? "input" : "image";
  const Shape &grid = grid_tensor.shape, &pixels = call.shape(has_guide ? "guide" : "image");
  const int height = pixels[1], width = pixels[2];
  const bool align = call.flag("align_corners");
  const bool has_coords = call.has("coords"), has_index = call.has("grid_index");
  const auto spatial = [&](int nodes, int pixels) {
    return has_coords ? Axis::of_unit(nodes, align) : Axis::of_pixels(nodes, pixels, align);
  };
  const int channels = grid.elements(4, grid.rank());
  const int inputs = apply ? call.shape(input)[3] : 0;
  const int columns = apply ? inputs + (!has_guide || call.flag("has_offset")) : channels;
  const int rows = apply ? channels / columns : 1;
  return {.dtype = grid_tensor.dtype,
          .batch = pixels[0],
          .pixels = pixels.elements(0, 3),
          .grids = grid[0],
          .height = height,
          .width = width,
          .by_height = Divisor<int64_t>(height),
          .by_width = Divisor<int64_t>(width),
          .x = spatial(grid[2], width),
          .y = spatial(grid[1], height),
          .z = Axis::of_unit(grid[3], align),
          .align_corners = align,
          .derivative = has_guide ? static_cast<int>(call.integer("derivative")) : 0,
          .has_coords = has_coords,
          .has_bank = has_index || grid[0] != pixels[0],
          .has_guide = has_guide,
          .validate = has_index && call.flag("validate"),
          .deterministic = call.deterministic,
          .guide = call.read("guide"),
          .coords = call.read("coords"),
          .grid_index = Indices(call, "grid_index"),
          .apply = apply,
          .rows = rows,
          .columns = columns,
          .channels = channels,
          .inputs = inputs,
          .outputs = apply ? rows : channels,
          .row_quads = ceil_div(columns, 4),
          .input = call.read(input),
          .scratch_limit = scratch_limit(call)};
}

Slice forward(const Call& call, Form form) {
  return {sampling_of(call, call.input("grid"), form), call.read("grid"), call.write("output")};
}

SliceGrad backward(const Call& call, Form form) {
  const Splat to_grid{sampling_of(call, call.input("grid"), form), call.read("backprop"),
                      call.write("grid_grad")};
  return {to_grid, call.read("grid"), call.write("guide_grad"),
          call.write(form == Form::image ? "image_grad" : "input_grad"), call.write("coords_grad")};
}

ApplyBilateralGrid guided_by(const Call& call, const Guide& guide) {
  check_unit_dtype(call, "grid");
  return {forward(call, Form::image), call.input("image").dtype, guide};
}

}  // namespace

Slice slice_of(const Call& call, bool apply) {
  return forward(call, apply ? Form::slice_apply : Form::slice);
}

SliceGrad slice_grad_of(const Call& call, bool apply) {
  return backward(call, apply ? Form::slice_apply : Form::slice);
}

Splat splat_of(const Call& call) {
  const Tensor& grid = call.outputs.at("grid");
  return {sampling_of(call, grid, Form::slice), call.read("values"), grid.data};
}

ApplyBilateralGrid apply_bilateral_grid_of(const Call& call) { return guided_by(call, {}); }

ApplyBilateralGrid apply_hdrnet_of(const Call& call) {
  const bool curves = call.has("knots");
  return guided_by(call, {.kind = curves ? GuideKind::curves : GuideKind::pointwise,
                          .units = static_cast<int>(call.shape("bias")[0]),
                          .knots = curves ? static_cast<int>(call.shape("knots")[1]) : 1,
                          .kernel = call.read("kernel"),
                          .bias = call.read("bias"),
                          .curves = call.read("knots"),
                          .output_kernel = call.read("output_kernel"),
                          .output_bias = call.read("output_bias")});
}

SliceGrad apply_bilateral_grid_grad_of(const Call& call) { return backward(call, Form::image); }

}  // namespace fastops::bilateral
