// radius_graph and knn_graph, with a warp for each query, over points in the order of an octree.
#include "core/cuda/launch.cuh"
#include "graph/knn_graph.h"
#include "graph/radius_graph.h"

namespace fastops::neighbours {
namespace {

constexpr int kSortedInBlock = 512, kSearchBlock = 128;

__global__ void read_lattices(Points points, Tree tree) {
  const int64_t cell = thread_index();
  if (cell == 0) *tree.findings = {};
  if (cell < points.cell_count) tree.lattices[cell] = points.read_lattice(cell);
}

void prepare(const Points& points, const Tree& tree, Stream stream) {
  launch(read_lattices, grid_for(max_of(points.cell_count, 1)), stream, points, tree);
}

// The place of the highest bit in which two numbers would differ, were they written in fixed point.
__device__ int highest_difference(double a, double b) {
  const uint64_t x = bits_of(a), y = bits_of(b);
  const int of_x = x >> 52, of_y = y >> 52;
  if (x == y) return -1;
  if ((x ^ y) >> 63) return 1 << 12;
  if (of_x != of_y) return max_of(of_x & 0x7ff, of_y & 0x7ff) + 52;
  return max_of(of_x & 0x7ff, 1) + 63 - __clzll(x ^ y);
}

// Morton order with no grid, so at any scale: by the axis that differs in the highest bit (Connor
// and Kumar, "Fast construction of k-nearest neighbor graphs for point clouds").
__device__ bool before(const Point& a, const Point& b) {
  if (a.graph != b.graph) return a.graph < b.graph;
  int highest = -1;
  bool is_before = a.id < b.id;
#pragma unroll
  for (int axis = 0; axis < kAxes; ++axis) {
    const int bit = highest_difference(a.at[axis], b.at[axis]);
    if (bit > highest) highest = bit, is_before = a.at[axis] < b.at[axis];
  }
  return is_before;
}

// Where `point`, at `at`, goes when its sorted run of `width` is merged with the one beside it.
__device__ int64_t merged_place(const Point* points, int64_t count, int64_t width, int64_t at,
                                const Point& point) {
  const int64_t other = (at & -width) ^ width;
  int64_t low = 0, high = clamp(count - other, 0, width);
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (before(points[other + middle], point)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return (at & ~width) + low;
}

__global__ void sort_blocks(Points points, Tree tree, uint32_t* order) {
  __shared__ Point block[kSortedInBlock];
  const int64_t first = int64_t{blockIdx.x} * kSortedInBlock;
  const int count = min_of(points.count - first, kSortedInBlock);
  const bool active = threadIdx.x < count;
  const Point point = active ? tree.read(points, first + threadIdx.x) : Point{};
  int place = threadIdx.x;
  for (int width = 1; width < count; width *= 2) {
    if (active) block[place] = point;
    __syncthreads();
    if (active) place = merged_place(block, count, width, place, point);
    __syncthreads();
  }
  if (active) tree.sorting[0][first + place] = point, order[first + place] = point.id;
}

__global__ void merge_runs(const Point* from, Point* to, uint32_t* order, int64_t count,
                           int64_t width) {
  if (thread_index() >= count) return;
  const Point point = from[thread_index()];
  const int64_t place = merged_place(from, count, width, thread_index(), point);
  to[place] = point, order[place] = point.id;
}

void find_order(const Points& points, const Tree& tree, uint32_t* order, Stream stream) {
  launch(sort_blocks, {ceil_div(points.count, kSortedInBlock), kSortedInBlock}, stream, points,
         tree, order);
  int side = 0;
  for (int64_t width = kSortedInBlock; width < points.count; width *= 2, side ^= 1) {
    launch(merge_runs, grid_for(points.count), stream, tree.sorting[side], tree.sorting[side ^ 1],
           order, points.count, width);
  }
}

__global__ void fill_slots(Points points, Tree tree, const uint32_t* order) {
  if (thread_index() < tree.slots()) tree.fill_slot(points, order, thread_index());
}

__global__ void fill_boxes(const __grid_constant__ Tree tree, int level) {
  tree.fill_box(level, thread_index());
}

void fill(const Points& points, const Tree& tree, const uint32_t* order, Stream stream) {
  launch(fill_slots, grid_for(tree.slots()), stream, points, tree, order);
  for (int level = 0; level < tree.levels; ++level) {
    launch(fill_boxes, {tree.node_counts[level], kLanes}, stream, tree, level);
  }
}

Grid warp_for_each(int64_t count) { return {ceil_div(count * kLanes, kSearchBlock), kSearchBlock}; }

template <class Problem>
__global__ void search_radius(const __grid_constant__ Problem p,
                              const __grid_constant__ Tree tree) {
  const int64_t slot = thread_index() / kLanes;
  if (slot < p.points.count) solve(p, tree, slot);
}

__global__ void pad_edges(RadiusGraph p) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x, first = p.end_of(p.points.count - 1);
  for (int64_t edge = first + thread_index(); edge < p.max_edges; edge += stride) p.pad(edge);
}

__device__ Candidate from_lane(const Candidate& own, int lane) {
  return {__shfl_sync(kAllLanes, own.distance, lane), __shfl_sync(kAllLanes, own.id, lane)};
}

// The nearest that are farther than `passed`, in order: one in each lane.
struct WarpList {
  int capacity;
  Candidate passed, held = {}, worst = {};

