// These ops neither sort nor check an index: FastopsSegments does both before them. An edge with an
// end out of range is padding.
#include "graph/ops.h"

#include "graph/entries.h"
#include "scatter/describing.h"

namespace fastops::graph {
namespace {

Argument optional(const char* name, const char* type = "T") {
  return {name, type, Argument::optional};
}

}  // namespace

std::vector<OpDescription> ops() {
  // A forward op needs the target's grouping, and only carries the source's to its gradient.
  const Arguments edges = Arguments{{"source", "Tsource"}, {"target", "Tindex"}} + grouping_of("") +
                          grouping_of("source_");
  const Arguments terms{optional("weights"), optional("bias")};
  // Each is empty unless its term is given, and its gradient wanted.
  const Arguments term_gradients{{"weights_grad", "T"}, {"bias_grad", "T"}};
  const std::vector<std::string> wanted{"with_weights_grad: bool = true",
                                        "with_bias_grad: bool = true"};

  const Arguments attending =
      Arguments{{"query", "T"}, {"key", "T"}, {"value", "T"}, optional("attention")} + terms +
      edges;
  // Numbers are text, which keeps all their digits. An empty `scale` is 1 / sqrt(D).
  const std::vector<std::string> scoring{kFloatTypes,          kSourceTypes,
                                         kIndexTypes,          "score: string = 'dot'",
                                         "scale: string = ''", "negative_slope: string = '0.2'"};
  const Arguments attended{{"output", "T"}, {"normalisers", "uint16"}};

  const Arguments sending = Arguments{{"values", "T"}} + terms + edges;
  const std::vector<std::string> reducing{kFloatTypes, kSourceTypes, kIndexTypes, kReduce,
                                          "relu: bool = false"};
  const Arguments side_outputs{{"winning_edges", "uint16"}, {"count", "uint16"}};
  return {
      // `normalisers` holds the bytes of a Softmax for each node and head.
      solving<read_attention>({.name = "FastopsGraphAttention",
                               .inputs = attending,
                               .outputs = attended,
                               .attributes = scoring,
                               .infer = infer_attention}),
      solving<read_attention_gradient>(
          {.name = "FastopsGraphAttentionGrad",
           .inputs = attending + attended + Arguments{{"backprop", "T"}},
           .outputs = Arguments{{"query_grad", "T"},
                                {"key_grad", "T"},
                                {"value_grad", "T"},
                                {"attention_grad", "T"}} +
                      term_gradients,
           .attributes = scoring + wanted,
           .infer = infer_attention_gradient}),
      // Reduces `relu(weights * values[source] + bias)` by `target`.
      solving<read_edge_messages>(
          {.name = "FastopsEdgeMessages",
           .inputs = sending + Arguments{{"num_segments", "Tsize", Argument::size}},
           .outputs = Arguments{{"output", "T"}} + side_outputs,
           .attributes = reducing + std::vector<std::string>{kSizeTypes, kWithSideOutputs},
           .infer = infer_edge_messages}),
      solving<read_edge_messages_gradient>(
          {.name = "FastopsEdgeMessagesGrad",
           .inputs = sending + side_outputs + Arguments{{"backprop", "T"}},
           .outputs = Arguments{{"values_grad", "T"}} + term_gradients,
           .attributes = reducing + wanted,
           .infer = infer_edge_messages_gradient}),
  };
}

}  // namespace fastops::graph
