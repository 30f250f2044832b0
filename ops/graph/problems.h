// A checked call of each op, as plain data. An Array that is null is absent, or has no elements.
#pragma once

#include "graph/arithmetic.h"
#include "graph/walk.h"
#include "scatter/reductions.h"

namespace fastops::graph {

// Of a node, over all its heads. A row's bytes then fit in 32 bits.
inline constexpr int64_t kMostColumns = 1 << 28;

struct Graph {
  Walk by_target, by_source;
  DType dtype;
  int64_t scratch_limit;

  FASTOPS_INLINE int64_t edges() const { return by_target.edges; }
  PaddedRows padded(PaddedRows::Rows first, PaddedRows::Rows second,
                    PaddedRows::Rows third = {}) const {
    return {by_target.other_ends,
            by_source.other_ends,
            by_source.nodes,
            by_target.nodes,
            {first, second, third}};
  }
};

struct Attention : Graph {
  Scoring scoring;
  int64_t heads, depth, width;  // an additive score has a depth of 1
  Array query, key, value, attention, weights, bias, output;
  void* normalisers;
  bool has_edge_terms = weights || bias;
};

struct AttentionGradient : Attention {
  Array backprop, query_grad, key_grad, value_grad, attention_grad, weights_grad, bias_grad;

  // `of_edges` is AttentionBuffers'.
  PaddedRows padded_rows(void* of_edges) const {
    const int64_t bytes = heads * size_of(dtype);
    return padded({weights_grad.data, bytes}, {bias_grad.data, bytes},
                  {of_edges, heads * computed_size_of(dtype)});
  }
};

// The weights or the bias of messages, which may be broadcast along any axis.
struct EdgeTerm {
  static constexpr int kMostAxes = 6;

  Array values;
  bool per_edge = true;
  int64_t columns = 1, repeats = 1;  // its own columns, and how many of a message's each serves
  int64_t edge_stride = 0;
  // A message's columns come in runs, along which the term is either contiguous or constant.
  int64_t run = 1;
  bool contiguous = true;
  Strides own_column;                 // of a message's column
  Strides first_column, next_column;  // of a message: for an own column, and from there a repeat

  FASTOPS_INLINE int64_t row_of(int64_t edge) const { return edge * edge_stride; }
  // It has an element for each one of the messages.
  FASTOPS_INLINE bool is_full() const { return per_edge && repeats == 1; }
};

struct EdgeMessages : Graph {
  Reducer reducer;
  bool relu;
  int64_t width;
  Array values, output;
  EdgeTerm weights, bias;
  uint32_t *winners, *counts;
};

struct EdgeMessagesGradient : EdgeMessages {
  Array backprop, values_grad, weights_grad, bias_grad;

  // A walk writes the gradients of full terms. The others are sums of their own.
  Array full_weights_grad = weights.is_full() ? weights_grad : Array();
  Array full_bias_grad = bias.is_full() ? bias_grad : Array();

  PaddedRows padded_rows() const {
    const int64_t bytes = width * size_of(dtype);
    return padded({full_weights_grad.data, bytes}, {full_bias_grad.data, bytes});
  }
};

Scoring scoring_of(const Call& call, int64_t depth);
Attention read_attention(const Call& call);
AttentionGradient read_attention_gradient(const Call& call);
EdgeMessages read_edge_messages(const Call& call);
EdgeMessagesGradient read_edge_messages_gradient(const Call& call);

}  // namespace fastops::graph
