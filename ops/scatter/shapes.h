// Shape rules of the scatter family.
#pragma once

#include "scatter/reductions.h"

namespace fastops::scatter {

void check_vector(const Call& call, const char* name, int64_t length = kUnknown);
void check_rows(int64_t rows, const char* name);
void check_keys(int64_t keys);
// The grouping and the receipt of the index whose arguments start with `prefix`. `origin` names
// what has that many segments.
void check_known(const Call& call, const std::string& prefix, int64_t rows, int64_t segments,
                 const char* origin);
// A shape of uint32, as uint16.
Shape in_pairs(Shape shape);
// Of the output "kept".
Shape kept_shape(const Reducer& reducer, const Shape& per_key, const Shape& counts);

// What follows from lining an index up with the data.
struct Lineup {
  Shape per_row = Shape::unranked(), per_key = Shape::unranked(), counts = Shape::unranked();
  int64_t rows = kUnknown, width = kUnknown, segments = kUnknown;
};

// For data that has an entry for each row.
Lineup line_up_rows(const Call& call, const char* data_name);

Shapes infer_scatter(const Call& call);
Shapes infer_scatter_softmax(const Call& call);
Shapes infer_scatter_softmax_gradient(const Call& call);
Shapes infer_gather(const Call& call);
Shapes infer_segments(const Call& call);
Shapes infer_expand_offsets(const Call& call);

}  // namespace fastops::scatter
