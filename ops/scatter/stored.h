// What the stored definitions of this family and of the graph family share.
#pragma once

#include "scatter/describing.h"

namespace fastops::scatter {

// The grouping was made from this index for another op of the graph, whose number of segments was
// not known when it was traced. If that number is this op's, the index needs no second check. If
// not, the grouping is ignored.
inline constexpr char kShared[] = "shared: bool = false";
// Without it, the outputs for the arg and the count are empty.
inline constexpr char kWithSideOutputs[] = "with_side_outputs: bool = true";

// Gives the index whose arguments start with `prefix` a receipt, if it needs no check.
void settle_sharing(Call& call, const std::string& prefix, int64_t segments);
// Calls the one of these outputs, or inputs, that has elements "kept".
void rename_to_kept(Call::Named<Tensor>& tensors, std::initializer_list<const char*> names);
// The shape of the side output with this meaning: that of "kept", or empty.
Shape side_output(const Shapes& shapes, const Call& call, bool of_extremes);

}  // namespace fastops::scatter
