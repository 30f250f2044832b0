// The guides that a kernel computes from a pixel's colour.
#pragma once

#include "bilateral/colours.h"
#include "core/pack.h"

namespace fastops::bilateral {

// HDRnet's two have *units*: each mixes the colour into one number, and responds to that.
enum class GuideKind {
  luma,
  curves,     // the sum of piecewise linear responses
  pointwise,  // the sigmoid of a weighted sum of rectified ones
};

inline constexpr int kMaxGuideUnits = 64, kMaxGuideKnots = 256;  // knots of all units together

// The weights are those of two dense layers, and between them a row of knots for each unit.
struct Guide {
  GuideKind kind = GuideKind::luma;
  int units = 0, knots = 1;
  const void *kernel{}, *bias{}, *curves{}, *output_kernel{}, *output_bias{};
};

// A guide's weights, in the order in which `evaluate` reads them.
template <class A>
struct PackedGuide {
  Pack<A, 4> mixes[kMaxGuideUnits];
  A responses[kMaxGuideKnots + 1];  // times the output's kernel
  A output_bias;

  // Thread `first` of `threads` does its share.
  FASTOPS_INLINE void pack(const Guide& guide, int first, int threads) {
    if (guide.kind == GuideKind::luma) return;
    const auto at = [](const void* weights, int i) { return static_cast<const A*>(weights)[i]; };
    const int units = guide.units;
    for (int i = first; i < units; i += threads) {
      mixes[i] = {at(guide.kernel, i), at(guide.kernel, units + i), at(guide.kernel, 2 * units + i),
                  at(guide.bias, i)};
    }
    for (int i = first; i < units * guide.knots; i += threads) {
      const A knot = guide.kind == GuideKind::curves ? at(guide.curves, i) : 1;
      responses[i] = knot * at(guide.output_kernel, i / guide.knots);
    }
    if (first == 0) output_bias = at(guide.output_bias, 0), responses[units * guide.knots] = 0;
  }

  // For N pixels. Units are the outer loop, so that their weights are read once.
  template <int N>
  FASTOPS_INLINE void evaluate(const Guide& guide, const A (&colours)[3][N],
                               A* __restrict sums) const {
    const auto& [red, green, blue] = colours;
    if (guide.kind == GuideKind::luma) {
      for (int i = 0; i < N; ++i) sums[i] = luma(red[i], green[i], blue[i]);
      return;
    }
    for (int i = 0; i < N; ++i) sums[i] = output_bias;
    const auto mixed = [&](const Pack<A, 4>& mix, int i) {
      return mix[3] + mix[0] * red[i] + mix[1] * green[i] + mix[2] * blue[i];
    };
    if (guide.kind == GuideKind::curves) {
      for (int unit = 0; unit < guide.units; ++unit) {
        const Pack<A, 4> mix = mixes[unit];
        const A* knots = responses + unit * guide.knots;
        int low[N];
        A above[N];
        for (int i = 0; i < N; ++i) {
          const A position = clamp_lanes(mixed(mix, i), 0, 1) * (guide.knots - 1);
          low[i] = static_cast<int>(pick(position > 0, position, 0)), above[i] = position - low[i];
        }
        for (int i = 0; i < N; ++i) {
          sums[i] += knots[low[i]] + above[i] * (knots[low[i] + 1] - knots[low[i]]);
        }
      }
      return;
    }
    for (int unit = 0; unit < guide.units; ++unit) {
      const Pack<A, 4> mix = mixes[unit];
      const A weight = responses[unit];
      for (int i = 0; i < N; ++i) sums[i] += weight * max_of(mixed(mix, i), 0);
    }
    for (int i = 0; i < N; ++i) sums[i] = 1 / (1 + exponential(clamp_lanes(-sums[i], -80, 80)));
  }
};

}  // namespace fastops::bilateral
