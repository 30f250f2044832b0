// The arithmetic of one pixel, for both devices. Channels move four at a time, as a quad.
#pragma once

#include "bilateral/problem.h"
#include "core/pack.h"

namespace fastops::bilateral {

template <class A>
using Quad = Pack<A, 4>;

// Linear interpolation between two nodes: keep * low + mix * (high - low). In this form equal
// nodes have a slope of exactly 0.
template <class A>
struct Tent {
  int low, high;
  A keep, mix;
  A slope;  // d(mix) / d(coordinate), on the right of a kink

  FASTOPS_INLINE A blend(A a, A b) const { return keep * a + mix * (b - a); }
  FASTOPS_INLINE A weight(int upper) const { return upper ? mix : keep - mix; }
  FASTOPS_INLINE int node(int upper) const { return upper ? high : low; }
};

template <class A>
FASTOPS_INLINE A position(const Axis& axis, A coordinate) {
  return std::fma(coordinate, axis.scale.as<A>(), axis.bias.as<A>());
}

// A NaN coordinate gives node 0 and NaN weights.
template <class A>
FASTOPS_INLINE Tent<A> tent(const Axis& axis, A coordinate) {
  const A free = position(axis, coordinate);
  const A inside = clamp(free, 0, axis.nodes - 1);
  const int low = min_of(static_cast<int>(inside > 0 ? inside : A(0)), axis.nodes - 1);
  const A slope = free >= 0 ? axis.scale.as<A>() : inside;
  return {low, min_of(low + 1, axis.nodes - 1), 1, inside - low, slope};
}

// An axis of one aligned node has scale 0, which would turn infinity into NaN.
template <class A>
FASTOPS_INLINE A finite(A coordinate) {
  return clamp(coordinate, -1, 2);
}

template <class A>
FASTOPS_INLINE Tent<A> differentiated(Tent<A> tent, bool differentiate) {
  if (!differentiate) return tent;
  return {tent.low, tent.high, 0, tent.low == tent.high ? 0 * tent.slope : tent.slope, 0};
}

// The first `count` lanes of a quad; the others are 0. `whole` promises four aligned elements.
template <class T>
FASTOPS_INLINE Quad<Computed<T>> read_quad(const T* from, int count, bool whole) {
#ifdef __CUDA_ARCH__
  if (whole) return load_widened<4>(from);
#endif
  Quad<Computed<T>> quad;
  FASTOPS_UNROLL
  for (int i = 0; i < 4; ++i) quad[i] = i < count ? widen(from[i]) : 0;
  return quad;
}

template <class T>
FASTOPS_INLINE void write_quad(T* to, const Quad<Computed<T>>& quad, int count, bool whole) {
#ifdef __CUDA_ARCH__
  if (whole) return store_pack(to, quad);
#endif
  FASTOPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (i < count) to[i] = convert<T>(quad[i]);
  }
}

// Quad `part` of a matrix row, or of a pixel that has one channel for each column.
template <class T>
FASTOPS_INLINE Quad<Computed<T>> column_quad(const Sampling& p, const T* row, int part) {
  return read_quad(row + 4 * part, p.columns - 4 * part, p.columns % 4 == 0);
}

// Quad `part` of the vector that the matrix multiplies: the input, then 1 for the offset.
template <class T>
FASTOPS_INLINE Quad<Computed<T>> input_quad(const Sampling& p, const T* input, int part) {
  Quad<Computed<T>> quad;
  FASTOPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int column = 4 * part + i;
    quad[i] = column < p.inputs ? widen(input[column]) : Computed<T>(column < p.columns);
  }
  return quad;
}

// The gradient of the loss with respect to one quad of a pixel's sliced matrix.
template <class T>
FASTOPS_INLINE Quad<Computed<T>> matrix_grad(const Sampling& p, const T* input, const T* backprop,
                                             int row, int part) {
  if (!p.apply) return column_quad(p, backprop, part);
  Quad<Computed<T>> quad = input_quad(p, input, part);
  const Computed<T> factor = widen(backprop[row]);
  FASTOPS_UNROLL
  for (int i = 0; i < 4; ++i) quad[i] *= factor;
  return quad;
}

