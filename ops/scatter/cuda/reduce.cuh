// The segmented reduction of grouped rows. Work is split by rows and not by segments, so a skewed
// index costs no more than an even one, and the order of every sum is fixed.
//
// A team folds its chunk and writes each segment that lies inside it. What precedes its first
// boundary is its *head*, and what follows its last is its *tail*. A scan over the block joins
// tails to heads. That leaves a head and a tail for each tile, which a second kernel joins.
#pragma once

#include "scatter/cuda/team.cuh"

namespace fastops::scatter {

template <class Policy, int kVector>
__device__ __forceinline__ void emit(const Problem& p, const Place& place, uint32_t key,
                                     const Partial<Policy, kVector>& partial) {
  using A = typename Policy::Value;
  if (!place.active) return;
  const int64_t at = p.layout.key_offset(key) + place.in_keys;
  Pack<A, kVector> values{}, log_sums;
  Pack<int64_t, kVector> args;
  if (p.initial) values = load_row<A, kVector>(p.initial, at);
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    const Result<A> result = finish<Policy>(p, partial.states[i], partial.count, values[i]);
    values[i] = result.value, log_sums[i] = result.log_sum, args[i] = arg_of(p, result.row);
  }
  store_row(p.reduced, at, values);
  if constexpr (kHasArg<Policy>) store_pack(p.arg + at, args);
  if (kHasLogSum<Policy> && p.is_softmax) store_pack(p.log_sums.as<A>() + at, log_sums);
  if (place.slice == 0 && place.lane == 0 && partial.count) p.counts[key] = partial.count;
}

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

// One row of a tile, resolved once for all the lanes that read it.
struct __align__(16) Staged {
  int64_t offset;
  uint32_t row;
  uint32_t ends;  // the key whose last row this is, or kNone
};

// Slots are padded by one for each chunk, which spreads the teams over the banks.
FASTOPS_INLINE int staged_slots(const Tiling& tiling) {
  return tiling.rows() + tiling.teams.per_block();
}

__device__ __forceinline__ void stage_tile(const Problem& p, const Tiling& tiling, int64_t tile,
                                           Staged* staged) {
  const int chunk_bits = __ffs(tiling.chunk) - 1;
#pragma unroll 4
  for (int i = threadIdx.x; i < tiling.rows(); i += kThreads) {
    const int64_t at = tile * tiling.rows() + i;
    Staged slot{-1, 0, kNone};
    if (at < p.layout.rows) {
      const uint32_t next = at + 1 < p.layout.rows ? p.grouping.keys[at + 1] : kNone;
      const Entry entry = p.grouped(at);
      slot = {entry.offset, entry.row, next == entry.key ? kNone : entry.key};
    }
    staged[i + (i >> chunk_bits)] = slot;
  }
  __syncthreads();
}

template <class Policy, int kVector>
__global__ void __launch_bounds__(kThreads, kVector == 1 ? 4 : 3)
    reduce_tiles(const __grid_constant__ Problem p, const __grid_constant__ Tiling tiling,
                 uint32_t* head_keys, Partial<Policy, kVector>* partials) {
  using A = typename Policy::Value;
  using Sums = Partial<Policy, kVector>;
  constexpr int kBatch = Tiling::kBatch;
  const Place place(p.layout, tiling.teams);
  const int lanes = tiling.teams.lanes();
  Staged* staged = shared_memory<Staged>();
  Sums* heads = reinterpret_cast<Sums*>(staged + staged_slots(tiling));
  Sums* tails = heads + kThreads;
  bool* bounded = reinterpret_cast<bool*>(tails + kThreads);
  if (threadIdx.x == 0) head_keys[blockIdx.x] = kNone;
  stage_tile(p, tiling, place.tile, staged);

  const int64_t head = p.heads == 1 ? 0 : place.column / p.head_width;
  const Staged* chunk = staged + place.team * (tiling.chunk + 1);
  Sums sums = Sums::empty();
  uint32_t head_key = kNone;
  for (const Staged* batch = chunk; batch < chunk + tiling.chunk; batch += kBatch) {
    int64_t offsets[kBatch];
    Pack<A, kVector> values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) offsets[i] = place.active ? batch[i].offset : -1;
    load_rows(p.src, place.in_rows, offsets, values);
    if (p.weights) {
      Pack<A, 1> weights[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) offsets[i] = offsets[i] < 0 ? -1 : batch[i].row * p.heads;
      load_rows(p.weights, head, offsets, weights);
#pragma unroll
      for (int i = 0; i < kBatch * kVector; ++i)
        values[i / kVector][i % kVector] *= weights[i / kVector][0];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Staged slot = batch[i];
      if (slot.offset >= 0) sums.fold(p, values[i], slot.row);
      if (slot.ends == kNone) continue;
      if (head_key == kNone) {
        head_key = slot.ends, heads[threadIdx.x] = sums;
      } else {
        emit(p, place, slot.ends, sums);
      }
      sums = Sums::empty();
    }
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
  // Whether the tile that is `back` + 1 before this one has no part in the segment.
  const auto apart = [&](int64_t back) {
    return back >= place.tile || p.grouping.keys[(place.tile - back) * tiling.rows() - 1] != key;
  };
  const int64_t count = apart(1) ? !apart(0) : first_where(place.tile, apart);

  const int64_t stride = 2 * tiling.teams.slices() * lanes, each = ceil_div(count, teams);
  const Sums* head = partials + 2 * int64_t{blockIdx.x} * lanes + place.lane;
  const int64_t end = lesser(count, (place.team + 1) * each);
  Sums sums = Sums::empty();
#pragma unroll 4
  for (int64_t i = place.team * each; i < end; ++i) sums.append(head[(i - count) * stride + lanes]);
  if (count > 1) {
    Sums* shares = shared_memory<Sums>();
    shares[threadIdx.x] = sums;
    __syncthreads();
    for (int team = 1; place.team == 0 && team < teams; ++team) {
      sums.append(shares[team * lanes + place.lane]);
    }
  }
  if (place.team) return;
  sums.append(*head);
  emit(p, place, key, sums);
}

inline constexpr int kKeysPerTeam = 4;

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
    const int shared = staged_slots(tiling) * sizeof(Staged) + kThreads * (2 * sizeof(Sums) + 1);
    const int joiners = clamp(8 * teams.lanes(), kWarp, kThreads);
    launch(reduce_tiles<Policy, kVector>, {blocks, kThreads, shared}, stream, p, tiling,
           b.head_keys, partials);
    launch(join_tiles<Policy, kVector>, {blocks, joiners, joiners * int{sizeof(Sums)}}, stream, p,
           tiling, b.head_keys, partials);
    launch(fill_empty<Policy, kVector>,
           {ceil_div(p.layout.keys, teams.per_block() * kKeysPerTeam) * teams.slices(), kThreads},
           stream, p, teams);
  });
}

}  // namespace fastops::scatter
