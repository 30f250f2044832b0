// A block's run of consecutive pixels, with the grid blended in y into shared memory once for all
// of them. Runs ignore the ends of rows and images, so they are aligned whatever the width.
#pragma once

#include "bilateral/cuda/plan.h"
#include "bilateral/sample.h"
#include "core/cuda/launch.cuh"

namespace fastops::bilateral {

// Reads the four corners that remain after the blend in y.
template <class A>
struct TableSampler {
  const Quad<A>* node;
  int x_step, z_step, row_quads;
  Tent<A> x, z;

  // The same as the dot product with the sample, in two thirds of the arithmetic.
  __device__ __forceinline__ A product(int row, int part, const Quad<A>& input) const {
    const Quad<A>* at = node + row * row_quads + part;
    const auto corner = [&](int step) { return dot(Quad<A>(at[step]), input); };
    return z.blend(x.blend(corner(0), corner(x_step)),
                   x.blend(corner(z_step), corner(x_step + z_step)));
  }

  __device__ __forceinline__ Sample<A> sample(int row, int part) const {
    const Quad<A>* at = node + row * row_quads + part;
    const Quad<A> a = at[0], b = at[x_step], c = at[z_step], d = at[x_step + z_step];
    Sample<A> s;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const A lower = x.blend(a[i], b[i]), upper = x.blend(c[i], d[i]);
      s.value[i] = z.blend(lower, upper);
      s.along_z[i] = upper - lower;
    }
    return s;
  }
};

// The table is [line][x][z][quad], less the nodes before the first pixel and after the last.
template <class T>
struct Run {
  using A = Computed<T>;
  const Sampling& p;
  const RunShape& shape;
  Quad<A>* table;
  int64_t first_pixel, first_line;
  int count, first_column, first_node;

  __device__ __forceinline__ Run(const Sampling& p, const RunShape& shape)
      : p(p), shape(shape), table(shared_memory<Quad<A>>()) {
    first_pixel = int64_t{blockIdx.x} * shape.pixels;
    count = min_of(p.pixels - first_pixel, shape.pixels);
    first_line = p.by_width.quotient(first_pixel);
    first_column = first_pixel - first_line * p.width;
    first_node = tent(p.x, A(first_column)).low;
  }

  // Where pixel `i` of the run falls in x; `line_node` counts the nodes of the lines before it.
  __device__ __forceinline__ Tent<A> across(int i, int& line_node) const {
    const int line = shape.by_width.quotient(first_column + i);
    line_node = line * p.x.nodes - first_node;
    return tent(p.x, A(first_column + i - line * p.width));
  }

  // The block must synchronise before it samples.
  __device__ __forceinline__ void blend(const void* bank) const {
    int line_node;
    const int last_node = across(count - 1, line_node).high;
    const int node_quads = p.z.nodes * p.quads(), grid_row = p.x.nodes * p.z.nodes * p.channels;
    const int64_t first_item = p.by_height.quotient(first_line);
    const int first_y = first_line - first_item * p.height;
#pragma unroll 4
    for (int i = threadIdx.x; i < (line_node + last_node + 1) * node_quads; i += blockDim.x) {
      const int node = shape.by_node_quads.quotient(i), within = i - node * node_quads;
      const int line = shape.by_x_nodes.quotient(first_node + node);
      const int quad = (first_node + node - line * p.x.nodes) * node_quads + within;
      const int row = shape.by_row_quads.quotient(quad), part = quad - row * p.row_quads;
      const int item = shape.by_height.quotient(first_y + line);
      const Tent<A> y = tent(p.y, A(first_y + line - item * p.height));
      const int64_t grid = p.grid_of(first_item + item);
      Quad<A> blended{A(NAN), A(NAN), A(NAN), A(NAN)};
      if (grid >= 0) {
        const T* from = static_cast<const T*>(bank) + grid * p.grid_elements() + row * p.columns;
        const Quad<A> lower = column_quad(p, from + y.low * grid_row, part);
        const Quad<A> upper = column_quad(p, from + y.high * grid_row, part);
#pragma unroll
        for (int j = 0; j < 4; ++j) blended[j] = y.blend(lower[j], upper[j]);
      }
      table[node * shape.x_stride + within] = blended;
    }
  }

  // The caller passes the quad counts so that they can be constants.
  __device__ __forceinline__ TableSampler<A> sampler(int i, A guide, int quads,
                                                     int row_quads) const {
    int line_node;
    const Tent<A> x = across(i, line_node), z = tent(p.z, finite(guide));
    return {table + (line_node + x.low) * shape.x_stride + z.low * quads,
            (x.high - x.low) * shape.x_stride,
            (z.high - z.low) * quads,
            row_quads,
            x,
            z};
  }
};

}  // namespace fastops::bilateral
