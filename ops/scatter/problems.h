// A checked call of each op, as plain data. The op's description says which reader builds it.
#pragma once

#include <optional>

#include "scatter/membership.h"
#include "scatter/reductions.h"
#include "scatter/segments.h"
#include "scatter/sources.h"

namespace fastops::scatter {

// The tensors of a reduction that have an entry for each key. All but `values` are optional.
struct Reduced {
  Array values, initial;
  int64_t* arg;       // of min and max: positions along the axis, or -1
  uint32_t* winners;  // the same, or kNone
  uint32_t* counts;   // one for all the columns
};

// What the ops that reduce segments have in common.
struct Segmented {
  Membership members;
  std::optional<Grouping> grouping;
  DType dtype;
  Source source;
  Reducer reducer;
  bool deterministic;
  int64_t scratch_limit;
  IndexChecks checks;

  const Layout& layout() const { return members.layout; }
};

// A scatter, or message passing.
struct Reduction : Segmented {
  Reduced output;
};

// The source is `src`, as plain rows.
struct Softmax : Segmented {
  Array output;

  const Array& src() const { return std::get<PlainRows>(source).values; }
};

// With y the softmax and g the backprop, it is y (g - sum(y g)); of its logarithm, g - e^y sum(g).
struct SoftmaxGradient : Segmented {
  Array softmax, backprop, gradient;

  template <class Value>
  static FASTOPS_INLINE Value of_softmax(Value y, Value g, Value sum) {
    return Products::of(y, g) - Products::of(y, sum);
  }
  template <class Value>
  static FASTOPS_INLINE Value of_log_softmax(Value y, Value g, Value sum) {
    return g - pick(sum == 0, Value(0), exponential(y) * sum);
  }
};

// Gives each row its key's values. With `winners` or `counts` it is the gradient of an extreme or
// of a mean: only the position that won gets each value, or each gets its share.
struct Gather {
  Membership members;
  IndexChecks checks;
  Array values, output;
  Indices winners;
  const uint32_t* counts;
};

// Builds the fields of a Segments, or those that are not null.
struct MakeSegments {
  // On a GPU, `renumber` sorts too, and makes `checked_index` name each segment by where it starts.
  enum class Task { check, adopt_sorted, sort, renumber };

  Membership members;
  Task task;
  IndexCheck check;
  uint32_t* checked_index;
  SortedRows sorted;
  int64_t* offsets;
};

struct ExpandOffsets {
  Indices offsets;
  OffsetsRule rule;
  bool validate;
  int64_t* checked_offsets;
  uint32_t* keys;
};

Reduction read_scatter(const Call& call);
Softmax read_scatter_softmax(const Call& call);
SoftmaxGradient read_scatter_softmax_gradient(const Call& call);
Gather read_gather(const Call& call);
MakeSegments read_segments(const Call& call);
ExpandOffsets read_expand_offsets(const Call& call);

// For the readers of other families too. The arguments of a source start with "source_".
std::optional<Grouping> given_grouping(const Call& call, const std::string& prefix, int64_t keys);
Reduced reduced_outputs(const Call& call, const Reducer& reducer);
// Whether the op checks an index. It need not, given the receipt of a check that was as strict.
bool checks_index(const Call& call, const std::string& prefix, int64_t segments);
// For the input called "index", "source" or "target".
IndexCheck check_of(const Call& call, const char* name, int64_t segments);
RangeRule range_rule(std::string_view role, int64_t limit);

}  // namespace fastops::scatter
