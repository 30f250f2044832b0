// The backward pass of attention. With p an edge's probability, w its weight and
// gain = <backprop[target], value[source]>, the gradient in its score is
//
//   p * (w * gain - <backprop[target], output[target]>)
//
// as in FlashAttention (Dao et al., 2022). So a walk by source has all that it needs, and leaves
// one number for each edge and head to a walk by target, for the queries.
#include "graph/cuda/scores.cuh"

namespace fastops::graph {
namespace {

template <class Value>
struct Backward : AttentionGradient {
  TargetRecord<Value>* records;
  Value *of_edges, *attention_terms;

  Backward(const AttentionGradient& p, const AttentionBuffers& buffers)
      : AttentionGradient(p),
        records(static_cast<TargetRecord<Value>*>(buffers.records)),
        of_edges(static_cast<Value*>(buffers.of_edges)),
        attention_terms(buffers.attention_terms.matrix.as<Value>()) {}
};

template <class Access, class Value = typename Access::Value>
__global__ void record_targets(const __grid_constant__ Backward<Value> p, int lane_bits) {
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const int64_t count = p.by_target.nodes * p.heads,
                at = min_of(thread_index() >> lane_bits, count - 1);
  const auto softmax = static_cast<const Softmax<Value>*>(p.normalisers)[at];
  const Value query =
      p.scoring.score == Score::additive ? Access::OfScalars::read(p.query, at)[0] : 0;
  Value mean = 0;
#pragma unroll 1
  for (int column = lane * Access::kVector; column < p.width; column += lanes * Access::kVector) {
    const int64_t start = at * p.width + column;
    auto output = Access::read(p.output, start);
    if (p.residuals) output.add(1, Access::read(p.residuals, start));
    mean = Access::read(p.backprop, start).dot(output, mean);
  }
  for (int step = 1; step < lanes; step *= 2) mean += __shfl_xor_sync(kAllLanes, mean, step);
  if (thread_index() == at << lane_bits)
    p.records[at] = {softmax.largest, softmax.inverse(), mean, query};
}

// By source.
template <class Scores>
struct DifferentiateSources {
  using Access = typename Scores::Access;
  using Keys = typename Scores::Keys;
  using Value = typename Access::Value;
  using Vector = typename Access::Vector;
  using Features = typename Scores::Features;
  using Arguments = Backward<Value>;
  static constexpr bool kNeedsFarEnd = true, kClearsPadding = true, kAdditive = Scores::kAdditive;
  static constexpr int kVector = Access::kVector, kBatch = 2;
  static constexpr int kBlocks = Access::kIsGeneral ? 2 : kAdditive ? 4 : 3;

  struct State {
    Vector of_value;
    Features of_key;
  };
  struct Loaded {
    typename Keys::Loaded query;
    typename Access::Loaded backprop;
    TargetRecord<Value> target;
    typename Scores::Terms terms;
  };

  const Arguments& p;
  const Scores scorer;
  const Columns columns;
  const typename Keys::Cursor queries;
  const typename Access::Cursor backprops;
  uint32_t source;
  Features key;
  Vector value;

  __device__ __forceinline__ DifferentiateSources(const Arguments& p, const Lane& lane)
      : p(p),
        scorer(p, lane),
        columns(lane, p.heads, p.width),
        queries(p.query, scorer.columns),
        backprops(p.backprop, columns) {}

  __device__ __forceinline__ State empty() const { return {}; }
  __device__ __forceinline__ State merge(State a, const State& b) const {
    return a.of_value.add(1, b.of_value), a.of_key.add(1, b.of_key), a;
  }

  __device__ __forceinline__ void enter(uint32_t node) {
    source = node, key = scorer.read(p.key, node);
    value = columns.exist ? Access::read(p.value, columns(node)) : Vector{};
  }
  __device__ __forceinline__ bool needs_edge() const { return true; }
  __device__ __forceinline__ Loaded load(const Visit& visit) const {
    return {kAdditive ? typename Keys::Loaded{} : queries.load(visit.other),
            backprops.load(visit.other), p.records[scorer.heads()(visit.other)],
            scorer.load_terms(visit)};
  }

  __device__ __forceinline__ void fold(State& state, const Visit (&visits)[kBatch],
                                       const Loaded (&loaded)[kBatch]) const {
    Value sums[kAdditive ? kBatch : 2 * kBatch];  // the gains, and then the scores' terms
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      sums[i] = terms_of_gain(visits[i], loaded[i]);
      if constexpr (!kAdditive) sums[kBatch + i] = terms_of_score(visits[i], loaded[i]);
    }
    scorer.lane.add_over_head(sums);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Loaded& edge = loaded[i];
      Value sum;
      if constexpr (kAdditive) {
        sum = terms_of_score(visits[i], edge);
      } else {
        sum = sums[kBatch + i];
      }
      const Value score = scorer.score(sum, edge.terms);
      const bool counts = !is_left_out(score);
      const Value probability = edge.target.probability_of(score);
      const Value weight = scorer.weight(edge.terms), gain = counts ? sums[i] : 0;
      const Value of_score = counts ? probability * (weight * gain - edge.target.mean) : 0;
      const Value factor = of_score * p.scoring.scale.template as<Value>();
      const Features derivative = scorer.derivative(key, query_of(edge));
      if (!visits[i].exists) continue;
      if (counts) {
        state.of_value.add(probability * weight, Access::widened(p.backprop, edge.backprop));
        state.of_key.add(factor, derivative);
      }
      const int64_t at = scorer.heads()(visits[i].edge);
      if (scorer.lane.leads()) p.of_edges[at] = kAdditive ? factor * derivative[0] : factor;
      if (!scorer.has_terms() || !scorer.lane.leads()) continue;
      if (p.weights_grad) Scores::Scalars::store(p.weights_grad, at, {probability * gain});
      if (p.bias_grad) Scores::Scalars::store(p.bias_grad, at, {of_score});
    }
  }