template <class A>
FASTOPS_INLINE A dot(const Quad<A>& a, const Quad<A>& b) {
  return a[3] * b[3] + a[2] * b[2] + a[1] * b[1] + a[0] * b[0];
}

// A CPU's compiler needs the vector type to keep a quad in one register.
template <class A>
FASTOPS_INLINE void add_scaled(Quad<A>& sums, A weight, const Quad<A>& values) {
#ifdef __CUDACC__
  const Quad<A> a = sums, b = values;
  sums = {a[0] + weight * b[0], a[1] + weight * b[1], a[2] + weight * b[2], a[3] + weight * b[3]};
#else
  using Vector [[gnu::vector_size(sizeof(Quad<A>)), gnu::aligned(kAlignment), gnu::may_alias]] = A;
  reinterpret_cast<Vector&>(sums) += weight * reinterpret_cast<const Vector&>(values);
#endif
}

// One quad of a sliced matrix, and its steps between neighbouring nodes along each axis.
template <class A>
struct Sample {
  Quad<A> value, along_z, along_x, along_y;
};

// Where a pixel falls.
template <class T>
struct Located {
  using A = Computed<T>;
  const Sampling& p;
  int64_t grid;  // -1 for none
  Tent<A> x, y, z;

  FASTOPS_INLINE Located(const Sampling& p, int64_t pixel)
      : Located(p, pixel,
                p.has_guide ? widen(static_cast<const T*>(p.guide)[pixel])
                            : luma(static_cast<const T*>(p.input) + 3 * pixel)) {}

  FASTOPS_INLINE Located(const Sampling& p, int64_t pixel, A guide) : p(p) {
    const int64_t line = p.by_width.quotient(pixel), item = p.by_height.quotient(line);
    const T* coords = static_cast<const T*>(p.coords);
    const A across =
        p.has_coords ? finite(widen(coords[2 * pixel])) : A(int(pixel - line * p.width));
    const A down =
        p.has_coords ? finite(widen(coords[2 * pixel + 1])) : A(int(line - item * p.height));
    grid = p.grid_of(item);
    x = differentiated(tent(p.x, across), p.derivative & kAlongX);
    y = differentiated(tent(p.y, down), p.derivative & kAlongY);
    z = differentiated(tent(p.z, finite(guide)), p.derivative & kAlongZ);
  }

  // A corner's bits 2, 1 and 0 choose the upper node in y, x and z.
  FASTOPS_INLINE int node(int corner) const {
    return (y.node(corner & 4) * p.x.nodes + x.node(corner & 2)) * p.z.nodes + z.node(corner & 1);
  }
  FASTOPS_INLINE A weight(int corner) const {
    return y.weight(corner & 4) * x.weight(corner & 2) * z.weight(corner & 1);
  }
};

// Reads all eight corners of a pixel from the grid itself.
template <class T>
struct CornerSampler : Located<T> {
  using A = Computed<T>;
  using Located<T>::p, Located<T>::grid, Located<T>::x, Located<T>::y, Located<T>::z;
  const T* bank;

  FASTOPS_INLINE CornerSampler(const Located<T>& located, const void* bank)
      : Located<T>(located), bank(static_cast<const T*>(bank)) {}

  FASTOPS_INLINE A product(int row, int part, const Quad<A>& input) const {
    return dot(sample(row, part).value, input);
  }

  FASTOPS_INLINE Sample<A> sample(int row, int part) const {
    Quad<A> corners[8];
    FASTOPS_UNROLL
    for (int corner = 0; corner < 8; ++corner) {
      corners[corner] = {A(NAN), A(NAN), A(NAN), A(NAN)};
      if (grid < 0) continue;
      const T* nodes = bank + grid * p.grid_elements();
      corners[corner] =
          column_quad(p, nodes + this->node(corner) * p.channels + row * p.columns, part);
    }
    Sample<A> s;
    FASTOPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto in_y = [&](int at) { return y.blend(corners[at][i], corners[at + 4][i]); };
      const auto step_y = [&](int at) { return corners[at + 4][i] - corners[at][i]; };
      const A lower = x.blend(in_y(0), in_y(2)), upper = x.blend(in_y(1), in_y(3));
      s.value[i] = z.blend(lower, upper);
      s.along_z[i] = upper - lower;
      s.along_x[i] = z.blend(in_y(2) - in_y(0), in_y(3) - in_y(1));
      s.along_y[i] = z.blend(x.blend(step_y(0), step_y(2)), x.blend(step_y(1), step_y(3)));
    }
    return s;
  }
};

