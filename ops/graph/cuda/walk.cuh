// Runs a *program* on every node: see graph/walk.h and Lanes. Each thread makes one from the op's
// Arguments and its Lane, and a whole warp calls these together:
//   empty(), merge(a, b)           of its State
//   enter(node)                    reads what all the node's edges share
//   load(visit)                    starts the loads of an edge
//   fold(state, visits, loaded)    takes kBatch of those
// The first team alone calls `finish(node, state)`.
#pragma once

#include "core/strategy.h"
#include "graph/cuda/lane.cuh"
#include "graph/cuda/padding.cuh"
#include "scatter/cuda/partial.cuh"

namespace fastops::graph {

// A place in a batch. If it has no edge it names one all the same, so that its loads need no test.
struct Visit {
  uint32_t edge, other;
  bool exists;
};

// For merge_lanes and merge_warps.
template <class Program>
__device__ __forceinline__ auto merged(const Program& program, const typename Program::State& a,
                                       const typename Program::State& b)
    -> decltype(program.merge(a, b)) {
  return program.merge(a, b);
}

// A program whose state is only sums.
template <class Value, int kSize>
struct Summing {
  using State = Numbers<Value, kSize>;

  __device__ __forceinline__ State empty() const { return {}; }
  __device__ __forceinline__ State merge(State a, const State& b) const { return a.add(1, b), a; }
};

// One launch. The blocks of the long nodes come first, as they have the most to do; then those of
// the other nodes; and then any that clear the rows of padding.
struct Route {
  Walk walk;
  Lanes lanes;
  Pieces pieces;
  uint32_t first_slice, first_node_block, first_padding_block;
  void* slots;  // null if a block takes a long node whole

  __device__ __forceinline__ uint32_t slice() const { return first_slice + blockIdx.y; }
  __device__ __forceinline__ int team() const { return threadIdx.x % kWarp >> lanes.team_bits; }
  __device__ __forceinline__ int teams() const { return kWarp >> lanes.team_bits; }

  template <class State>
  __device__ __forceinline__ State& slot(int64_t number) const {
    const int in_team = threadIdx.x & ((1 << lanes.team_bits) - 1);
    return static_cast<State*>(
        slots)[((slice() * pieces.slots() + number) << lanes.team_bits) + in_team];
  }
};

// Through a shuffle, which tells the compiler that the whole warp agrees.
__device__ __forceinline__ uint32_t warp_in_block() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
}

// This warp's part of a span that its block shares.
__device__ __forceinline__ Span share_of(Span span, uint32_t warp) {
  const int bits = __ffs(blockDim.x / kWarp) - 1;
  const uint64_t size = span.size();
  return {span.begin + uint32_t(size * warp >> bits),
          span.begin + uint32_t(size * (warp + 1) >> bits)};
}

// Finding an edge takes two loads, one after the other. So each lane finds a different one, and
// they pass them around.
template <class Program>
__device__ __forceinline__ typename Program::State fold_edges(const Route& route, Program& program,
                                                              const Part& part) {
  constexpr int kBatch = Program::kBatch;
  const uint32_t lane = threadIdx.x % kWarp, teams = route.teams();
  auto state = program.empty();
  program.enter(part.node);
#pragma unroll 1
  for (uint32_t start = part.span.begin, count; start < part.span.end; start += count) {
    count = min_of(part.span.end - start, kWarp);
    Edge found = lane < count ? route.walk.edge_at(start + lane) : Edge{};
    if (!Program::kNeedsFarEnd) found.other = found.id;  // which spares its load
    const unsigned present = __ballot_sync(kAllLanes, bool(found));
    if (!found) found = {0, 0};
    uint32_t from = route.team();
#pragma unroll 1
    for (unsigned left = present; left; left = __funnelshift_rc(left, 0, kBatch * teams)) {
      Visit visits[kBatch];
      typename Program::Loaded loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i, from += teams) {
        const uint32_t edge = program.needs_edge() ? __shfl_sync(kAllLanes, found.id, from) : 0;
        visits[i] = {edge, __shfl_sync(kAllLanes, found.other, from),
                     bool(__funnelshift_rc(present, 0, from) & 1)};
        loaded[i] = program.load(visits[i]);
      }
      program.fold(state, visits, loaded);
    }
  }
  merge_lanes(program, state, route.lanes.team_bits, 5);
  return state;
}

template <class Program>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, Program::kBlocks)
    walk_nodes(const __grid_constant__ Route route,
               const __grid_constant__ typename Program::Arguments arguments,
               const __grid_constant__ PaddedRows padded) {
  using State = typename Program::State;
  const uint32_t warp = warp_in_block(), warps = blockDim.x / kWarp;
  const bool is_long = blockIdx.x < route.first_node_block, together = is_long && !route.slots;
  Part part;
  if (blockIdx.x >= route.first_padding_block) {
    if (Program::kClearsPadding && route.slice() == 0) {
      clear_padding(padded, (blockIdx.x - route.first_padding_block) * warps + warp);
    }
  } else if (!is_long) {
    part = route.pieces.whole(route.walk, (blockIdx.x - route.first_node_block) * warps + warp);
  } else if (together) {
    part = route.pieces.starting_in(route.walk, blockIdx.x);
    part.span = share_of(part.span, warp);
  } else if (blockIdx.x * warps + warp < route.pieces.slots()) {
    part = route.pieces.in_slot(route.walk, blockIdx.x * warps + warp);
  }
  if (!part) return;

  Program program(arguments, Lane(route.lanes, route.slice()));
  State state = fold_edges(route, program, part);
  if (together) {
    merge_warps(program, state, route.lanes.team_bits, shared_memory<State>());
    if (warp > 0) return;
  }
  if (route.team() > 0) return;
  if (is_long && !together) {
    route.slot<State>(blockIdx.x * warps + warp) = state;
  } else {
    program.finish(part.node, state);
  }
}