  __device__ __forceinline__ void finish(uint32_t node, const State& state) const {
    if (columns.exist) Access::store(p.value_grad, columns(node), state.of_value);
    scorer.write_gradient(p.key_grad, p.key, node, state.of_key,
                          p.attention_terms + p.by_target.nodes * p.heads * p.depth);
  }

 private:
  __device__ __forceinline__ Features query_of(const Loaded& loaded) const {
    return kAdditive ? Features{loaded.target.query} : Keys::widened(p.query, loaded.query);
  }
  __device__ __forceinline__ Value terms_of_score(const Visit& visit, const Loaded& loaded) const {
    return scorer.terms(query_of(loaded), key, visit.other, source);
  }
  __device__ __forceinline__ Value terms_of_gain(const Visit& visit, const Loaded& loaded) const {
    if (!Access::kIsGeneral)
      return columns.exist ? value.dot(Access::widened(p.backprop, loaded.backprop)) : 0;
    Value sum = 0;
    scorer.for_chunks(p.width, [&](uint32_t column) {
      const Columns chunk(true, scorer.lane.head * uint32_t(p.width) + column, columns.stride);
      sum = Access::read(p.value, chunk(source))
                .dot(Access::read(p.backprop, chunk(visit.other)), sum);
    });
    return sum;
  }
};

// By target. Of an additive score, the walk by source has left all that there is to add, and 0 for
// padding.
template <class Scores>
struct DifferentiateQueries : Summing<typename Scores::Value, Scores::Keys::kVector> {
  using Keys = typename Scores::Keys;
  using Value = typename Scores::Value;
  using State = typename Scores::Features;
  using Arguments = Backward<Value>;
  static constexpr bool kNeedsFarEnd = !Scores::kAdditive, kClearsPadding = false;
  static constexpr int kVector = Keys::kVector, kBatch = kNeedsFarEnd ? 4 : 2,
                       kBlocks = kNeedsFarEnd ? 4 : 8;

  struct Loaded {
    typename Keys::Loaded key;
    Value factor;
  };

  const Arguments& p;
  const Scores scorer;
  const typename Keys::Cursor keys;
  State query;

  __device__ __forceinline__ DifferentiateQueries(const Arguments& p, const Lane& lane)
      : p(p), scorer(p, lane), keys(p.key, scorer.columns) {}

  __device__ __forceinline__ void enter(uint32_t node) {
    query = scorer.is_gatv2() ? scorer.read(p.query, node) : State{};
  }
  __device__ __forceinline__ bool needs_edge() const { return true; }
  __device__ __forceinline__ Loaded load(const Visit& visit) const {
    return {kNeedsFarEnd ? keys.load(visit.other) : typename Keys::Loaded{},
            p.of_edges[scorer.heads()(visit.edge)]};
  }
  __device__ __forceinline__ void fold(State& sums, const Visit (&visits)[kBatch],
                                       const Loaded (&loaded)[kBatch]) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const State derivative =
          kNeedsFarEnd ? scorer.derivative(query, Keys::widened(p.key, loaded[i].key)) : State{1};
      if (visits[i].exists && loaded[i].factor != 0) sums.add(loaded[i].factor, derivative);
    }
  }
  __device__ __forceinline__ void finish(uint32_t node, const State& sums) const {
    scorer.write_gradient(p.query_grad, p.query, node, sums, p.attention_terms);
  }
};

}  // namespace

void run_on_cuda(const AttentionGradient& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const AttentionBuffers buffers(arena, p, Device::cuda);
  const CudaWalkPlan plan(p, lanes_for(p));
  visit_scorer(p, plan.lanes, [&]<class Tag>(Tag) {
    using Scores = typename Tag::type;
    using Value = typename Scores::Value;
    // One form of the last walk serves all additive scores.
    using OfQueries = std::conditional_t<Scores::kAdditive,
                                         Scorer<GeneralAccess<Value, 1>, Score::additive>, Scores>;
    const Backward<Value> backward(p, buffers);
    const int lane_bits = plan.lanes.head_bits;
    launch(record_targets<typename Scores::Access>,
           grid_for(p.by_target.nodes * p.heads << lane_bits), stream, backward, lane_bits);
    walk_edges<DifferentiateSources<Scores>>(p.by_source, plan, plan.lanes, buffers.walk.slots,
                                             backward, p.padded_rows(buffers.of_edges), stream);
    walk_edges<DifferentiateQueries<OfQueries>>(p.by_target, plan,
                                                {OfQueries::Keys::kVector, p.heads, p.depth},
                                                buffers.walk.slots, backward, {}, stream);
  });
  add_rows(buffers.attention_terms, p.attention_grad, stream);
}

}  // namespace fastops::graph
