// The segmented reduction of grouped rows. Work is split by rows and not by segments, so a skewed
// index costs no more than an even one, and the order of every sum is fixed.
//
// A team folds its chunk and writes each segment that lies inside it. What precedes its first
// boundary is its *head*, and what follows its last is its *tail*. A scan over the block joins
// tails to heads. That leaves a head and a tail for each tile, which a second kernel joins.
#pragma once

#include "scatter/cuda/emit.cuh"
#include "scatter/cuda/fold.cuh"

namespace fastops::scatter {

// Extends each team's tail over the teams before it, back to one that had a boundary. Afterwards
// `tails` and `bounded` hold the results for every thread.
template <class Sums>
__device__ __forceinline__ void scan_tails(Sums tail, bool had_boundary, int lanes, Sums* tails,
                                           bool* bounded) {
  for (int distance = lanes;; distance *= 2) {
    tails[threadIdx.x] = tail, bounded[threadIdx.x] = had_boundary;
    const bool open = !had_boundary && threadIdx.x >= distance;
    if (!__syncthreads_or(open)) return;
    if (open) {
      Sums joined = tails[threadIdx.x - distance];
      joined.append(tail);
      tail = joined, had_boundary = bounded[threadIdx.x - distance];
    }
    __syncthreads();
  }
}

template <class Policy, int kVector, bool kScalars>
__global__ void __launch_bounds__(kThreads, kScalars ? 4 : 3)
    reduce_tiles(const __grid_constant__ Problem p, const __grid_constant__ Tiling tiling,
                 uint32_t* head_keys, Partial<Policy, kVector>* partials) {
  using A = typename Policy::Value;
  using Sums = Partial<Policy, kVector>;
  const Place place = kScalars ? Place() : Place(p.layout, tiling.teams);
  const int lanes = kScalars ? 1 : tiling.teams.lanes();
  Sums* heads = shared_memory<Sums>();
  Sums* tails = heads + kThreads;
  bool* bounded = reinterpret_cast<bool*>(tails + kThreads);
  if (threadIdx.x == 0) head_keys[blockIdx.x] = kNone;

  Sums sums = Sums::empty();
  uint32_t head_key = kNone;
  const auto fold = [&](const Staged& slot, const Pack<A, kVector>& values) {
    if (slot.offset >= 0) sums.fold(p, values, slot.row);
    if (slot.ends == kNone) return;
    if (head_key == kNone) {
      head_key = slot.ends, heads[threadIdx.x] = sums;
    } else {
      emit(p, place, slot.ends, sums);
    }
    sums = Sums::empty();
  };
  if constexpr (kScalars) {
    fold_scalars<A>(p, (place.tile * kThreads + place.team) * Tiling::kScalarChunk, fold);
  } else {
    fold_rows<A, kVector>(p, tiling, place, reinterpret_cast<Staged*>(bounded + kThreads), fold);
  }

  scan_tails(sums, head_key != kNone, lanes, tails, bounded);
  Sums* tile_ends = partials + 2 * int64_t{blockIdx.x} * lanes + place.lane;
  if (threadIdx.x >= kThreads - lanes) tile_ends[lanes] = tails[threadIdx.x];
  if (head_key == kNone) return;
  sums = place.team ? tails[threadIdx.x - lanes] : Sums::empty();
  sums.append(heads[threadIdx.x]);
  if (place.team && bounded[threadIdx.x - lanes]) return emit(p, place, head_key, sums);
  tile_ends[0] = sums;
  if (place.lane == 0) head_keys[blockIdx.x] = head_key;
}

// A block ends the first segment of one tile. Its teams share out the tails that belong to it.
template <class Policy, int kVector>
__global__ void __launch_bounds__(kThreads)
    join_tiles(const __grid_constant__ Problem p, const __grid_constant__ Tiling tiling,
               const uint32_t* head_keys, const Partial<Policy, kVector>* partials) {
  using Sums = Partial<Policy, kVector>;
  const uint32_t key = head_keys[blockIdx.x];
  if (key == kNone) return;
  const Place place(p.layout, tiling.teams);
  const int lanes = tiling.teams.lanes(), teams = blockDim.x >> tiling.teams.lane_bits;
  // How many tiles before this one end inside the segment. Each thread probes one, first near by.
  const auto probe = [&](int64_t known, int64_t step) {
    const int64_t tile = place.tile - known - (threadIdx.x + 1) * step;
    return __syncthreads_count(tile >= 0 && p.grouping.keys[(tile + 1) * tiling.rows() - 1] == key);
  };
  int64_t count = probe(0, 1);
  for (int64_t step = count < blockDim.x ? 0 : place.tile; step > 1;) {
    step = ceil_div(step, blockDim.x);
    count += probe(count, step) * step;
  }

  const int64_t stride = 2 * tiling.teams.slices() * lanes, each = ceil_div(count, teams);
  const Sums* head = partials + 2 * int64_t{blockIdx.x} * lanes + place.lane;
  const int64_t end = min_of(count, (place.team + 1) * each);
  Sums sums = Sums::empty();
#pragma unroll 8
  for (int64_t i = place.team * each; i < end; ++i) sums.append(head[(i - count) * stride + lanes]);
  if (count > 1) {
    Sums* shares = shared_memory<Sums>();
    shares[threadIdx.x] = sums;
    __syncthreads();
    for (int team = 1; place.team == 0 && team < min_of(count, teams); ++team) {
      sums.append(shares[team * lanes + place.lane]);
    }
  }
  if (place.team) return;
  sums.append(*head);
  emit(p, place, key, sums);
}

inline constexpr int kKeysPerTeam = 16;

template <class Policy, int kVector>
__global__ void __launch_bounds__(kThreads)
    fill_empty(const __grid_constant__ Problem p, const __grid_constant__ Teams teams) {
  const Place place(p.layout, teams);
  const int64_t first = place.tile * teams.per_block() * kKeysPerTeam + place.team;
  unsigned empty = 0;
#pragma unroll
  for (int i = 0; i < kKeysPerTeam; ++i) {
    const int64_t key = first + i * teams.per_block();
    empty |= (key < p.layout.keys && p.counts[key] == 0) << i;
  }
  for (; empty; empty &= empty - 1) {
    emit(p, place, first + (__ffs(empty) - 1) * teams.per_block(),
         Partial<Policy, kVector>::empty());
  }
}

template <class A, int kVector>
void reduce_grouped(const Problem& p, const CudaBuffers& b, Stream stream) {
  const Tiling& tiling = b.tiling;
  const Teams& teams = tiling.teams;
  visit_policy<A>(p.reduce, [&]<class Policy>(Policy) {
    using Sums = Partial<Policy, kVector>;
    static_assert(sizeof(Sums) <= partial_bytes(kVector));
    auto* partials = reinterpret_cast<Sums*>(b.partials);
    const int64_t blocks = tiling.tiles * teams.slices();
    const int shared = kThreads * (2 * sizeof(Sums) + 1) +
                       (tiling.scalars ? 0 : staged_slots(tiling) * sizeof(Staged));
    const int joiners = clamp(8 * teams.lanes(), 2 * kWarp, kThreads / 2);
    const auto kernel = tiling.scalars ? reduce_tiles<Policy, kVector, kVector == 1>
                                       : reduce_tiles<Policy, kVector, false>;
    launch(kernel, {blocks, kThreads, shared}, stream, p, tiling, b.head_keys, partials);
    launch(join_tiles<Policy, kVector>, {blocks, joiners, joiners * int{sizeof(Sums)}}, stream, p,
           tiling, b.head_keys, partials);
    launch(fill_empty<Policy, kVector>,
           {ceil_div(p.layout.keys, teams.per_block() * kKeysPerTeam) * teams.slices(), kThreads},
           stream, p, teams);
  });
}

}  // namespace fastops::scatter
