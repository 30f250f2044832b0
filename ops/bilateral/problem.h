// Checked calls of the bilateral ops, as plain data that a kernel can take by value.
#pragma once

#include "bilateral/guide.h"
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

// What all the ops share: where each pixel falls in which grid, and what a node holds.
struct Sampling {
  const DType dtype;
  const int64_t batch, pixels, grids;
  const int height, width;
  const Divisor<int64_t> by_height, by_width;
  const Axis x, y, z;
  const bool align_corners;
  const int derivative;

  // Without coords, pixels lie on a lattice. Without a bank, item i reads grid i. A grid that
  // the batch shares is a bank with no index. Without a guide, kernels compute one from the input.
  const bool has_coords, has_bank, has_guide, validate, deterministic;
  const void *const guide, *const coords;
  const Indices grid_index;

  // A node holds a matrix of `rows` by `columns`, which slice-apply multiplies by `input`. That of
  // a plain slice has one row, and is the output itself.
  const bool apply;
  const int rows, columns, channels;
  const int inputs, outputs;  // channels of a pixel
  const int row_quads;        // columns, in fours
  const void* const input;

  const int64_t scratch_limit;

  // RGB to RGB with an offset, which has kernels of its own.
  bool rgb() const { return inputs == 3 && columns == 4 && rows == 3; }
  FASTOPS_INLINE int quads() const { return rows * row_quads; }
  FASTOPS_INLINE int nodes() const { return y.nodes * x.nodes * z.nodes; }
  FASTOPS_INLINE int grid_elements() const { return nodes() * channels; }
  // The grid that an item reads, or -1 if its index is outside the bank.
  FASTOPS_INLINE int64_t grid_of(int64_t item) const {
    if (!has_bank) return item;
    const int64_t index = grid_index ? grid_index[item] : 0;
    return in_range(index, grids) ? index : -1;
  }
  RangeRule bank_rule() const { return {"grid_index", grids, "grids", false}; }

  // A *table* is the blend of the two grid rows around an image row, which its pixels share.
  bool allows_table() const {
    return !has_coords && !derivative && x.nodes <= min_of(width, 1 << 16);
  }
  double table_nodes_per_pixel() const { return 1.0 * x.nodes * z.nodes / max_of(width, 1); }
  // A bound on the nodes, counted row after row, that `run` consecutive pixels then touch.
  int64_t nodes_under(int64_t run) const { return run * x.nodes / max_of(width, 1) + 6; }
};

// Slice and slice-apply.
struct Slice : Sampling {
  const void* const grid;
  void* const output;
};

// Slice-apply of an RGB image of any type. `dtype` is that of the grid, in which it is computed.
struct ApplyBilateralGrid : Slice {
  const DType image_dtype;
  const Guide colour_guide;
};

// Splat is the gradient of a slice in its grid, so its values are `backprop` here.
struct Splat : Sampling {
  const void* const backprop;
  void* const grid_grad;
};

// Every gradient of a slice: a splat for the grid's, and the others pixel by pixel. Without
// a guide it is that of ApplyBilateralGrid by luma, and the guide's gradient goes into the input's.
struct SliceGrad : Splat {
  const void* const grid;
  void *const guide_grad, *const input_grad, *const coords_grad;
};

// `apply` says whether the op is slice-apply.
Slice slice_of(const Call& call, bool apply);
SliceGrad slice_grad_of(const Call& call, bool apply);
Splat splat_of(const Call& call);
ApplyBilateralGrid apply_bilateral_grid_of(const Call& call);
ApplyBilateralGrid apply_hdrnet_of(const Call& call);
SliceGrad apply_bilateral_grid_grad_of(const Call& call);

}  // namespace fastops::bilateral
