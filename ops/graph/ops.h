// The layers of graph networks: messages, products of an edge's ends, and attention.
#pragma once

#include "scatter/describing.h"

namespace fastops::graph {

std::vector<OpDescription> ops();
std::vector<OpDescription> stored_ops();

inline constexpr char kSourceTypes[] = "Tsource: {int32, int64, uint32}";
inline const scatter::Arguments kEnds{{"source", "Tsource"}, {"target", "Tindex"}};
// The gradient of a term is empty unless the term is given, and this is true.
inline const scatter::Attributes kWantedTerms{"with_weights_grad: bool = true",
                                              "with_bias_grad: bool = true"};

Shapes infer_gather_scatter(const Call& call);
Shapes infer_gather_scatter_gradient(const Call& call);
Shapes infer_edge_dot(const Call& call);
Shapes infer_graph_attention(const Call& call);
Shapes infer_graph_attention_gradient(const Call& call);

bool checks_messages(const Call& call);

}  // namespace fastops::graph
