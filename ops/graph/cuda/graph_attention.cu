// The forward pass of attention: one walk by target, with the softmax built up as it goes.
#include "graph/cuda/scores.cuh"

namespace fastops::graph {
namespace {

template <class Scores>
struct Attend {
  using Access = typename Scores::Access;
  using Keys = typename Scores::Keys;
  using Value = typename Access::Value;
  using Arguments = Attention;
  static constexpr bool kNeedsFarEnd = true, kClearsPadding = false;
  static constexpr int kVector = Access::kVector, kBatch = Scores::kAdditive ? 4 : 2;
  static constexpr int kBlocks = Access::kIsGeneral ? 3 : 4;

  struct State {
    typename Access::Vector sums;
    Softmax<Value> softmax;
  };
  struct Loaded {
    typename Keys::Loaded key;
    typename Access::Loaded value;
    typename Scores::Terms terms;
  };

  const Attention& p;
  const Scores scorer;
  const Columns columns;
  const typename Keys::Cursor keys;
  const typename Access::Cursor values;
  uint32_t target;
  typename Scores::Features query;

  __device__ __forceinline__ Attend(const Attention& p, const Lane& lane)
      : p(p),
        scorer(p, lane),
        columns(lane, p.heads, p.width),
        keys(p.key, scorer.columns),
        values(p.value, columns) {}

  __device__ __forceinline__ State empty() const { return {}; }
  __device__ __forceinline__ State merge(State a, const State& b) const {
    a.sums = a.sums.times(a.softmax.raise_to(b.softmax.largest));
    const Value share = a.softmax.share_of(b.softmax.largest);
    a.softmax.total += share * b.softmax.total;
    return a.sums.add(share, b.sums), a;
  }

  __device__ __forceinline__ void enter(uint32_t node) {
    target = node, query = scorer.read(p.query, node);
  }
  __device__ __forceinline__ bool needs_edge() const { return scorer.has_terms(); }
  __device__ __forceinline__ Loaded load(const Visit& visit) const {
    return {keys.load(visit.other), values.load(visit.other), scorer.load_terms(visit)};
  }

  __device__ __forceinline__ void fold(State& state, const Visit (&visits)[kBatch],
                                       const Loaded (&loaded)[kBatch]) const {
    Value scores[kBatch], largest = state.softmax.largest;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      scores[i] = scorer.terms(query, Keys::widened(p.key, loaded[i].key), target, visits[i].other);
    }
    if (!Scores::kAdditive) scorer.lane.add_over_head(scores);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      scores[i] = scorer.score(scores[i], loaded[i].terms);
      if (visits[i].exists) largest = fmax(largest, scores[i]);
    }
    state.sums = state.sums.times(state.softmax.raise_to(largest));
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Value share = state.softmax.share_of(scores[i]);
      const auto value = Access::widened(p.value, loaded[i].value);
      if (!visits[i].exists || is_left_out(scores[i])) continue;
      state.softmax.total += share;
      state.sums.add(share * scorer.weight(loaded[i].terms), value);
    }
  }

  __device__ __forceinline__ void finish(uint32_t node, const State& state) const {
    auto results = state.sums.times(state.softmax.inverse());
    if (columns.exist) Access::store(p.output, columns(node), results);
    if (columns.exist && p.residuals) {
#pragma unroll
      for (int i = 0; i < kVector; ++i) results[i] = residual_of(results[i], p.dtype);
      Access::store(p.residuals, columns(node), results);
    }
    if (scorer.lane.leads())
      static_cast<Softmax<Value>*>(p.normalisers)[scorer.heads()(node)] = state.softmax;
  }
};

}  // namespace

void run_on_cuda(const Attention& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const WalkBuffers buffers(arena, p, Device::cuda);
  const CudaWalkPlan plan(p, lanes_for(p));
  visit_scorer(p, plan.lanes, [&]<class Tag>(Tag) {
    walk_edges<Attend<typename Tag::type>>(p.by_target, plan, plan.lanes, buffers.slots, p, {},
                                           stream);
  });
}

}  // namespace fastops::graph
