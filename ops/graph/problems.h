// A checked call of each op, as plain data. An Array that is null is absent, or has no elements.
#pragma once

#include "graph/arithmetic.h"
#include "graph/walk.h"
#include "scatter/problems.h"

namespace fastops::graph {

// Of a node, over all its heads. A row's bytes then fit in 32 bits.
inline constexpr int64_t kMostColumns = 1 << 28;

struct Graph {
  Walk by_target, by_source;
  DType dtype;
  int64_t scratch_limit;
  bool deterministic;
  IndexChecks checks = {};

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
  Array residuals;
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

struct GatherScatter : Graph {
  Reducer reducer;
  bool relu;
  int64_t width;
  Array values, output;
  EdgeTerm weights, bias;
  uint32_t *winners, *counts;

  // What it writes, and by which index. The source is left out.
  Reduction as_reduction() const;
};

struct GatherScatterGradient : GatherScatter {
  Array backprop, values_grad, weights_grad, bias_grad;

  // A walk writes the gradients of full terms. The others are sums of their own.
  Array full_weights_grad = weights.is_full() ? weights_grad : Array();
  Array full_bias_grad = bias.is_full() ? bias_grad : Array();

  Reduction as_reduction() const;
  PaddedRows padded_rows() const {
    const int64_t bytes = width * size_of(dtype);
    return padded({full_weights_grad.data, bytes}, {full_bias_grad.data, bytes});
  }
};

// For each edge and head, the dot product of a row of `left` and a row of `right`.
struct EdgeDot {
  Array left, right, dots;
  Indices source, target;
  int64_t left_rows, right_rows, heads, head_width;
  IndexChecks checks;
  Real scale, of_padding;

  // False for padding.
  FASTOPS_INLINE bool joins(int64_t from, int64_t to) const {
    return in_range(from, left_rows) & in_range(to, right_rows);
  }
};

// Whether the messages have no term but a weight for each edge, or each edge and head. They are
// then a source of scatter's reductions, which are the faster.
bool has_only_head_weights(const Call& call);
// Whether a gradient is a sum of such messages, in the columns that each won.
bool sends_only_winners_back(const Call& call);
Reduction read_weighted_messages(const Call& call);
std::variant<Reduction, GatherScatter> read_gather_scatter(const Call& call);
std::variant<Reduction, GatherScatterGradient> read_gather_scatter_gradient(const Call& call);
EdgeDot read_edge_dot(const Call& call);

// An attribute that is a number as text.
double number(const Call& call, const char* name);
Scoring scoring_of(const Call& call, int64_t depth);
Attention read_graph_attention(const Call& call);
AttentionGradient read_graph_attention_gradient(const Call& call);

}  // namespace fastops::graph
