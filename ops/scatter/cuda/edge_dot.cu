// A team takes one edge and head, and adds up its lanes by shuffles.
#include "scatter/cuda/team.cuh"
#include "scatter/ops.h"

namespace fastops::scatter {
namespace {

template <class A, int kVector>
__global__ void dot_edges(const __grid_constant__ EdgeDot p, int lane_bits) {
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const int64_t dot = thread_index() >> lane_bits;
  const bool exists = dot < p.source.size * p.heads;
  int64_t in_left, in_right;
  A sum = 0;
  if (exists && p.locate(dot, in_left, in_right)) {
    for (int64_t column = lane * kVector; column < p.head_width; column += lanes * kVector) {
      const auto left = load_row<A, kVector>(p.left, in_left + column);
      const auto right = load_row<A, kVector>(p.right, in_right + column);
#pragma unroll
      for (int i = 0; i < kVector; ++i) sum += left[i] * right[i];
    }
  }
  for (int step = lanes / 2; step > 0; step /= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  if (exists && lane == 0) p.dots.set(dot, sum);
}

}  // namespace

void edge_dot_cuda(const Call& call, Stream stream) {
  const EdgeDot p(call);
  const Teams teams(p.dots.dtype, p.head_width, p.head_width, 1);
  const auto kernel = teams.vector == 4            ? dot_edges<float, 4>
                      : p.dots.dtype == DType::f64 ? dot_edges<double, 1>
                                                   : dot_edges<float, 1>;
  launch(kernel, grid_for(p.source.size * p.heads << teams.lane_bits), stream, p, teams.lane_bits);
}

}  // namespace fastops::scatter