// The output of a pixel comes in units: a channel of slice-apply, or a quad of a plain slice.
FASTOPS_INLINE int output_units(const Sampling& p) { return p.apply ? p.rows : p.row_quads; }

template <class T, class Sampler>
FASTOPS_INLINE void write_output(const Sampling& p, const Sampler& sampler, const T* input,
                                 T* output, int unit) {
  if (!p.apply) {
    write_quad(output + 4 * unit, sampler.sample(0, unit).value, p.columns - 4 * unit,
               p.columns % 4 == 0);
    return;
  }
  Computed<T> sum = 0;
  for (int part = 0; part < p.row_quads; ++part) {
    sum += sampler.product(unit, part, input_quad(p, input, part));
  }
  output[unit] = convert<T>(sum);
}

// The gradients of the guide, the input and the coordinates. `input` and `backprop` are the
// pixel's.
template <class T, class Sampler>
FASTOPS_INLINE void write_pixel_grads(const SliceGrad& p, const Sampler& sampler, const T* input,
                                      const T* backprop, int64_t pixel) {
  using A = Computed<T>;
  constexpr bool kFromCorners = std::is_same_v<Sampler, CornerSampler<T>>;
  A along_z = 0, along_x = 0, along_y = 0;
  for (int part = 0; part < p.row_quads; ++part) {
    Quad<A> input_grad{};
    for (int row = 0; row < p.rows; ++row) {
      const Sample<A> s = sampler.sample(row, part);
      const Quad<A> grad = matrix_grad(p, input, backprop, row, part);
      along_z += dot(s.along_z, grad);
      if constexpr (kFromCorners) along_x += dot(s.along_x, grad), along_y += dot(s.along_y, grad);
      FASTOPS_UNROLL
      for (int i = 0; i < 4; ++i) input_grad[i] += s.value[i] * widen(backprop[row]);
    }
    if (p.inputs == 0) continue;
    if (kFromCorners && !p.has_guide) {  // RGB is one part, so the sum along z is complete
      FASTOPS_UNROLL
      for (int i = 0; i < 3; ++i) input_grad[i] += along_z * sampler.z.slope * A(luma_weight(i));
    }
    write_quad(static_cast<T*>(p.input_grad) + pixel * p.inputs + 4 * part, input_grad,
               p.inputs - 4 * part, false);
  }
  if (p.has_guide) static_cast<T*>(p.guide_grad)[pixel] = convert<T>(along_z * sampler.z.slope);
  if constexpr (kFromCorners) {
    if (!p.has_coords) return;
    static_cast<T*>(p.coords_grad)[2 * pixel] = convert<T>(along_x * sampler.x.slope);
    static_cast<T*>(p.coords_grad)[2 * pixel + 1] = convert<T>(along_y * sampler.y.slope);
  }
}

// kRows channels of one pixel of an ApplyBilateralGrid, from all eight corners.
template <int kRows = 3, class A>
FASTOPS_INLINE void apply_corners(const ApplyBilateralGrid& p, int64_t pixel, A guide,
                                  const A* colour, A* result, int first_row = 0) {
  const CornerSampler<A> sampler({p, pixel, guide}, p.grid);
  FASTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    result[row] = sampler.product(first_row + row, 0, {colour[0], colour[1], colour[2], 1});
  }
}

template <class T>
FASTOPS_INLINE T* output_of(const Slice& p, int64_t pixel) {
  return static_cast<T*>(p.output) + pixel * p.outputs;
}

// One grid of a Slice or a SliceGrad.
template <class T, class Op>
FASTOPS_INLINE const T* grid_in(const Op& p, int64_t grid) {
  return static_cast<const T*>(p.grid) + grid * p.grid_elements();
}

// A pixel's channels in one of the call's tensors.
template <class T>
FASTOPS_INLINE const T* pixel_in(const void* tensor, int64_t pixel, int channels) {
  return static_cast<const T*>(tensor) + pixel * channels;
}

}  // namespace fastops::bilateral
