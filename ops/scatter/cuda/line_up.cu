// Copies the edges' nodes and weights into the order of a grouping: see EdgeAccess.
#include "core/cuda/launch.cuh"
#include "scatter/cuda/passes.h"

namespace fastops::scatter {
namespace {

constexpr int kEdgesPerThread = 4;

// Weights move as words of their size. `weights` is null if they stay where they are.
template <class Word>
__global__ void line_up(const Messages messages, const uint32_t* order, int64_t count,
                        uint32_t* nodes, Word* weights) {
  const int64_t first = int64_t{blockIdx.x} * kBlock * kEdgesPerThread + threadIdx.x;
  uint32_t edges[kEdgesPerThread];
  int64_t sources[kEdgesPerThread];
  Word factors[kEdgesPerThread] = {};
#pragma unroll
  for (int i = 0; i < kEdgesPerThread; ++i) edges[i] = order[min_of(first + i * kBlock, count - 1)];
#pragma unroll
  for (int i = 0; i < kEdgesPerThread; ++i) {
    sources[i] = edges[i] < count ? messages.source[edges[i]] : -1;
    if (weights && edges[i] < count) factors[i] = messages.weights.as<Word>()[edges[i]];
  }
#pragma unroll
  for (int i = 0; i < kEdgesPerThread; ++i) {
    if (first + i * kBlock >= count) return;
    nodes[first + i * kBlock] = in_range(sources[i], messages.nodes) ? sources[i] : kNone;
    if (weights) weights[first + i * kBlock] = factors[i];
  }
}

}  // namespace

Source line_up_edges(const Segmented& p, const Grouping& grouping, const CudaBuffers& buffers,
                     Stream stream) {
  const int64_t count = p.layout().rows;
  Source source = p.source;
  auto* winning = std::get_if<WinningMessages>(&source);
  Messages& messages = winning ? *winning : std::get<Messages>(source);
  visit_among<Half, BFloat, float>(messages.weights.dtype, [&]<class T>(T) {
    using Word = std::conditional_t<kIs16BitFloat<T>, uint16_t, uint32_t>;
    launch(line_up<Word>, grid_for(ceil_div(count, kEdgesPerThread)), stream, messages,
           grouping.order, count, buffers.nodes, reinterpret_cast<Word*>(buffers.weights));
  });
  messages.source = {buffers.nodes, count};
  if (buffers.weights) messages.weights.data = buffers.weights;
  messages.lined_up = true;
  return source;
}

}  // namespace fastops::scatter
