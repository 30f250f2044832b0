// radius_graph and knn_graph, over points in the order of a k-d tree.
#include <bit>

#include "core/cpu/simd.h"
#include "graph/knn_graph.h"
#include "graph/radius_graph.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::neighbours::FASTOPS_TARGET {
namespace {

constexpr int64_t kPointsInTask = 256;

void prepare(const Points& points, const Tree& tree) {
  *tree.findings = {};
  for (int64_t at = 0; at < points.cell_count; ++at) tree.lattices[at] = points.read_lattice(at);
}

// Of a range of more than a leaf: the largest power of two, so that nodes hold whole subtrees.
int64_t left_half(int64_t count) { return std::bit_floor(uint64_t(count - 1)); }

// std::nth_element, after a few partitions that have no branch to mispredict.
template <class Before>
void select(Point* first, Point* nth, Point* last, Before before) {
  for (int round = 0; round < 20 && last - first > 4; ++round) {
    const int64_t quarter = (last - first) / 4;
    Point *a = first + quarter, *b = a + quarter, *c = b + quarter;
    if (before(*b, *a)) std::swap(a, b);
    const Point pivot = *(before(*b, *c) ? b : before(*a, *c) ? c : a);
    Point* middle = first;
    for (Point* at = first; at < last; ++at) {
      const Point point = *at;
      *at = *middle, *middle = point;
      middle += before(point, pivot);
    }
    if (middle == nth) return;
    (middle < nth ? first : last) = middle;
  }
  std::nth_element(first, nth, last, before);
}

// By graph, and then along the longest side.
void split(Point* points, int64_t count) {
  double low[kAxes], high[kAxes];
  for (int a = 0; a < kAxes; ++a) low[a] = high[a] = points->at[a];
  for (int64_t i = 1; i < count; ++i) {
    for (int a = 0; a < kAxes; ++a) {
      low[a] = min_of(low[a], points[i].at[a]), high[a] = max_of(high[a], points[i].at[a]);
    }
  }
  int axis = 0;
  for (int a = 1; a < kAxes; ++a) axis = high[a] - low[a] > high[axis] - low[axis] ? a : axis;
  const auto before = [axis](const Point& a, const Point& b) {
    if (a.graph != b.graph) return a.graph < b.graph;
    return bool((a.at[axis] < b.at[axis]) | ((a.at[axis] == b.at[axis]) & (a.id < b.id)));
  };
  select(points, points + left_half(count), points + count, before);
}

// Level by level: the ranges of one are aligned, and each is a task.
void find_order(const Points& points, const Tree& tree, uint32_t* order, const Threads& threads) {
  Point* const all = tree.sorting[0];
  parallel_ranges(threads, points.count, 4096, [&](int64_t id, int64_t end) HWY_ATTR {
    for (; id < end; ++id) all[id] = tree.read(points, id);
  });
  for (int64_t width = std::bit_ceil(uint64_t(points.count)); width > kLanes; width /= 2) {
    parallel_ranges(threads, points.count, max_of(width, 4096), [&](int64_t at, int64_t end) {
      for (; end - at > width / 2; at += width) split(all + at, min_of(width, end - at));
    });
  }
  for (int64_t slot = 0; slot < points.count; ++slot) order[slot] = all[slot].id;
}

void fill(const Points& points, const Tree& tree, const uint32_t* order, const char* name,
          const Threads& threads) {
  parallel_ranges(threads, tree.slots(), 4096, [&](int64_t slot, int64_t end) HWY_ATTR {
    for (; slot < end; ++slot) tree.fill_slot(points, order, slot);
  });
  tree.findings->raise(points, name);
  for (int level = 0; level < tree.levels; ++level) {
    const int64_t boxes = tree.node_counts[level] * kLanes;
    parallel_ranges(threads, boxes, 512, [&](int64_t child, int64_t end) HWY_ATTR {
      for (; child < end; ++child) tree.fill_box(level, child);
    });
  }
}

// A target's pairs lie far from those of the one before it in the tree.
void prefetch_outputs(const RadiusCount&, int64_t) {}
void prefetch_outputs(const RadiusGraph& p, int64_t target) {
  const int64_t first = p.end_of(target - 1), end = min_of(p.end_of(target), first + 128);
  for (int64_t edge = first; edge < end; edge += 5) {
    __builtin_prefetch(p.source + edge, 1), __builtin_prefetch(p.target + edge, 1);
    __builtin_prefetch(p.shifts + edge * p.points.features, 1);
  }
}

// Flattened, so that the shared code is compiled for this target. The copies cannot be aliased.
template <class Problem>
__attribute__((flatten)) void solve_range(const Problem p, const Tree tree, int64_t slot,
                                          int64_t end) {
  for (; slot < end; ++slot) {
    if (slot + 1 < end) prefetch_outputs(p, tree.ids[slot + 1]);
    solve(p, tree, slot);
  }
}

template <class Problem>
void solve_all(const Problem& p, const Tree& tree, const Threads& threads) {
  fill(p.points, tree, p.order, "positions", threads);
  parallel_ranges(threads, p.points.count, kPointsInTask,
                  [&](int64_t slot, int64_t end) { solve_range(p, tree, slot, end); });
  tree.findings->raise(p.points, "positions");
}

// The nearest so far, in order.
struct SortedList {
  Candidate* list;
  int64_t capacity, size = 0;
  Candidate worst = {};

