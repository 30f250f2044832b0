// RGB slice-apply with a pixel in each lane of a vector.
//
// The table is [coefficient][x][z]. Neighbouring pixels mostly lie within three cells of each other
// in z, so a load of four nodes and a shuffle do the work of a gather. Pixels outside that *window*
// wait for another pass.
#pragma once

#include "bilateral/cpu/run.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {

template <class A>
constexpr bool kHasLanes = std::is_same_v<A, float> && HWY_MAX_BYTES >= 32;

template <class A>
class Lanes;

#if HWY_MAX_BYTES >= 32
template <>
class Lanes<float> {
  using Rgb = Planes<float>;
  using D = Rgb::D;
  using V = hn::Vec<D>;
  using Ints = hn::RebindToSigned<D>;
  static constexpr int kLanes = Rgb::kLanes;

 public:
  // Takes a run that has been located.
  template <class T>
  Lanes(Run<float>& run, int count, const T* grid)
      : run_(run), count_(count), stride_(run.nodes * run.x_stride), table_(run.table + 1) {
    const T *lower = grid + run.grid_row(run.y.low), *upper = grid + run.grid_row(run.y.high);
    const Tent<float> down = run.y;
    float* to = table_;
    for (int x = 0; x < run.nodes; ++x) {
      for (int z = 0; z < run.x_stride; ++z, ++to) {
        const T *below = lower + run.grid_node(x, z) * 12, *above = below + (upper - lower);
        float blended[12];
        for (int i = 0; i < 12; ++i) blended[i] = down.blend(widen(below[i]), widen(above[i]));
        for (int64_t i = 0; i < 12; ++i) to[i * stride_] = blended[i];
      }
    }
  }

  HWY_NOINLINE void slice(const float* input, float* output) const {
    for (int64_t i = 0; i < count_; i += kLanes) {
      Rgb colour = Rgb::load(input + 3 * i, count_ - i);
      const V right = hn::LoadU(D(), run_.mix_x + i), left = hn::Set(D(), 1) - right;
      const V up = hn::LoadU(D(), run_.mix_z + i), down = hn::Set(D(), 1) - up;
      const V weights[4] = {left * down, right * down, left * up, right * up};
      Rgb result = Rgb::zero();
      for_windows(i, [&](const Window& window) HWY_ATTR {
        FASTOPS_UNROLL
        for (int row = 0; row < 3; ++row) {
          V sum = hn::Zero(D());
          FASTOPS_UNROLL
          for (int column = 3; column >= 0; --column) {
            const Corners c = corners(window, 4 * row + column);
            const V value =
                hn::MulAdd(c.of[3], weights[3],
                           hn::MulAdd(c.of[2], weights[2],
                                      hn::MulAdd(c.of[1], weights[1], c.of[0] * weights[0])));
            sum = column < 3 ? hn::MulAdd(value, colour.of[column], sum) : value;
          }
          result.of[row] = hn::IfThenElse(window.inside, sum, result.of[row]);
        }
      });
      result.store(output + 3 * i, count_ - i);
    }
  }

  // Leaves the guide's gradient in the run's guide buffer, and adds the grid's to `sums`.
  HWY_NOINLINE void backward(const float* input, const float* backprop, float* input_grad,
                             double* sums) const {
    Factors factors;
    for (int64_t i = 0; i < count_; i += kLanes) {
      Rgb colour = Rgb::load(input + 3 * i, count_ - i);
      Rgb grad = Rgb::load(backprop + 3 * i, count_ - i);
      const V right = hn::LoadU(D(), run_.mix_x + i), left = hn::Set(D(), 1) - right;
      const V up = hn::LoadU(D(), run_.mix_z + i);
      factors.set(i, colour, grad, left, right, up);
      Rgb to_input = Rgb::zero();
      V to_guide = up;
      for_windows(i, [&](const Window& window) HWY_ATTR {
        V along_z = hn::Zero(D());
        FASTOPS_UNROLL
        for (int column = 3; column >= 0; --column) {
          V lower = hn::Zero(D()), step = lower;
          FASTOPS_UNROLL
          for (int row = 0; row < 3; ++row) {
            const Corners c = corners(window, 4 * row + column);
            const V below = hn::MulAdd(c.of[1], right, c.of[0] * left);
            lower = hn::MulAdd(below, grad.of[row], lower);
            step =
                hn::MulAdd(hn::MulAdd(c.of[3], right, c.of[2] * left) - below, grad.of[row], step);
          }
          along_z = column < 3 ? hn::MulAdd(step, colour.of[column], along_z) : step;
          if (column == 3) continue;
          to_input.of[column] =
              hn::IfThenElse(window.inside, hn::MulAdd(up, step, lower), to_input.of[column]);
        }
        to_guide = hn::IfThenElse(window.inside, along_z, to_guide);
      });
      to_guide *= hn::LoadU(D(), run_.slope_z + i);
      hn::StoreU(to_guide, D(), run_.guide_buffer + i);
      FASTOPS_UNROLL
      for (int c = 0; c < 3; ++c) {
        if (run_.p.has_guide) break;
        to_input.of[c] = hn::MulAdd(to_guide, hn::Set(D(), luma_weight(c)), to_input.of[c]);
      }
      to_input.store(input_grad + 3 * i, count_ - i);
    }
    splat(factors);
    add_to(sums);
  }

