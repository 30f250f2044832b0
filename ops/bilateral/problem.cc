#include "bilateral/problem.h"

#include "core/scratch_limit.h"

namespace fastops::bilateral {
namespace {

Sampling sampling_of(const Call& call, const Shape& grid, bool apply) {
  const Tensor& guide = call.input("guide");
  const int height = guide.shape[1], width = guide.shape[2];
  const bool align = call.flag("align_corners");
  const bool has_coords = call.has("coords"), has_bank = call.has("grid_index");
  const auto spatial = [&](int nodes, int pixels) {
    return has_coords ? Axis::of_unit(nodes, align) : Axis::of_pixels(nodes, pixels, align);
  };
  const int channels = grid.elements(4, grid.rank());
  const int inputs = apply ? call.shape("input")[3] : 0;
  const int columns = apply ? inputs + call.flag("has_offset") : channels;
  const int rows = apply ? channels / columns : 1;
  return {.dtype = guide.dtype,
          .batch = guide.shape[0],
          .pixels = guide.shape.elements(),
          .grids = grid[0],
          .height = height,
          .width = width,
          .by_height = Divisor<int64_t>(height),
          .by_width = Divisor<int64_t>(width),
          .x = spatial(grid[2], width),
          .y = spatial(grid[1], height),
          .z = Axis::of_unit(grid[3], align),
          .align_corners = align,
          .derivative = static_cast<int>(call.integer("derivative")),
          .has_coords = has_coords,
          .has_bank = has_bank,
          .validate = has_bank && call.flag("validate"),
          .guide = guide.data,
          .coords = call.read("coords"),
          .grid_index = Indices(call, "grid_index"),
          .apply = apply,
          .rows = rows,
          .columns = columns,
          .channels = channels,
          .inputs = inputs,
          .outputs = apply ? rows : channels,
          .row_quads = ceil_div(columns, 4),
          .input = call.read("input"),
          .scratch_limit = scratch_limit(call)};
}

}  // namespace

Slice slice_of(const Call& call, bool apply) {
  return {sampling_of(call, call.shape("grid"), apply), call.read("grid"), call.write("output")};
}

SliceGrad slice_grad_of(const Call& call, bool apply) {
  const Splat to_grid{sampling_of(call, call.shape("grid"), apply), call.read("backprop"),
                      call.write("grid_grad")};
  return {to_grid, call.read("grid"), call.write("guide_grad"), call.write("input_grad"),
          call.write("coords_grad")};
}

Splat splat_of(const Call& call) {
  const Tensor& grid = call.outputs.at("grid");
  return {sampling_of(call, grid.shape, false), call.read("values"), grid.data};
}

}  // namespace fastops::bilateral
