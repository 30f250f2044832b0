// A checked call of each op, as plain data. The op's description says which reader builds it.
#pragma once

#include <array>
#include <optional>

#include "scatter/membership.h"
#include "scatter/reductions.h"
#include "scatter/segments.h"
#include "scatter/sources.h"

namespace fastops::scatter {

// What the ops that reduce segments have in common, and all that a plan looks at.
struct Segmented {
  Membership members;
  std::optional<Grouping> grouping;
  std::optional<SortedRows> returned_grouping;  // the op must sort into these outputs
  DType dtype;
  Source source;
  Reducer reducer;
  bool has_initial, deterministic;
  int64_t scratch_limit;

  const Layout& layout() const { return members.layout; }
  bool has_plain_rows() const { return std::holds_alternative<PlainRows>(source); }
};

// The tensors of a reduction that have an entry for each key. All but `values` are optional.
struct Reduced {
  Array values, initial;
  int64_t* arg;       // of min and max: positions along the axis, or -1
  uint32_t* winners;  // the same as rows, or kNone
  uint32_t* counts;   // one for all the columns
};

// A scatter, or message passing.
struct Reduction : Segmented {
  std::array<IndexCheck, 2> checks;  // of the source, and of the index
  Reduced output;
};

struct Softmax : Segmented {
  IndexCheck check;
  Array src, output;
};

// Gives each row its key's values. With `arg`, only the position that it names gets each.
struct Gather {
  Membership members;
  std::optional<Grouping> grouping;
  IndexCheck check;
  Array values, output;
  const int64_t* arg;
};

// For each edge and head, the dot product of a row of `left` and a row of `right`.
struct EdgeDot {
  Array left, right, dots;
  Indices source, target;
  int64_t left_rows, right_rows, heads, head_width;

  // False for padding.
  FASTOPS_INLINE bool locate(int64_t edge, int64_t head, int64_t& in_left,
                             int64_t& in_right) const {
    const int64_t from = source[edge], to = target[edge];
    if (!in_range(from, left_rows) || !in_range(to, right_rows)) return false;
    in_left = (from * heads + head) * head_width, in_right = (to * heads + head) * head_width;
    return true;
  }
};

// Builds the fields of a Segments.
struct MakeSegments {
  enum class Task { check, adopt_sorted, sort };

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
Reduction read_messages(const Call& call);
Reduction read_gather_scatter(const Call& call);
Softmax read_softmax(const Call& call);
std::variant<Reduction, Softmax> read_plain_scatter(const Call& call);
Gather read_gather(const Call& call);
EdgeDot read_edge_dot(const Call& call);
MakeSegments read_segments(const Call& call);
ExpandOffsets read_expand_offsets(const Call& call);

// Whether the op checks the values of the index whose arguments start with `prefix`. A shared
// grouping that fits was built from that index by an op that checked it.
bool checks_index(const Call& call, const std::string& prefix, int64_t segments);
// For an index in the role of "index", "source" or "target".
RangeRule range_rule(std::string_view role, int64_t limit);

}  // namespace fastops::scatter
