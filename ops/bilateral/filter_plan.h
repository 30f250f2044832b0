// How the filter chooses between its window and a grid, and cuts the grid to fit its scratch.
#pragma once

#include "bilateral/bilateral_filter.h"

namespace fastops::bilateral {

enum class FilterSums {
  grid,    // splat, blur and slice (Paris and Durand, 2006); wins unless a sigma is small
  window,  // the definition, out to three sigmas; serves every call
};

// The grid's nodes along the guide are *levels*, at multiples of this many sigmas. They do not
// depend on the guide's values, which only say which of them are needed.
inline constexpr double kLevelSigmas = 0.75;
inline constexpr int kFarLevel = 1 << 22;  // from here on, float32 cannot place a guide between two
inline constexpr int kLevelRadius = 6, kMaxNodeRadius = 130;
// A pass holds from this many levels to this many, unless the guide has fewer.
inline constexpr int kFewestLevels = 32, kMostLevels = 256;

struct Range {
  int begin, end;

  FASTOPS_INLINE int size() const { return end - begin; }
  FASTOPS_INLINE bool holds(int i) const { return i >= begin && i < end; }
  FASTOPS_INLINE Range within(Range outer) const {
    return {max_of(begin, outer.begin), min_of(end, outer.end)};
  }
  FASTOPS_INLINE Range widened(int before, int after) const {
    return {begin - before, end + after};
  }
};

// What the grid is for any guide. Node n is at pixel n * `spacing`.
struct FilterGrid {
  int spacing;
  Divisor<int> by_spacing;
  Real per_pixel, per_guide;
  double blur_sigma;  // in nodes
  int rows, columns, radius;
  int64_t capacity;  // in quads, of each of the two buffers; 0 if no grid is possible

  explicit FilterGrid(const Filter& p);

  // The level nearest to a finite guide.
  template <class A>
  FASTOPS_INLINE int level_of(A guide) const {
    return static_cast<int>(
        std::floor(clamp(guide * per_guide.as<A>(), -kFarLevel, kFarLevel) + A(0.5)));
  }
};

// A *pass* serves the pixels of some items, rows of cells and levels. Its buffers also hold the
// rows and levels that the blur reaches.
struct FilterPlan {
  FilterSums sums;
  int64_t items;
  int rows, levels;
};

// Whether the plan needs the levels that the guide really reaches, or can take `unit_levels`.
bool needs_guide_levels(const Filter& p, const FilterGrid& grid);
inline Range unit_levels(const FilterGrid& grid) { return {0, grid.level_of(1.0f) + 2}; }
FilterPlan plan_filter(const Filter& p, const FilterGrid& grid, Range levels);

}  // namespace fastops::bilateral
