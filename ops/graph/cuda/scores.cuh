// An edge's score in attention, and its derivative.
#pragma once

#include "graph/cuda/walk.cuh"

namespace fastops::graph {

// A lane holds its columns of a query or a key. Of an additive score, every lane of the head holds
// the one that there is.
//
// A head that is wider than a warp is in several slices, and each needs its whole score. So with
// general access a lane reads its terms of every chunk from memory, and kScore stands for dot too.
template <class AccessToValues, Score kScore>
struct Scorer {
  using Access = AccessToValues;
  static constexpr bool kAdditive = kScore == Score::additive;
  using Value = typename Access::Value;
  using Scalars = typename Access::OfScalars;
  using Keys = std::conditional_t<kAdditive, Scalars, Access>;
  using Features = typename Keys::Vector;

  // What an edge has of its own.
  struct Terms {
    typename Scalars::Loaded weight, bias;
  };

  const Attention& p;
  const Lane lane;
  const Columns columns;
  const Features attention;

  __device__ __forceinline__ Scorer(const Attention& p, const Lane& lane)
      : p(p),
        lane(lane),
        columns(kAdditive ? heads() : Columns(lane, p.heads, p.depth)),
        attention(is_gatv2() ? read(p.attention, 0) : Features{}) {}

  __device__ __forceinline__ bool is_gatv2() const {
    return kScore == Score::gatv2 && (!Access::kIsGeneral || p.scoring.score == Score::gatv2);
  }
  __device__ __forceinline__ Columns heads() const { return Columns::of_heads(lane, p.heads); }
  __device__ __forceinline__ Features read(const Array& from, uint32_t node) const {
    return columns.exist ? Keys::read(from, columns(node)) : Features{};
  }

  __device__ __forceinline__ bool has_terms() const { return p.has_edge_terms; }
  __device__ __forceinline__ Terms load_terms(const Visit& visit) const {
    Terms terms{};
    if (!has_terms()) return terms;
    if (p.weights) terms.weight = typename Scalars::Cursor(p.weights, heads()).load(visit.edge);
    if (p.bias) terms.bias = typename Scalars::Cursor(p.bias, heads()).load(visit.edge);
    return terms;
  }
  __device__ __forceinline__ Value weight(const Terms& terms) const {
    return p.weights ? Scalars::widened(p.weights, terms.weight)[0] : 1;
  }

  // Calls `body(column)` for this lane's columns of every chunk.
  template <class Body>
  __device__ __forceinline__ void for_chunks(uint32_t width, Body body) const {
    const uint32_t lanes = 1 << lane.head_bits;
#pragma unroll 1
    for (uint32_t column = (threadIdx.x & (lanes - 1)) * Access::kVector; column < width;
         column += lanes * Access::kVector) {
      body(column);
    }
  }

  // Unless the score is additive, these are still to be added over the head.
  __device__ __forceinline__ Value terms(const Features& query, const Features& key,
                                         uint32_t target, uint32_t source) const {
    if constexpr (kAdditive) {
      return leaked(query, key)[0];
    } else if constexpr (Access::kIsGeneral) {
      Value sum = 0;
      for_chunks(p.depth, [&](uint32_t column) {
        const Columns chunk(true, lane.head * uint32_t(p.depth) + column, columns.stride);
        sum = add_terms(Keys::read(p.query, chunk(target)), Keys::read(p.key, chunk(source)),
                        is_gatv2() ? Keys::read(p.attention, chunk(0)) : Features{}, sum);
      });
      return sum;
    } else {
      return columns.exist ? add_terms(query, key, attention, 0) : 0;
    }
  }

  // Every step is written out, so that both passes round alike.
  __device__ __forceinline__ Value score(Value sum, const Terms& terms) const {
    const Value bias = p.bias ? Scalars::widened(p.bias, terms.bias)[0] : 0;
    return is_left_out(bias) ? bias : fma(sum, p.scoring.scale.as<Value>(), bias);
  }

  // Of the score in `own`, less its constant factors.
  __device__ __forceinline__ Features derivative(const Features& own, const Features& other) const {
    if (!kAdditive && !is_gatv2()) return other;
    Features slopes;
#pragma unroll
    for (int i = 0; i < Keys::kVector; ++i) slopes[i] = p.scoring.slope_at(own[i] + other[i]);
    return slopes;
  }

  // Writes a query's or a key's gradient from the sum of those, and its `terms` for `attention`.
  __device__ __forceinline__ void write_gradient(const Array& gradient, const Array& own,
                                                 uint32_t node, Features sums, Value* terms) const {
    if (kAdditive ? !lane.leads() : !columns.exist) return;
    if (is_gatv2()) {
      Features products = read(own, node);
#pragma unroll
      for (int i = 0; i < Keys::kVector; ++i) {
        products[i] = product_or_zero(sums[i], products[i]), sums[i] *= attention[i];
      }
      store_pack(terms + columns(node), products.packed());
    }
    Keys::store(gradient, columns(node), sums);
  }

 private:
  __device__ __forceinline__ Features leaked(const Features& query, const Features& key) const {
    Features results = derivative(query, key);
#pragma unroll
    for (int i = 0; i < Keys::kVector; ++i) results[i] *= query[i] + key[i];
    return results;
  }
  __device__ __forceinline__ Value add_terms(const Features& query, const Features& key,
                                             const Features& factors, Value sum) const {
    return is_gatv2() ? factors.dot(leaked(query, key), sum) : query.dot(key, sum);
  }
};

// Calls `body` with a tag whose type is the Scorer.
template <class Body>
void visit_scorer(const Attention& p, const Lanes& lanes, Body body) {
  const bool lean = lanes.by_chunks.value == 1 && p.depth > 0 && p.width > 0;
  visit_access(p.dtype, lanes, lean, [&]<class Access>(Access) {
    if (p.scoring.score == Score::additive)
      return body(std::type_identity<Scorer<Access, Score::additive>>{});
    if constexpr (!Access::kIsGeneral) {
      if (p.scoring.score == Score::dot)
        return body(std::type_identity<Scorer<Access, Score::dot>>{});
    }
    body(std::type_identity<Scorer<Access, Score::gatv2>>{});
  });
}

}  // namespace fastops::graph
