// A tree of boxes over points. A leaf is 32 points in a row of an order that keeps neighbours
// together, and a node holds the boxes of 32 leaves or nodes. Any order gives right answers; each
// device makes its own, from comparisons alone, so neither clusters nor outliers spoil it.
#pragma once

#include "core/scratch.h"
#include "graph/lanes.h"
#include "graph/points.h"

namespace fastops::neighbours {

inline constexpr int kMostLevels = 6;  // for 2^31 points

// An empty box has no graph between its first and its last.
struct Node {
  double low[kAxes][kLanes], high[kAxes][kLanes];
  int32_t first_graph[kLanes], last_graph[kLanes];
  uint32_t least_id[kLanes];

  FASTOPS_INLINE bool may_hold(int lane, int32_t graph) const {
    return (first_graph[lane] <= graph) & (graph <= last_graph[lane]);
  }
  // Rounds as `(x - from) + offset` does for a point, so it is never more than a member's.
  FASTOPS_INLINE double gap(int lane, int axis, double from, double offset = 0) const {
    const double above = (low[axis][lane] - from) + offset;
    return max_of(max_of(above, -((high[axis][lane] - from) + offset)), 0.0);
  }
};

struct Tree {
  int64_t leaves, features;
  int levels = 0;
  int64_t node_counts[kMostLevels] = {};
  Node* nodes[kMostLevels] = {};  // level 0 holds the boxes of the leaves
  double* coordinates;            // [leaves, features, 32]
  int32_t* graphs;                // this and the next two for each slot of a leaf
  uint32_t* ids;
  Cells* wraps;
  Lattice* lattices;
  Point* sorting[2];
  Findings* findings;

  Tree(Arena& arena, const Points& points, Device device)
      : leaves(ceil_div(points.count, kLanes)),
        features(max_of(points.features, kAxes)),
        coordinates(arena.take<double>(times(slots(), features))),
        graphs(arena.take<int32_t>(slots())),
        ids(arena.take<uint32_t>(slots())),
        wraps(arena.take<Cells>(points.periodic ? slots() : 0)),
        lattices(arena.take<Lattice>(points.cell_count)),
        sorting{arena.take<Point>(points.count),
                arena.take<Point>(device == Device::cuda ? points.count : 0)},
        findings(arena.take<Findings>(1)) {
    int64_t count = leaves;
    do {
      node_counts[levels] = count = max_of(ceil_div(count, kLanes), 1);
      nodes[levels++] = arena.take<Node>(count);
    } while (count > 1);
  }

  FASTOPS_INLINE int64_t slots() const { return leaves * kLanes; }
  FASTOPS_INLINE double* row(int64_t leaf, int64_t feature) const {
    return coordinates + (leaf * features + feature) * kLanes;
  }

  FASTOPS_INLINE Point read(const Points& points, uint32_t id) const {
    Point point;
    Cells unused{};
    findings->report(points.read(id, lattices, point, unused), id);
    return point;
  }

  // `order` may be forged.
  FASTOPS_INLINE void fill_slot(const Points& points, const uint32_t* order, int64_t slot) const {
    Point point{{}, kNoGraph, 0};
    Cells outside{};
    if (slot < points.count) {
      const uint32_t id = min_of(order[slot], points.count - 1);
      findings->report(points.read(id, lattices, point, outside), id);
    }
    graphs[slot] = point.graph, ids[slot] = point.id;
    for (int axis = 0; axis < kAxes; ++axis) {
      row(slot / kLanes, axis)[slot % kLanes] = point.at[axis];
      if (wraps) wraps[slot][axis] = outside[axis];
    }
    for (int64_t feature = kAxes; feature < features; ++feature) {
      const bool real = point.graph != kNoGraph;
      row(slot / kLanes, feature)[slot % kLanes] = real ? points.coordinate(point.id, feature) : 0;
    }
  }

  // For each `child` below 32 times the level's nodes, once the level below is done.
  FASTOPS_INLINE void fill_box(int level, int64_t child) const {
    double low[kAxes] = {HUGE_VAL, HUGE_VAL, HUGE_VAL},
           high[kAxes] = {-HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
    int32_t first = kNoGraph, last = -1;
    uint32_t least = ~0u;
    const Node* below = level ? nodes[level - 1] : nullptr;
    const int members = child < (level ? node_counts[level - 1] : leaves) ? kLanes : 0;
    for (int i = 0; i < members; ++i) {
      const int64_t slot = child * kLanes + i;
      const int32_t graph = below ? below[child].first_graph[i] : graphs[slot];
      if (graph == kNoGraph) continue;
      first = min_of(first, graph);
      last = max_of(last, below ? below[child].last_graph[i] : graph);
      least = min_of(least, below ? below[child].least_id[i] : ids[slot]);
      for (int axis = 0; axis < kAxes; ++axis) {
        low[axis] = min_of(low[axis], (below ? below[child].low[axis] : row(child, axis))[i]);
        high[axis] = max_of(high[axis], (below ? below[child].high[axis] : row(child, axis))[i]);
      }
    }
    Node& node = nodes[level][child / kLanes];
    const int lane = child % kLanes;
    node.first_graph[lane] = first, node.last_graph[lane] = last, node.least_id[lane] = least;
    for (int axis = 0; axis < kAxes; ++axis) {
      node.low[axis][lane] = low[axis], node.high[axis][lane] = high[axis];
    }
  }

  // Depth first. `enter(level, node)` looks at a node's boxes, `next(level, node)` then gives the
  // lane of each to go into, or -1 after the last, and `visit(leaf)` is called at the bottom.
  template <class Enter, class Next, class Visit>
  FASTOPS_INLINE void walk(Enter enter, Next next, Visit visit) const {
    int level = levels - 1;
    uint32_t at = 0;
    enter(level, nodes[level][0]);
    while (level < levels) {
      const int lane = next(level, nodes[level][at]);
      if (lane < 0) {
        ++level, at /= kLanes;
      } else if (level == 0) {
        visit(int64_t{at} * kLanes + lane);
      } else {
        --level, at = at * kLanes + lane;
        enter(level, nodes[level][at]);
      }
    }
  }
};

}  // namespace fastops::neighbours
