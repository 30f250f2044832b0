// A checked call of any bilateral op, as plain data that a kernel can take by value.
#pragma once

#include "core/divisor.h"
#include "core/indices.h"

namespace fastops::bilateral {

// Bits of the `derivative` attribute. An op with one set interpolates the slope along that axis in
// place of the value, which closes the family under differentiation.
enum Derivative { kAlongZ = 1, kAlongX = 2, kAlongY = 4 };

// Maps a pixel number, or a value in [0, 1], to a position among `nodes` grid nodes.
struct Axis {
  int nodes = 1;
  Real scale, bias;

  static Axis of_unit(int nodes, bool align) {
    return align ? Axis{nodes, nodes - 1.0, 0.0} : Axis{nodes, 1.0 * nodes, -0.5};
  }
  static Axis of_pixels(int nodes, int pixels, bool align) {
    if (align) return {nodes, pixels > 1 ? (nodes - 1.0) / (pixels - 1) : 0.0, 0.0};
    const double scale = 1.0 * nodes / max_of(pixels, 1);
    return {nodes, scale, 0.5 * scale - 0.5};
  }
};

struct Problem {
  DType dtype;
  int64_t batch, pixels, grids;
  int height, width;
  Divisor<int64_t> by_height, by_width;
  Axis x, y, z;
  bool align_corners;
  int derivative;

  // A node holds a matrix of `rows` by `columns`. A plain slice has one row, and no input.
  bool apply;
  int rows, columns, channels;
  int inputs, outputs;  // channels of a pixel
  int row_quads;        // columns, in fours

  const void *grid, *guide, *input, *coords, *backprop;
  Indices grid_index;
  void *output, *grid_grad, *guide_grad, *input_grad, *coords_grad;

  explicit Problem(const Call& call) {
    const bool splat = call.has("values");
    const Shape& image = call.shape("guide");
    const Shape& bank = splat ? call.outputs.at("grid").shape : call.shape("grid");
    dtype = call.input("guide").dtype;
    batch = image[0], height = image[1], width = image[2], pixels = image.elements();
    grids = bank[0];
    by_height = Divisor<int64_t>(height), by_width = Divisor<int64_t>(width);

    align_corners = call.flag("align_corners");
    derivative = call.integer("derivative");
    const auto spatial = [&](int nodes, int extent) {
      return call.has("coords") ? Axis::of_unit(nodes, align_corners)
                                : Axis::of_pixels(nodes, extent, align_corners);
    };
    y = spatial(bank[1], height), x = spatial(bank[2], width);
    z = Axis::of_unit(bank[3], align_corners);

    apply = call.has("input");
    channels = bank.elements(4, bank.rank());
    inputs = apply ? call.shape("input")[3] : 0;
    columns = apply ? inputs + call.flag("has_offset") : channels;
    rows = apply ? channels / columns : 1;
    outputs = apply ? rows : channels;
    row_quads = ceil_div(columns, 4);

    grid = call.read("grid"), guide = call.read("guide"), input = call.read("input");
    coords = call.read("coords"), backprop = call.read(splat ? "values" : "backprop");
    grid_index = Indices(call, "grid_index");
    output = call.write("output"), grid_grad = call.write(splat ? "grid" : "grid_grad");
    guide_grad = call.write("guide_grad"), input_grad = call.write("input_grad");
    coords_grad = call.write("coords_grad");
    is_backward = splat || call.has("backprop");
    validate = grid_index && call.flag("validate");
  }

  bool is_backward, validate;

  // RGB to RGB with an offset, which has kernels of its own.
  bool rgb() const { return inputs == 3 && columns == 4 && rows == 3; }
  FASTOPS_INLINE int quads() const { return rows * row_quads; }
  FASTOPS_INLINE int nodes() const { return y.nodes * x.nodes * z.nodes; }
  FASTOPS_INLINE int grid_elements() const { return nodes() * channels; }
  // The grid that an item reads, or -1 if its index is outside the bank.
  FASTOPS_INLINE int64_t grid_of(int64_t item) const {
    if (!grid_index) return item;
    const int64_t index = grid_index[item];
    return in_range(index, grids) ? index : -1;
  }
  RangeRule bank_rule() const { return {"grid_index", grids, "grids", false}; }

  // Whether the pixels of a row can share one blend of two grid rows.
  bool rows_share_nodes() const {
    return !coords && !derivative && x.nodes <= min_of(width, 1 << 16) &&
           int64_t{x.nodes} * z.nodes <= 16 * int64_t{width};
  }
  // A bound on the nodes, counted row after row, that `run` consecutive pixels then touch.
  int64_t nodes_under(int64_t run) const { return run * x.nodes / max_of(width, 1) + 6; }
};

}  // namespace fastops::bilateral
