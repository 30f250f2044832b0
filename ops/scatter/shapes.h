// Shape rules of the scatter family.
#pragma once

#include "scatter/reductions.h"

namespace fastops::scatter {

void check_vector(const Call& call, const char* name, int64_t length = kUnknown);
void check_rows(int64_t rows, const char* name);
void check_keys(int64_t keys);
// `offsets` comes with a Segments, and tells how many segments that was built for.
void check_offsets(const Call& call, const char* offsets, bool shared, int64_t segments,
                   const char* origin);
// Of the index or the target, and of the source.
void check_groupings(const Call& call, int64_t rows);
// Checks that `source` and `target` are vectors of that length.
int64_t count_edges(const Call& call);
// A shape of uint32, as uint16.
Shape in_pairs(Shape shape);
Reduce parse_message_reduce(const Call& call);

Shapes infer_scatter(const Call& call);
Shapes infer_softmax(const Call& call);
Shapes infer_plain_scatter(const Call& call);
Shapes infer_plain_extreme(const Call& call);
Shapes infer_plain_messages(const Call& call);
Shapes infer_gather(const Call& call);
Shapes infer_messages(const Call& call);
Shapes infer_gather_scatter(const Call& call);
Shapes infer_edge_dot(const Call& call);
Shapes infer_segments(const Call& call);
Shapes infer_expand_offsets(const Call& call);

}  // namespace fastops::scatter
