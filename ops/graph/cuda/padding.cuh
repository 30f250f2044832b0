// Clears PaddedRows.
#pragma once

#include "core/cuda/launch.cuh"
#include "graph/walk.h"

namespace fastops::graph {

inline constexpr int kEdgesClearedByWarp = 128;

// `warp` is its number among those that do this.
__device__ __forceinline__ void clear_padding(const PaddedRows& padded, int64_t warp) {
  const int lane = threadIdx.x % kWarp;
  const int64_t first = warp * kEdgesClearedByWarp, edges = padded.source.size;
  unsigned found = 0;  // a bit for each step of this lane
#pragma unroll
  for (int step = 0; step < kEdgesClearedByWarp / kWarp; ++step) {
    const int64_t edge = first + step * kWarp + lane;
    found |= (padded.is_padding(min_of(edge, edges - 1)) & (edge < edges)) << step;
  }
  for (int step = 0; __any_sync(kAllLanes, found); ++step, found >>= 1) {
    for (unsigned lanes = __ballot_sync(kAllLanes, found & 1); lanes; lanes &= lanes - 1) {
      const int64_t edge = first + step * kWarp + __ffs(lanes) - 1;
      for (const auto& [data, bytes] : padded.tensors) {
#pragma unroll 1
        for (int64_t at = lane; data && at < bytes / 2; at += kWarp) {
          static_cast<uint16_t*>(data)[edge * (bytes / 2) + at] = 0;
        }
      }
    }
  }
}

}  // namespace fastops::graph