  void offer(Mask lanes, Lanes<double>& distances, const uint32_t* ids) {
    while (lanes) {
      const int lane = take_first(lanes);
      const Candidate candidate{distances[lane], ids[lane]};
      if (!(candidate < worst)) continue;
      size = min_of(size + 1, capacity);
      int64_t place = size - 1;
      for (; place && !(list[place - 1].distance < candidate.distance); --place) {
        if (list[place - 1].distance == candidate.distance && list[place - 1].id < candidate.id) {
          break;
        }
        list[place] = list[place - 1];
      }
      list[place] = candidate;
      if (size == capacity) worst = list[size - 1];
    }
  }
  void finish() {}
};

// The same as a heap, with the farthest on top: slower for a few, but not quadratic in k.
struct Heap {
  Candidate* list;
  int64_t capacity, size = 0;
  Candidate worst = {};

  void offer(Mask lanes, Lanes<double>& distances, const uint32_t* ids) {
    while (lanes) {
      const int lane = take_first(lanes);
      const Candidate candidate{distances[lane], ids[lane]};
      if (!(candidate < worst)) continue;
      if (size == capacity) std::pop_heap(list, list + size--);
      list[size++] = candidate;
      std::push_heap(list, list + size);
      if (size == capacity) worst = list[0];
    }
  }
  void finish() { std::sort_heap(list, list + size); }
};

template <class Best>
__attribute__((flatten)) void answer(const KnnGraph p, const KnnBuffers buffers, int64_t number,
                                     int64_t end, int worker) {
  for (; number < end; ++number) {
    const Point query = p.query(buffers.tree, number);
    Best best{buffers.best + worker * buffers.kept, buffers.kept};
    if (best.capacity) search_nearest(p, buffers.tree, query, best);
    best.finish();
    for (int64_t rank = 0; rank < p.k; ++rank) {
      p.write(query.id, rank, rank < best.size, rank < best.size ? best.list[rank].id : 0);
    }
  }
}

}  // namespace

void run(const RadiusCount& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const Tree tree(arena, p.points, Device::cpu);
  prepare(p.points, tree);
  find_order(p.points, tree, p.order, threads);
  solve_all(p, tree, threads);
}

void run(const RadiusGraph& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const Tree tree(arena, p.points, Device::cpu);
  prepare(p.points, tree);
  if (p.points.count) p.require_room(p.ends[p.points.count - 1]);
  solve_all(p, tree, threads);
  for (int64_t edge = p.end_of(p.points.count - 1); edge < p.max_edges; ++edge) p.pad(edge);
}

void run(const KnnGraph& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  const KnnBuffers buffers(arena, p, Device::cpu);
  prepare(p.points, buffers.tree);
  find_order(p.points, buffers.tree, buffers.order, threads);
  fill(p.points, buffers.tree, buffers.order, "points", threads);
  const auto answer_range = buffers.kept <= 256 ? answer<SortedList> : answer<Heap>;
  parallel_for(threads, ceil_div(p.queries.count, kPointsInTask), [&](int64_t task, int worker) {
    const int64_t first = task * kPointsInTask;
    answer_range(p, buffers, first, min_of(first + kPointsInTask, p.queries.count), worker);
  });
  buffers.tree.findings->raise(p.points, "points");
}

}  // namespace fastops::neighbours::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