inline constexpr int kJoinThreads = 1024, kJoinedPieces = 128;

// A block lists the nodes that start in its pieces. Its warps take one each of those with few
// slots, and then all work on each of the others.
template <class Program>
__global__ void __launch_bounds__(kJoinThreads)
    join_nodes(const __grid_constant__ Route route,
               const __grid_constant__ typename Program::Arguments arguments,
               uint32_t most_for_a_warp) {
  using State = typename Program::State;
  constexpr uint32_t kWarps = kJoinThreads / kWarp, kAtOnce = 3;
  struct Found {
    uint32_t piece, node, slots;
  };
  __shared__ Found lists[2][kJoinedPieces];
  __shared__ uint32_t counts[2];
  if (threadIdx.x < 2) counts[threadIdx.x] = 0;
  const uint32_t piece = blockIdx.x * kJoinedPieces + threadIdx.x;
  const Part own =
      threadIdx.x < kJoinedPieces ? route.pieces.starting_in(route.walk, piece) : Part{};
  if (!__syncthreads_or(bool(own))) return;
  if (own) {
    const uint32_t slots = route.pieces.slots_of(own.span), list = slots > most_for_a_warp;
    lists[list][atomicAdd(&counts[list], 1)] = {piece, own.node, slots};
  }
  __syncthreads();

  const Program program(arguments, Lane(route.lanes, route.slice()));
  const uint32_t warp = warp_in_block(), turns_alone = ceil_div(counts[0], kWarps);
#pragma unroll 1
  for (uint32_t turn = 0; turn < turns_alone + counts[1]; ++turn) {
    const bool together = turn >= turns_alone;
    const uint32_t at = together ? turn - turns_alone : turn * kWarps + warp;
    if (at >= counts[together]) continue;
    const Found found = lists[together][at];
    const Span steps = together ? share_of({0, found.slots}, warp) : Span{0, found.slots};
    State total = program.empty();
    for (uint32_t step = steps.begin + route.team(); step < steps.end;) {
      State loaded[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, step += route.teams()) {
        loaded[i] = program.empty();
        if (step < steps.end) loaded[i] = route.slot<State>(Pieces::slot_at(found.piece, step));
      }
#pragma unroll
      for (int i = 1; i < kAtOnce; ++i) loaded[0] = program.merge(loaded[0], loaded[i]);
      total = program.merge(total, loaded[0]);
    }
    merge_lanes(program, total, route.lanes.team_bits, 5);
    if (together) merge_warps(program, total, route.lanes.team_bits, shared_memory<State>());
    if (route.team() == 0 && (!together || warp == 0)) program.finish(found.node, total);
  }
}

// `lanes` must need no more room in a slot than the plan's.
template <class Program>
void walk_edges(const Walk& walk, const CudaWalkPlan& plan, const Lanes& lanes, char* slots,
                const typename Program::Arguments& arguments, const PaddedRows& padded,
                Stream stream) {
  constexpr int kStateBytes = sizeof(typename Program::State), kMostLayers = 65535;
  static_assert(kStateBytes <=
                Lanes::state_bytes(Program::kVector, sizeof(typename Program::Value)));
  // A block stays until its slowest warp is done, so without a use for large ones they are small.
  const bool cuts = plan.strategy == CudaWalk::cut_nodes;
  const int warps = cuts ? 2 : 4, warp_bytes = kStateBytes << lanes.team_bits;
  Route route{.walk = walk, .lanes = lanes, .pieces = plan.pieces, .slots = slots};
  if (walk.other_nodes == 0) route.walk.edges = route.pieces.count = 0;  // there is no row to name
  route.first_node_block = cuts ? ceil_div(route.pieces.slots(), warps) : route.pieces.count;
  route.first_padding_block = route.first_node_block + ceil_div(walk.nodes, warps);
  const int64_t blocks =
      route.first_padding_block + ceil_div(padded.edges(), warps * kEdgesClearedByWarp);
  for (; route.first_slice < lanes.slices; route.first_slice += kMostLayers) {
    const int layers = min_of(lanes.slices - route.first_slice, kMostLayers);
    launch(walk_nodes<Program>, {blocks, warps * kWarp, cuts ? 0 : warps * warp_bytes, layers},
           stream, route, arguments, padded);
    launch(join_nodes<Program>,
           {cuts ? ceil_div(route.pieces.count, kJoinedPieces) : 0, kJoinThreads,
            kJoinThreads / kWarp * warp_bytes, layers},
           stream, route, arguments, part_size(18 * kWarp >> lanes.team_bits, 3));
  }
}

void add_rows(const RowSum& sum, const Array& result, Stream stream);

}  // namespace fastops::graph
