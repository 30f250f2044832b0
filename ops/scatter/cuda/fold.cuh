// Reads a team's chunk of the grouped rows.
#pragma once

#include "scatter/cuda/team.cuh"

namespace fastops::scatter {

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

// Each step's loads are issued together, since a step must wait for the one before.
__device__ __forceinline__ void stage_tile(const Problem& p, const Tiling& tiling, int64_t tile,
                                           Staged* staged) {
  constexpr int kAtOnce = 4;
  const int chunk_bits = __ffs(tiling.chunk) - 1;
  const int64_t rows = p.layout.rows, start = tile * tiling.rows();
  for (int first = threadIdx.x; first < tiling.rows(); first += kAtOnce * kThreads) {
    uint32_t keys[kAtOnce], nexts[kAtOnce], order[kAtOnce];
    int64_t nodes[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int64_t at = start + first + i * kThreads;
      keys[i] = at < rows ? p.grouping.keys[at] : kNone;
      nexts[i] = at + 1 < rows ? p.grouping.keys[at + 1] : kNone;
      order[i] = at < rows ? p.row_at(at) : kNone;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      nodes[i] = p.source ? p.source[min_of<int64_t>(order[i], rows - 1)] : 0;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int slot = first + i * kThreads;
      if (slot >= tiling.rows()) break;
      const uint32_t key = keys[i] < p.layout.keys ? keys[i] : kNone;
      const bool real = key != kNone && order[i] < (p.source ? rows : p.src_rows);
      staged[slot + (slot >> chunk_bits)] = {!real      ? -1
                                             : p.source ? p.node_offset(nodes[i])
                                                        : p.layout.row_offset(order[i]),
                                             order[i], nexts[i] == key ? kNone : key};
    }
  }
  __syncthreads();
}

// Calls `fold(row, its values)` for each row of the team's chunk.
template <class A, int kVector, class Fold>
__device__ __forceinline__ void fold_rows(const Problem& p, const Tiling& tiling,
                                          const Place& place, Staged* staged, Fold fold) {
  // Rows that a thread loads before it folds them. More vectors would spill around `emit`.
  constexpr int kBatch = kVector > 1 ? 4 : Tiling::kLeastChunk;
  stage_tile(p, tiling, place.tile, staged);
  const int64_t head = p.heads == 1 ? 0 : place.column / p.head_width;
  const Staged* chunk = staged + place.team * (tiling.chunk + 1);
  for (const Staged* batch = chunk; batch < chunk + tiling.chunk; batch += kBatch) {
    int64_t offsets[kBatch];
    Pack<A, kVector> values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) offsets[i] = place.active ? batch[i].offset : -1;
    load_rows(p.src, place.in_rows, offsets, values);
    if (p.weights) {
      Pack<A, 1> weights[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        offsets[i] = place.active && batch[i].offset >= 0 ? batch[i].row * p.heads : -1;
      load_rows(p.weights, head, offsets, weights);
#pragma unroll
      for (int i = 0; i < kBatch * kVector; ++i)
        values[i / kVector][i % kVector] *= weights[i / kVector][0];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) fold(Staged(batch[i]), values[i]);
  }
}

// The same for a vector of sorted scalars. A team is one thread, and its chunk a few vector loads.
template <class A, class Fold>
__device__ __forceinline__ void fold_scalars(const Problem& p, int64_t first, Fold fold) {
  constexpr int kChunk = Tiling::kScalarChunk;
  const auto row = [&](int i, uint32_t key, uint32_t next, A value) {
    const bool real = key < uint32_t(p.layout.keys);
    fold(Staged{real ? 0 : -1, uint32_t(first + i), real && next != key ? key : kNone},
         Pack<A, 1>{value});
  };
  const uint32_t* keys = p.grouping.keys + first;
  if (const int64_t left = p.layout.rows - first; left <= kChunk) {
#pragma unroll 1
    for (int i = 0; i < left; ++i)
      row(i, keys[i], i + 1 < left ? keys[i + 1] : kNone, p.src.get<A>(first + i));
    return;
  }
  const auto loaded = load_pack<kChunk>(keys);
  const uint32_t after = keys[kChunk];
  Pack<A, 4> values[kChunk / 4];
  load_rows(p.src, first, {0, 4, 8, 12}, values);
#pragma unroll
  for (int i = 0; i < kChunk; ++i)
    row(i, loaded[i], i + 1 < kChunk ? loaded[i + 1] : after, values[i / 4][i % 4]);
}

}  // namespace fastops::scatter
