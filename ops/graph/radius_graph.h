// All pairs within a cutoff. One op counts them for each target, and another lists them.
#pragma once

#include "core/cpu/entry.h"
#include "graph/tree.h"

namespace fastops::neighbours {

struct RadiusCount {
  Points points;
  int64_t* counts;
  uint32_t* order;  // of the tree, which spares RadiusGraph the sort
};

struct RadiusGraph {
  Points points;
  const uint32_t* order;
  const int64_t* ends;  // of each target's pairs
  int64_t max_edges;
  int64_t *source, *target;
  int32_t* shifts;

  void require_room(int64_t pairs) const {
    require(pairs <= max_edges, "there are ", pairs, " pairs, but max_edges is ", max_edges,
            "; it must be at least that");
  }
  FASTOPS_INLINE int64_t end_of(int64_t id) const {
    return id < 0 ? 0 : clamp(ends[id], 0, max_edges);
  }
  FASTOPS_INLINE void pad(int64_t edge) const {
    source[edge] = target[edge] = -1;
    for (int axis = 0; axis < points.features; ++axis) shifts[edge * points.features + axis] = 0;
  }
};

// Calls `found(leaf, lanes)` for the points that `offset` brings within the cutoff of `centre`.
// The difference is taken before the offset is added, so both ends of a pair round alike.
template <class Found>
FASTOPS_INLINE void search_ball(const Tree& tree, const Point& centre,
                                const double (&offset)[kAxes], double cutoff, Found found) {
  const double limit = cutoff * cutoff;
  const auto squared = [&](auto step) {
    const double x = step(0), y = step(1), z = step(2);
    return x * x + y * y + z * z;
  };
  Mask waiting[kMostLevels];
  tree.walk(
      [&](int level, const Node& node) {
        waiting[level] = lanes_where([&](int lane) {
          const auto gap = [&](int a) { return node.gap(lane, a, centre.at[a], offset[a]); };
          return (squared(gap) <= limit * (1 + 1e-14)) & node.may_hold(lane, centre.graph);
        });
      },
      [&](int level, const Node&) { return waiting[level] ? take_first(waiting[level]) : -1; },
      [&](int64_t leaf) {
        const double* rows = tree.row(leaf, 0);
        const int32_t* graphs = tree.graphs + leaf * kLanes;
        found(leaf, lanes_where([&](int lane) {
                const auto step = [&](int a) {
                  return (rows[a * kLanes + lane] - centre.at[a]) + offset[a];
                };
                return (squared(step) < limit) & (graphs[lane] == centre.graph);
              }));
      });
}

// Calls `found(leaf, lanes, image)` for the neighbours of the point in `slot`.
template <class Found>
FASTOPS_INLINE void search_images(const Points& points, const Tree& tree, int64_t slot,
                                  Found found) {
  Point centre{{}, tree.graphs[slot], tree.ids[slot]};
  if (centre.graph == kNoGraph) return;
  for (int a = 0; a < kAxes; ++a) centre.at[a] = tree.row(slot / kLanes, a)[slot % kLanes];
  const Lattice* lattice = points.periodic ? tree.lattices + points.cell_of(centre.graph) : nullptr;
  Cells first{}, last{}, image;
  for (int axis = 0; axis < kAxes; ++axis) {
    if (!(points.periodic >> axis & 1)) continue;
    constexpr double kSlack = 1e-3;  // a wrapped point may lie a rounding outside the cell
    const double fraction = clamp(dot(centre.at, lattice->duals[axis]), -1, 2);
    const double reach = lattice->reach[axis] + kSlack;
    first[axis] = int32_t(floor(fraction - reach)), last[axis] = int32_t(floor(fraction + reach));
  }
  for (image[0] = first[0]; image[0] <= last[0]; ++image[0]) {
    for (image[1] = first[1]; image[1] <= last[1]; ++image[1]) {
      for (image[2] = first[2]; image[2] <= last[2]; ++image[2]) {
        double offset[kAxes];
        for (int a = 0; a < kAxes; ++a) offset[a] = lattice ? lattice->moved(image, a) : 0;
        const Mask itself = Mask(!(image[0] | image[1] | image[2])) << slot % kLanes;
        search_ball(tree, centre, offset, points.cutoff, [&](int64_t leaf, Mask lanes) {
          found(leaf, leaf == slot / kLanes ? lanes & ~itself : lanes, image);
        });
      }
    }
  }
}

FASTOPS_INLINE void solve(const RadiusCount& p, const Tree& tree, int64_t slot) {
  int64_t count = 0;
  const bool hopeless = tree.findings->has_too_many_pairs();
  if (!lanes_where([&](int) { return hopeless; })) {  // the lanes must agree
    search_images(p.points, tree, slot,
                  [&](int64_t, Mask lanes, const auto&) { count += count_of(lanes); });
  }
  each_lane_of(1, [&](int, int) {
    p.counts[tree.ids[slot]] = count;
    if (count > 256) tree.findings->add_pairs(count);
  });
}

FASTOPS_INLINE void solve(const RadiusGraph& p, const Tree& tree, int64_t slot) {
  const int64_t target = tree.ids[slot], end = p.end_of(target);
  const int axes = int(p.points.features);
  const Cells own = tree.wraps ? tree.wraps[slot] : Cells{};
  int64_t next = p.end_of(target - 1);
  search_images(p.points, tree, slot, [&](int64_t leaf, Mask lanes, const Cells image) {
    if (next + count_of(lanes) > end) return;
    each_lane_of(lanes, [&](int lane, int rank) {
      const int64_t edge = next + rank, other = leaf * kLanes + lane;
      const Cells back = tree.wraps ? tree.wraps[other] : Cells{};
      p.source[edge] = tree.ids[other], p.target[edge] = target;
      int32_t* shift = p.shifts + edge * axes;
      shift[0] = image[0] + own[0] - back[0], shift[1] = image[1] + own[1] - back[1];
      if (axes == 3) shift[2] = image[2] + own[2] - back[2];
    });
    next += count_of(lanes);
  });
}

FASTOPS_RUN_ON_CPU(RadiusCount)
FASTOPS_RUN_ON_CPU(RadiusGraph)
void run_on_cuda(const RadiusCount& p, void* scratch, Stream stream);
void run_on_cuda(const RadiusGraph& p, void* scratch, Stream stream);

}  // namespace fastops::neighbours
