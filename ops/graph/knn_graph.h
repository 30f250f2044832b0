// The k nearest points of each query. The tree knows three features, which bound the distance in
// all.
#pragma once

#include "core/cpu/entry.h"
#include "graph/tree.h"

namespace fastops::neighbours {

struct KnnGraph {
  Points points, queries;
  bool points_ask;  // the queries are the points, and each leaves itself out
  int64_t k;
  int64_t *source, *target;

  FASTOPS_INLINE void write(int64_t query, int64_t rank, bool found, uint32_t id) const {
    source[query * k + rank] = found ? int64_t{id} : -1;
    target[query * k + rank] = found ? query : -1;
  }
  // Points ask in the tree's order, which keeps its nodes in the cache.
  FASTOPS_INLINE Point query(const Tree& tree, int64_t number) const {
    const uint32_t id = points_ask ? tree.ids[number] : uint32_t(number);
    Point point;
    Cells unused{};
    tree.findings->report(queries.read(id, nullptr, point, unused), id, !points_ask);
    return point;
  }
};

struct Candidate {
  double distance = HUGE_VAL;  // squared
  uint32_t id = ~0u;

  FASTOPS_INLINE bool operator<(const Candidate& other) const {
    return (distance < other.distance) | ((distance == other.distance) & (id < other.id));
  }
};

// A CPU keeps the best so far here, and a GPU in registers.
struct KnnBuffers {
  Tree tree;
  uint32_t* order;
  int64_t kept;
  Candidate* best;  // `kept` for each worker

  KnnBuffers(Arena& arena, const KnnGraph& p, Device device);
};

// Calls `best.offer(lanes, distances, ids)` for the points that beat `best.worst`, near boxes
// first. A box that only ties is passed over by its ids, or a heap of equal points would all be
// read.
template <class Best>
FASTOPS_INLINE void search_nearest(const KnnGraph& p, const Tree& tree, const Point& query,
                                   Best& best) {
  if (query.graph == kNoGraph) return;
  const uint32_t itself = p.points_ask ? query.id : ~0u;
  Lanes<double> bounds[kMostLevels];
  Mask waiting[kMostLevels];
  tree.walk(
      [&](int level, const Node& node) {
        Lanes<double> sums{};
        for (int axis = 0; axis < kAxes; ++axis) {
          each_lane([&](int lane) {
            const double gap = node.gap(lane, axis, query.at[axis]);
            sums[lane] += gap * gap;
          });
        }
        bounds[level] = sums;
        waiting[level] = lanes_where([&](int lane) { return node.may_hold(lane, query.graph); });
      },
      [&](int level, const Node& node) {
        Lanes<double>& bound = bounds[level];
        const Candidate worst = best.worst;
        const Mask left = waiting[level] & lanes_where([&](int lane) {
                            return Candidate{bound[lane], node.least_id[lane]} < worst;
                          });
        if (!left) return -1;
        const int nearest = least_of_lanes([&](int lane) {
                              const uint32_t rough =
                                  uint32_t(bits_of(bound[lane]) >> 32) & ~(kLanes - 1u);
                              return rough | lane | ((left >> lane & 1) - 1);
                            }) %
                            kLanes;
        waiting[level] = left & ~(1u << nearest);
        return nearest;
      },
      [&](int64_t leaf) {
        Lanes<double> sums{};
        const auto add = [&](int64_t feature, double own) {
          const double* row = tree.row(leaf, feature);
          each_lane([&](int lane) { sums[lane] += (row[lane] - own) * (row[lane] - own); });
        };
        for (int axis = 0; axis < kAxes; ++axis) add(axis, query.at[axis]);
        for (int64_t feature = kAxes; feature < tree.features; ++feature) {
          add(feature, p.queries.coordinate(query.id, feature));
        }
        const uint32_t* ids = tree.ids + leaf * kLanes;
        const int32_t* graphs = tree.graphs + leaf * kLanes;
        const Candidate worst = best.worst;
        const Mask better = lanes_where([&](int lane) {
          return (Candidate{sums[lane], ids[lane]} < worst) & (graphs[lane] == query.graph) &
                 (ids[lane] != itself);
        });
        best.offer(better, sums, ids);
      });
}

FASTOPS_RUN_ON_CPU(KnnGraph)
void run_on_cuda(const KnnGraph& p, void* scratch, Stream stream);

}  // namespace fastops::neighbours
