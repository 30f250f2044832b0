// The fused layers of graph networks: attention, and messages with terms of their own edge.
#pragma once

#include "core/op.h"

namespace fastops::graph {

std::vector<OpDescription> ops();

Shapes infer_attention(const Call& call);
Shapes infer_attention_gradient(const Call& call);
Shapes infer_edge_messages(const Call& call);
Shapes infer_edge_messages_gradient(const Call& call);

}  // namespace fastops::graph