 private:
  struct Window {
    const float* nodes;
    hn::Vec<Ints> lower, upper;  // the bytes of each pixel's two nodes in z
    hn::Mask<D> inside;
  };

  // Bit 0 of the index is for the upper node in x, and bit 1 in z.
  struct Corners {
    V of[4];
  };

  // A pixel adds the outer product of these to its cell's gradient.
  struct Factors {
    HWY_ALIGN float across[2][4 * kRun];  // its colour and 1, times each weight in x
    HWY_ALIGN float rows[6][kRun + 16];   // its backprop, times each weight in z

    HWY_INLINE void set(int i, const Rgb& colour, const Rgb& grad, V left, V right, V up) {
      FASTOPS_UNROLL
      for (int side = 0; side < 2; ++side) {
        const V x = side ? right : left, z = side ? up : hn::Set(D(), 1) - up;
        hn::StoreInterleaved4(colour.of[0] * x, colour.of[1] * x, colour.of[2] * x, x, D(),
                              across[side] + 4 * i);
        FASTOPS_UNROLL
        for (int row = 0; row < 3; ++row) {
          hn::Store(grad.of[row] * z, D(), rows[3 * side + row] + i);
        }
      }
    }
  };

  // Calls `body` with windows that between them hold the vector of pixels from `first` on.
  template <class Body>
  HWY_INLINE void for_windows(int first, Body body) const {
    const Ints ints;
    const auto offsets = hn::LoadU(ints, run_.offset + first);
    auto waiting = hn::FirstN(ints, count_ - first);
    int lane = 0;
    do {
      const int base = run_.offset[first + lane] - 1;
      const auto node = offsets - hn::Set(ints, base);
      const auto inside = hn::And(node > hn::Set(ints, -1), node < hn::Set(ints, 3));
      const auto lower = node * hn::Set(ints, 0x04040404) + hn::Set(ints, 0x03020100);
      body(Window{table_ + base, lower, lower + hn::Set(ints, 0x04040404),
                  hn::RebindMask(D(), inside)});
      waiting = hn::AndNot(inside, waiting);
      lane = hn::FindFirstTrue(ints, waiting);
    } while (lane >= 0);
  }

  HWY_INLINE Corners corners(const Window& window, int coefficient) const {
    const float* nodes = window.nodes + coefficient * stride_;
    const V left = hn::LoadDup128(D(), nodes), right = hn::LoadDup128(D(), nodes + run_.x_stride);
    return {pick(left, window.lower), pick(right, window.lower), pick(left, window.upper),
            pick(right, window.upper)};
  }

  static HWY_INLINE V pick(V nodes, hn::Vec<Ints> bytes) {
    return hn::BitCast(D(), hn::TableLookupBytes(hn::BitCast(Ints(), nodes), bytes));
  }

  // The table's gradient is [cell in x][z][row][left or right node][column].
  void splat(const Factors& factors) const {
    const hn::FixedTag<float, 8> d;
    const hn::Half<decltype(d)> quad;
    float* cells = run_.table_grad;
    const int* offsets = run_.offset;
    std::fill_n(cells, 24 * stride_, 0.0f);
    const auto add = [&](int64_t i) HWY_ATTR {
      const auto across = hn::Combine(d, hn::Load(quad, factors.across[1] + 4 * i),
                                      hn::Load(quad, factors.across[0] + 4 * i));
      float* to = cells + 24 * offsets[i];
      FASTOPS_UNROLL
      for (int row = 0; row < 6; ++row, to += 8) {
        hn::StoreU(hn::MulAdd(across, hn::Set(d, factors.rows[row][i]), hn::LoadU(d, to)), d, to);
      }
    };
    // Neighbours share a cell, and would each wait for the last one's stores. The halves do not.
    const int64_t half = count_ / 2;
    for (int64_t i = 0; i < half; ++i) add(i), add(half + i);
    if (count_ % 2) add(count_ - 1);
  }

  void add_to(double* sums) const {
    const hn::FixedTag<double, 4> d;
    const hn::Rebind<float, decltype(d)> quad;
    const double mix = run_.y.mix;
    double *lower = sums + run_.grid_row(run_.y.low), *upper = sums + run_.grid_row(run_.y.high);
    const float* cell = run_.table_grad;
    for (int x = 0; x < run_.nodes; ++x) {
      for (int z = 0; z < run_.x_stride; ++z) {
        const int node = run_.grid_node(x, z) * 12;
        for (int at = node; at < node + 12; at += 4, cell += 8) {
          auto sum = hn::LoadU(quad, cell);
          if (x > 0) sum += hn::LoadU(quad, cell - 24 * run_.x_stride + 4);
          const auto wide = hn::PromoteTo(d, sum);
          hn::StoreU(hn::MulAdd(wide, hn::Set(d, 1 - mix), hn::LoadU(d, lower + at)), d,
                     lower + at);
          hn::StoreU(hn::MulAdd(wide, hn::Set(d, mix), hn::LoadU(d, upper + at)), d, upper + at);
        }
      }
    }
  }

  Run<float>& run_;
  const int64_t count_, stride_;
  float* const table_;  // a window may begin one node before it
};
#endif

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
