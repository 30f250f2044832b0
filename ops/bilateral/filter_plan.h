// How the filter chooses between taps and a grid, and cuts the grid to fit its scratch. Both
// devices choose alike, and so do a gradient's calls, whatever their channels and scratch.
#pragma once

#include "bilateral/filter_taps.h"

namespace fastops::bilateral {

enum class FilterSums {
  grid,    // splat, blur and slice (Paris and Durand, 2006), for one guide; wins unless a sigma is
           // small
  spiral,  // a sample of the window, which is as good on a photograph; wins by colour
  window,  // the definition, out to three sigmas; wins where it has few taps
};

// The grid's nodes along the guide are *levels*, this many sigmas apart. Near 0 they do not depend
// on the guide's values, which only say which of them are needed.
inline constexpr double kLevelSigmas = 0.75;
inline constexpr int kFarLevel = 1 << 22;  // no pass holds it
inline constexpr int kLevelRadius = 6, kMaxNodeRadius = 130;
// A pass can hold from this many levels to this many.
inline constexpr int kFewestLevels = 32, kMostLevels = 256;

struct Range {
  int begin, end;

  FASTOPS_INLINE int size() const { return end - begin; }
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
  Real per_pixel;
  double blur_sigma;  // in nodes
  int rows, columns, radius;
  int most_levels;   // of a pass
  int64_t capacity;  // in quads, of each of the two buffers; 0 if no grid is possible

  explicit FilterGrid(const BilateralFilter& p);
};

// The guides from `low` to `high`, which one grid serves. No grid is spent on a gap between spans.
struct GuideSpan {
  Real low, high;
  Real origin, per_guide;  // of the levels
  Range served, held;      // the second also has the levels that the blur reaches
  bool serves_holes;       // the first span does
  // A *pass* serves this many items, and rows of cells.
  int64_t items;
  int rows;

  template <class A>
  FASTOPS_INLINE bool serves(A guide) const {
    return guide >= low.as<A>() && guide <= high.as<A>();
  }
  template <class A>
  FASTOPS_INLINE A position(A guide) const {
    return clamp_lanes((guide - origin.as<A>()) * per_guide.as<A>(), -kFarLevel, kFarLevel);
  }
  template <class A>
  FASTOPS_INLINE int level_of(A guide) const {
    return static_cast<int>(std::floor(position(guide) + A(0.5)));
  }
};

struct FilterPlan {
  FilterSums sums;
  Taps taps;
  std::vector<GuideSpan> spans;
};

// The least guide above one bound, and the greatest up to another. Infinite if there is none.
struct GuideBounds {
  double least = INFINITY, greatest = -INFINITY;
};
using GuideScan = std::function<GuideBounds(double above, double up_to)>;

// Whether the plan calls its scan, for which the host must wait.
bool scans_guide(const BilateralFilter& p);
FilterPlan plan_filter(const BilateralFilter& p, const GuideScan& scan);

inline int64_t quad_bytes(const BilateralFilter& p) { return 4 * size_of(unit_dtype(p.dtype)); }

}  // namespace fastops::bilateral
