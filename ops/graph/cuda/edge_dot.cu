// A team of lanes takes one head of an edge, and adds up its lanes by shuffles.
#include "core/strategy.h"
#include "graph/entries.h"
#include "scatter/cuda/checking.h"
#include "scatter/cuda/row_order.cuh"

namespace fastops::graph {
namespace {

// A lane has kLoads vectors of each end in flight.
template <class Stored, int kVector, int kLoads>
__global__ void edge_dot(int lane_bits, int32_t vectors, int64_t dots, int* alarm,
                         const __grid_constant__ EdgeDot p, const Divisor<int64_t> by_heads) {
  using Value = Computed<Stored>;
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const int64_t team = thread_index() >> lane_bits, dot = min_of(team, dots - 1);
  const uint32_t heads = p.heads, edge = heads == 1 ? dot : by_heads.quotient(dot);
  const Entry from(p.source, edge), to(p.target, edge);
  const bool joins = from.is_below(p.left_rows) & to.is_below(p.right_rows);
  const uint32_t first = (uint32_t(dot) - edge * heads) * vectors + lane, stride = heads * vectors;
  using Vector = Pack<Stored, kVector>;
  const Vector* left = p.left.as<Vector>() + (uint64_t{from.words.x} * stride + first);
  const Vector* right = p.right.as<Vector>() + (uint64_t{to.words.x} * stride + first);

  Value sum = 0;
#pragma unroll 1
  for (int32_t rest = joins ? vectors - lane : 0; rest > 0; rest -= kLoads * lanes) {
    Raw<Stored, kVector> lefts[kLoads] = {}, rights[kLoads] = {};
#pragma unroll
    for (int i = 0; i < kLoads; ++i, left += lanes, right += lanes) {
      if (i * lanes >= rest) continue;
      lefts[i] = load_raw<kVector>(left->lane), rights[i] = load_raw<kVector>(right->lane);
    }
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const Pack<Value, kVector> a = lefts[i].widened(), b = rights[i].widened();
#pragma unroll
      for (int c = 0; c < kVector; ++c) sum += a[c] * b[c];
    }
  }
#pragma unroll 1
  for (int step = lanes / 2; step > 0; step /= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  if (lane || team >= dots) return;
  sum = joins ? sum * p.scale.as<Value>() : p.of_padding.as<Value>();
  p.dots.dtype == dtype_of<Value>() ? void(p.dots.as<Value>()[dot] = sum)
                                    : void(p.dots.as<Stored>()[dot] = convert<Stored>(sum));
  if (!joins && alarm &&
      (from.is_beyond(p.source, p.left_rows) || to.is_beyond(p.target, p.right_rows)))
    *alarm = 1;
}

template <class Stored, int kVector>
void launch_dots(const EdgeDot& p, int* alarm, Stream stream) {
  const int64_t dots = p.source.size * p.heads, vectors = p.head_width / kVector;
  // On large input a lane takes more vectors, which leaves fewer idle and spares shuffles.
  const bool is_large = dots * vectors >= part_size(1 << 17, 8);
  const int bits = ceil_log2(vectors), load_bits = !is_large ? 1 : kVector < 4 ? 3 : 1 + (bits > 4);
  const int least_lane_bits = is_large && vectors <= 3 ? 0 : min_of(bits, 1);
  const int lane_bits = clamp(bits - load_bits, least_lane_bits, 5);
  const int64_t each = ceil_div<int64_t>(vectors, 1 << lane_bits);
  launch(each > 4 ? edge_dot < Stored, kVector,
         kVector < 4 ? 8 : 4 >
     : each > 2 ? edge_dot<Stored, kVector, 4>
                : edge_dot<Stored, kVector, 2>,
         grid_for(dots << lane_bits), stream, lane_bits, vectors, dots, alarm, p, Divisor(p.heads));
}

}  // namespace

void run_on_cuda(const EdgeDot& p, void*, Stream stream) {
  Checking checking(p.checks, stream);
  if (p.dots) {
    visit_float(p.left.dtype, [&]<class Stored>(Stored) {
      if constexpr (sizeof(Stored) <= 4) {
        if (p.head_width % 4 == 0) return launch_dots<Stored, 4>(p, checking.hand_over(), stream);
        if (p.head_width % 2 == 0) return launch_dots<Stored, 2>(p, checking.hand_over(), stream);
      }
      launch_dots<Stored, 1>(p, checking.hand_over(), stream);
    });
  }
  checking.finish();
}

}  // namespace fastops::graph
