// The filter's grid, as three steps that each device runs in its own way. Each result has one
// writer, so results repeat.
#pragma once

#include "bilateral/filter_plan.h"
#include "core/scratch.h"

namespace fastops::bilateral {

// A guide's weights on its own level and the two beside it: a quadratic B-spline, or a derivative
// of that. Unlike a tent's, their variance is the same wherever the guide falls.
template <class A>
struct LevelWeights {
  A of[3];

  FASTOPS_INLINE LevelWeights(const GuideSpan& span, A guide, int level, int order) {
    const A scale = span.per_guide.as<A>(), x = span.position(guide) - level;
    const A below = A(0.5) - x, above = A(0.5) + x;
    if (order == 0) {
      of[0] = below * below / 2, of[1] = A(0.75) - x * x, of[2] = above * above / 2;
    } else if (order == 1) {
      of[0] = -below * scale, of[1] = -2 * x * scale, of[2] = above * scale;
    } else {
      of[0] = of[2] = order == 2 ? scale * scale : 0, of[1] = -2 * of[0];
    }
  }
};

// Its buffers are [item][row][column][level].
struct FilterPass {
  BilateralFilter p;
  FilterGrid grid;
  GuideSpan span;
  FilterGroup group;
  int64_t first_item;
  int items;
  Range lines;  // of the pixels that it serves
  Range held_rows;
};

// Its indices are the nodes of the plane.
template <class T>
struct SplatStep : FilterPass {
  using A = Unit<T>;
  Quad<A>* nodes;

  FASTOPS_INLINE Range pixels_near(int node, int size) const {
    return Range{(node - 1) * grid.spacing + 1, (node + 1) * grid.spacing}.within({0, size});
  }
  FASTOPS_INLINE A tent_at(int pixel, int node) const {
    return 1 - std::abs(pixel - node * grid.spacing) * grid.per_pixel.as<A>();
  }
};

// A Gaussian along one axis of a buffer. Its indices are quads. Nodes past the ends are zero.
template <class A>
struct BlurStep {
  static constexpr int kPadding = 8;  // zeros after the last tap
  const Quad<A>* from;
  Quad<A>* to;
  Divisor<int> by_stride, by_nodes;
  int radius;
  A taps[kMaxNodeRadius + 1 + kPadding] = {};

  // Splat, blur and slice together are to be a Gaussian of `total_sigma` whose peak is 1.
  BlurStep(const Quad<A>* from, Quad<A>* to, int stride, int nodes, int radius, double sigma,
           double total_sigma)
      : from(from), to(to), by_stride(stride), by_nodes(nodes), radius(radius) {
    for (int i = 0; i <= radius; ++i) {
      taps[i] = total_sigma / sigma * std::exp(-0.5 * i * i / (sigma * sigma));
    }
  }
};

// Its indices are the pixels that the pass serves.
template <class T>
struct SliceStep : FilterPass {
  const Quad<Unit<T>>* nodes;
};

// `for_each(count, cost, step)` runs `step` on each index below `count`. `cost` is about the quads
// that one index moves.
template <class T, class ForEach>
void run_pass(const FilterPass& pass, Quad<Unit<T>>* buffer, ForEach for_each) {
  using A = Unit<T>;
  const FilterGrid& grid = pass.grid;
  const int levels = pass.span.held.size(), rows = pass.held_rows.size();
  const int64_t planes = int64_t{pass.items} * rows * grid.columns;
  Quad<A>*from = buffer, *to = buffer + planes * levels;
  for_each(planes, levels + int64_t{16} * grid.spacing * grid.spacing, SplatStep<T>{pass, from});

  const auto blur = [&](int stride, int nodes, int radius, double sigma, double total_sigma) {
    for_each(planes * levels, 2 * radius + 1,
             BlurStep<A>(from, to, stride, nodes, radius, sigma, total_sigma));
    std::swap(from, to);
  };
  // The two B-splines each add a variance of 1/4.
  constexpr double kSigma = 1 / kLevelSigmas;
  const double sigma = pass.p.sigma_space / grid.spacing;
  blur(1, levels, kLevelRadius, std::sqrt(kSigma * kSigma - 0.5), kSigma);
  blur(levels, grid.columns, grid.radius, grid.blur_sigma, sigma);
  blur(levels * grid.columns, rows, grid.radius, grid.blur_sigma, sigma);

  for_each(int64_t{pass.items} * pass.lines.size() * pass.p.width, 16, SliceStep<T>{pass, from});
}

template <class T, class ForEach>
void filter_by_grid(const BilateralFilter& p, const FilterPlan& plan, Arena arena,
                    ForEach for_each) {
  const FilterGrid grid(p);
  auto* buffer = arena.take<Quad<Unit<T>>>(2 * grid.capacity);
  const auto first_line = [&](int row) {
    return static_cast<int>(min_of(int64_t{row} * grid.spacing, p.height));
  };
  for (const GuideSpan& span : plan.spans) {
    for (int64_t item = 0; item < p.batch; item += span.items) {
      for (int row = 0; first_line(row) < p.height; row += span.rows) {
        const Range rows{row, row + span.rows};
        for (int group = 0; group < p.groups(); ++group) {
          const FilterPass pass{
              .p = p,
              .grid = grid,
              .span = span,
              .group = p.group(group),
              .first_item = item,
              .items = static_cast<int>(min_of(span.items, p.batch - item)),
              .lines = {first_line(rows.begin), first_line(rows.end)},
              .held_rows = rows.widened(grid.radius, grid.radius + 1).within({0, grid.rows})};
          run_pass<T>(pass, buffer, for_each);
        }
      }
    }
  }
}

}  // namespace fastops::bilateral
