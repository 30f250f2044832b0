// Shape rules of the scatter family.
#pragma once

#include "core/op.h"

namespace fastops::scatter {

Shapes infer_scatter(const Call& call);
Shapes infer_softmax(const Call& call);
Shapes infer_plain_scatter(const Call& call);
Shapes infer_plain_messages(const Call& call);
Shapes infer_gather(const Call& call);
Shapes infer_messages(const Call& call);
Shapes infer_gather_scatter(const Call& call);
Shapes infer_edge_dot(const Call& call);
Shapes infer_segments(const Call& call);
Shapes infer_expand_offsets(const Call& call);

}  // namespace fastops::scatter