  __device__ void offer(Mask lanes, Lanes<double>& distances, const uint32_t* ids) {
    const int lane = threadIdx.x % kLanes;
    const Candidate own{distances[lane], ids[lane]};
    lanes &= __ballot_sync(kAllLanes, passed < own);
    while (lanes) {
      const Candidate candidate = from_lane(own, take_first(lanes));
      const Candidate nearer = from_lane(held, max_of(lane - 1, 0));
      if (candidate < held) held = lane && candidate < nearer ? nearer : candidate;
      worst = from_lane(held, capacity - 1);
      lanes &= __ballot_sync(kAllLanes, own < worst);
    }
  }
};

// 32 neighbours at a time.
__global__ void search_knn(const __grid_constant__ KnnGraph p, const __grid_constant__ Tree tree) {
  const int64_t number = thread_index() / kLanes;
  if (number >= p.queries.count) return;
  const int lane = threadIdx.x % kLanes;
  const Point query = p.query(tree, number);
  Candidate passed{-1, 0};
  for (int64_t done = 0; done < p.k; done += kLanes) {
    WarpList best{int(min_of(p.k - done, kLanes)), passed};
    if (passed < Candidate{}) search_nearest(p, tree, query, best);
    if (lane < best.capacity) p.write(query.id, done + lane, best.held < Candidate{}, best.held.id);
    passed = best.worst;
  }
}

template <class T>
T wait_for(const T* on_device, Stream stream) {
  T value;
  check_cuda(cudaMemcpyAsync(&value, on_device, sizeof value, cudaMemcpyDeviceToHost, stream));
  check_cuda(cudaStreamSynchronize(stream));
  return value;
}

}  // namespace

void run_on_cuda(const RadiusCount& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const Tree tree(arena, p.points, Device::cuda);
  prepare(p.points, tree, stream);
  find_order(p.points, tree, p.order, stream);
  fill(p.points, tree, p.order, stream);
  launch(search_radius<RadiusCount>, warp_for_each(p.points.count), stream, p, tree);
  wait_for(tree.findings, stream).raise(p.points, "positions");
}

void run_on_cuda(const RadiusGraph& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const Tree tree(arena, p.points, Device::cuda);
  if (p.points.count) p.require_room(wait_for(p.ends + p.points.count - 1, stream));
  prepare(p.points, tree, stream);
  fill(p.points, tree, p.order, stream);
  launch(search_radius<RadiusGraph>, warp_for_each(p.points.count), stream, p, tree);
  launch(pad_edges, grid_for(min_of(p.max_edges, 1 << 16)), stream, p);
  wait_for(tree.findings, stream).raise(p.points, "positions");
}

void run_on_cuda(const KnnGraph& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const KnnBuffers buffers(arena, p, Device::cuda);
  const Tree& tree = buffers.tree;
  prepare(p.points, tree, stream);
  find_order(p.points, tree, buffers.order, stream);
  fill(p.points, tree, buffers.order, stream);
  launch(search_knn, warp_for_each(p.queries.count), stream, p, tree);
  wait_for(tree.findings, stream).raise(p.points, "points");
}

}  // namespace fastops::neighbours
