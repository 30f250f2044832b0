// Value team takes one edge and head, and adds up its lanes by shuffles.
#include "scatter/cuda/team.cuh"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

template <class Value, int kVector>
__global__ void dot_edges(const __grid_constant__ EdgeDot p, int lane_bits) {
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const int64_t dot = thread_index() >> lane_bits;
  const bool exists = dot < p.source.size * p.heads;
  const int64_t edge = p.heads == 1 ? dot : dot / p.heads;
  int64_t in_left, in_right;
  Value sum = 0;
  if (exists && p.locate(edge, dot - edge * p.heads, in_left, in_right)) {
    for (int64_t column = lane * kVector; column < p.head_width; column += lanes * kVector) {
      const auto left = load_row<Value, kVector>(p.left, in_left + column);
      const auto right = load_row<Value, kVector>(p.right, in_right + column);
#pragma unroll
      for (int i = 0; i < kVector; ++i) sum += left[i] * right[i];
    }
  }
  for (int step = lanes / 2; step > 0; step /= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  if (exists && lane == 0) p.dots.set(dot, sum);
}

}  // namespace

void run_on_cuda(const EdgeDot& p, void*, Stream stream) {
  const Teams teams(Teams::vector_for(p.dots.dtype, p.head_width), p.head_width);
  visit_teams(p.dots.dtype, teams, [&]<class Value, class Vector>(Value, Vector) {
    if constexpr (std::is_integral_v<Value>) {
      reject_dtype(p.dots.dtype);
    } else {
      launch(dot_edges<Value, Vector::value>,
             grid_for(p.source.size * p.heads << teams.column_bits), stream, p, teams.column_bits);
    }
  });
}

}  // namespace fastops::scatter
