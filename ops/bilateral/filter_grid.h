// The filter's grid. Each step is a function of an index, and writes only what belongs to that
// index, so results repeat. A GPU calls those functions; a CPU has forms of them for runs.
#pragma once

#include "bilateral/filter_plan.h"
#include "core/scratch.h"

namespace fastops::bilateral {

// A guide's weights on its own level and the two beside it: a quadratic B-spline, or a derivative
// of that. Unlike a tent's, their variance is the same wherever the guide falls.
template <class A>
struct LevelWeights {
  A of[3];

  FASTOPS_INLINE LevelWeights(const FilterGrid& grid, A guide, int level, int order) {
    const A scale = grid.per_guide.as<A>(), x = guide * scale - level;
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
  Filter p;
  FilterGrid grid;
  int group;
  int64_t first_item;
  Range lines, levels;  // the pixels that it serves
  Range held_rows, held_levels;
  bool serves_not_finite;  // one pass over the levels must write those pixels too
};

// A thread sums the pixels around one node of the plane.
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

  FASTOPS_INLINE void operator()(int64_t index) const {
    const int count = held_levels.size(), column = int(index) % grid.columns;
    const int line = int(index) / grid.columns, row = held_rows.begin + line % held_rows.size();
    const int64_t item = first_item + line / held_rows.size();
    Quad<A>* __restrict sums = nodes + index * count;
    for (int level = 0; level < count; ++level) sums[level] = {};
    const Range down = pixels_near(row, p.height), across = pixels_near(column, p.width);
    for (int y = down.begin; y < down.end; ++y) {
      const A in_y = tent_at(y, row);
      for (int x = across.begin; x < across.end; ++x) {
        const int64_t pixel = (item * p.height + y) * p.width + x;
        const A guide = p.guide_at<T>(pixel), weight = in_y * tent_at(x, column);
        if (!is_finite(guide)) continue;
        const int level = grid.level_of(guide), first = level - 1 - held_levels.begin;
        const LevelWeights<A> in_level(grid, guide, level, p.write_order);
        const Quad<A> values = p.values_at<T>(pixel, group);
        FASTOPS_UNROLL
        for (int i = 0; i < 3; ++i) {
          if (in_range(first + i, count))
            add_scaled(sums[first + i], weight * in_level.of[i], values);
        }
      }
    }
  }
};

// A Gaussian along one axis of a buffer, for one quad. Nodes past the buffer's ends are zero.
template <class A>
struct BlurStep {
  const Quad<A>* from;
  Quad<A>* to;
  Divisor<int> by_stride, by_nodes;
  int radius;
  A taps[kMaxNodeRadius + 1];

  // Splat, blur and slice together are to be a Gaussian of `total_sigma` whose peak is 1.
  BlurStep(const Quad<A>* from, Quad<A>* to, int stride, int nodes, int radius, double sigma,
           double total_sigma)
      : from(from), to(to), by_stride(stride), by_nodes(nodes), radius(radius) {
    for (int i = 0; i <= radius; ++i) {
      taps[i] = total_sigma / sigma * std::exp(-0.5 * i * i / (sigma * sigma));
    }
  }

  FASTOPS_INLINE void operator()(int64_t index) const {
    const int node = by_nodes.remainder(by_stride.quotient(index));
    const int64_t last = min_of(radius, by_nodes.value - 1 - node), stride = by_stride.value;
    Quad<A> sums{};
    for (int64_t i = -min_of(radius, node); i <= last; ++i) {
      add_scaled(sums, taps[i < 0 ? -i : i], from[index + i * stride]);
    }
    to[index] = sums;
  }
};

// A thread reads the grid for one pixel.
template <class T>
struct SliceStep : FilterPass {
  using A = Unit<T>;
  const Quad<A>* nodes;
  Divisor<int64_t> by_width, by_lines;

  FASTOPS_INLINE void operator()(int64_t index) const {
    const int64_t line = by_width.quotient(index), item = by_lines.quotient(line);
    const int x = index - line * p.width, y = lines.begin + (line - item * lines.size());
    const int64_t pixel = ((first_item + item) * p.height + y) * p.width + x;
    const A guide = p.guide_at<T>(pixel);
    if (!is_finite(guide)) {
      if (serves_not_finite) p.store<T>(pixel, group, {A(NAN), A(NAN), A(NAN), A(NAN)});
      return;
    }
    const int level = grid.level_of(guide);
    if (!levels.holds(level)) return;
    const LevelWeights<A> in_level(grid, guide, level, p.read_order);
    const int column = grid.by_spacing.quotient(x), row = grid.by_spacing.quotient(y);
    const A right = (x - column * grid.spacing) * grid.per_pixel.as<A>();
    const A down = (y - row * grid.spacing) * grid.per_pixel.as<A>();
    const int count = held_levels.size();
    const int plane =
        (int(item) * held_rows.size() + row - held_rows.begin) * grid.columns + column;
    const Quad<A>* first = nodes + plane * count + (level - 1 - held_levels.begin);
    Quad<A> sums{};
    FASTOPS_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const A in_x = corner & 1 ? right : 1 - right, in_y = corner & 2 ? down : 1 - down;
      const Quad<A>* at = first + (corner / 2 * grid.columns + corner % 2) * count;
      FASTOPS_UNROLL
      for (int i = 0; i < 3; ++i) add_scaled(sums, in_x * in_y * in_level.of[i], at[i]);
    }
    p.store<T>(pixel, group, sums);
  }
};

// `for_each(count, cost, step)` calls `step` on each index below `count`. `cost` is about the quads
// that one call moves.
template <class T, class ForEach>
void run_pass(const FilterPass& pass, int64_t items, Quad<Unit<T>>* buffer, ForEach for_each) {
  using A = Unit<T>;
  const FilterGrid& grid = pass.grid;
  const int levels = pass.held_levels.size(), rows = pass.held_rows.size();
  const int64_t planes = items * rows * grid.columns;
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

  for_each(items * pass.lines.size() * pass.p.width, 16,
           SliceStep<T>{pass, from, Divisor<int64_t>(pass.p.width),
                        Divisor<int64_t>(pass.lines.size())});
}

template <class T, class ForEach>
void filter_by_grid(const Filter& p, const FilterGrid& grid, const FilterPlan& plan, Range levels,
                    Arena arena, ForEach for_each) {
  auto* buffer = arena.take<Quad<Unit<T>>>(2 * grid.capacity);
  const auto first_line = [&](int row) {
    return static_cast<int>(min_of(int64_t{row} * grid.spacing, p.height));
  };
  for (int64_t item = 0; item < p.batch; item += plan.items) {
    for (int row = 0; first_line(row) < p.height; row += plan.rows) {
      const Range rows{row, row + plan.rows};
      for (int level = levels.begin; level < levels.end; level += plan.levels) {
        const Range served = Range{level, level + plan.levels}.within(levels);
        FilterPass pass{
            .p = p,
            .grid = grid,
            .group = 0,
            .first_item = item,
            .lines = {first_line(rows.begin), first_line(rows.end)},
            .levels = served,
            .held_rows = rows.widened(grid.radius, grid.radius + 1).within({0, grid.rows}),
            .held_levels =
                served.widened(kLevelRadius + 1, kLevelRadius + 1).within(levels.widened(1, 1)),
            .serves_not_finite = level == levels.begin};
        for (; pass.group < p.groups(); ++pass.group) {
          run_pass<T>(pass, min_of(plan.items, p.batch - item), buffer, for_each);
        }
      }
    }
  }
}

}  // namespace fastops::bilateral
