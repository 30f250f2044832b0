// An edge with an end out of range is padding.
#include "graph/ops.h"

#include "graph/entries.h"

namespace fastops::graph {
namespace {

bool checks_ends(const Call& call, int64_t sources, int64_t targets) {
  return checks_index(call, "source_", sources) || checks_index(call, "", targets);
}

bool checks_gradient(const Call& call) {
  return checks_ends(call, call.shape("values")[0], call.shape("backprop")[0]);
}

bool checks_dots(const Call& call) {
  return checks_ends(call, call.shape("left")[0], call.shape("right")[0]);
}

std::vector<OpDescription> message_ops() {
  // A forward op carries the source's grouping to its gradient.
  const Arguments known = known_of("") + known_of("source_"), edges = kEnds + known;
  const Arguments receipts{optional("new_receipt", "uint16"),
                           optional("new_source_receipt", "uint16", "new_receipt")};
  const Attributes checking{kSourceTypes, kIndexTypes, kValidate, kNewReceipt};
  const Attributes reducing = checking + Attributes{kReduce, "relu: bool = false"};
  return {
      // Reduces `relu(weights * values[source] + bias)` by `target`. Weights for whole heads, with
      // no bias or relu, may have the type that T is computed in, and take `skips_zeros`.
      solving<read_gather_scatter>(
          {.name = "FastopsGatherScatterV2",
           .inputs = Arguments{{"values", "T"}, optional("weights", "Tweights"), optional("bias")} +
                     kEnds + Arguments{kNumSegments} + known,
           .outputs = Arguments{{"output", "T"}, optional("kept", "uint16")} + receipts,
           .attributes = reducing + Attributes{kDataTypes, kSizeTypes, kKept,
                                               "Tweights: {half, bfloat16, float, double, int32, "
                                               "int64} = DT_FLOAT",
                                               "skips_zeros: bool = false"},
           .infer = infer_gather_scatter,
           .waits = checks_messages}),
      solving<read_gather_scatter_gradient>(
          {.name = "FastopsGatherScatterGrad",
           .inputs = Arguments{{"values", "T"}, optional("weights"), optional("bias")} + edges +
                     Arguments{optional("kept", "uint16"), {"backprop", "T"}},
           .outputs = Arguments{{"values_grad", "T"}, {"weights_grad", "T"}, {"bias_grad", "T"}} +
                      receipts,
           .attributes = reducing + kWantedTerms + Attributes{kFloatTypes},
           .infer = infer_gather_scatter_gradient,
           .waits = checks_gradient}),
      // The result may have the type that T is computed in. With a `score_scale`, a number as text,
      // the dots are scores: times that, and -inf for padding.
      solving<read_edge_dot>(
          {.name = "FastopsEdgeDotV2",
           .inputs = Arguments{{"left", "T"}, {"right", "T"}} + edges,
           .outputs = Arguments{{"output", "Tout"}} + receipts,
           .attributes =
               checking + Attributes{kFloatTypes, "Tout: {half, bfloat16, float, double}",
                                     "per_head: bool = false", "score_scale: string = ''"},
           .infer = infer_edge_dot,
           .waits = checks_dots}),
  };
}

// These neither sort nor check an index: FastopsSegments does both before them.
std::vector<OpDescription> attention_ops() {
  const Arguments attending =
      Arguments{{"query", "T"},        {"key", "T"},        {"value", "T"},
                optional("attention"), optional("weights"), optional("bias")} +
      kEnds + grouping_of("") + grouping_of("source_");
  // Numbers are text, which keeps all their digits. An empty `scale` is 1 / sqrt(D).
  const Attributes scoring{kFloatTypes,
                           kSourceTypes,
                           kIndexTypes,
                           "score: string = 'dot'",
                           "scale: string = ''",
                           "negative_slope: string = '0.2'",
                           "with_residuals: bool = false"};
  // `normalisers` holds the bytes of a Softmax for each node and head. `with_residuals` adds what
  // rounding to 16 bits took off each output, which the gradient would otherwise magnify.
  const Arguments attended{{"output", "T"}, {"normalisers", "uint16"}};
  return {
      solving<read_graph_attention>({.name = "FastopsGraphAttention",
                                     .inputs = attending,
                                     .outputs = attended,
                                     .attributes = scoring,
                                     .infer = infer_graph_attention}),
      solving<read_graph_attention_gradient>(
          {.name = "FastopsGraphAttentionGrad",
           .inputs = attending + attended + Arguments{{"backprop", "T"}},
           .outputs = {{"query_grad", "T"},
                       {"key_grad", "T"},
                       {"value_grad", "T"},
                       {"attention_grad", "T"},
                       {"weights_grad", "T"},
                       {"bias_grad", "T"}},
           .attributes = scoring + kWantedTerms,
           .infer = infer_graph_attention_gradient}),
  };
}

}  // namespace

bool checks_messages(const Call& call) {
  return checks_ends(call, call.shape("values")[0], call.integer("num_segments"));
}

std::vector<OpDescription> ops() { return message_ops() + attention_ops(); }

}  // namespace fastops::graph
