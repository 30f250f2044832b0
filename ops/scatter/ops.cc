#include "scatter/ops.h"

#include "scatter/describing.h"
#include "scatter/shapes.h"

namespace fastops::scatter {
namespace {

constexpr char kDataTypes[] = "T: {half, bfloat16, float, double, int32, int64}";
constexpr char kValidate[] = "validate: bool = true";
constexpr char kAxis[] = "axis: int = -1";
// The grouping was made from this index for another op of the graph, whose number of segments was
// not known when it was traced. If that number is this op's, the index needs no second check. If
// not, the grouping is ignored.
constexpr char kShared[] = "shared: bool = false";
// With it, an op that is given rows of 8 or more and no grouping returns the one that it makes.
constexpr char kWithGrouping[] = "with_grouping: bool = true";

bool validates(const Call& call) { return call.flag("validate"); }

bool checks_segments(const Call& call) {
  return checks_index(call, "", call.integer("num_segments"));
}

bool checks_gathered(const Call& call) {
  const Shape& values = call.shape("values");
  return checks_index(call, "", values[resolve_axis(call.integer("axis"), values, "values")]);
}

bool checks_an_end(const Call& call) {
  return checks_segments(call) || checks_index(call, "source_", call.shape("values")[0]);
}

}  // namespace

std::vector<OpDescription> ops() {
  const Argument index{"index", "Tindex"}, segments{"num_segments", "Tsize", Argument::size};
  const Arguments edges{{"source", "Tsource"}, {"target", "Tindex"}};
  const Arguments messages = Arguments{{"values", "T"}} + edges +
                             Arguments{segments, {"weights", "T", Argument::optional}};
  const Arguments grouping = grouping_of("");
  const Arguments both_groupings = grouping + grouping_of("source_");  // one is for the gradient
  const Arguments output{{"output", "T"}};
  // An op that has a gradient returns each uint32 as a pair of uint16: a tape makes zeros like
  // every output, and TensorFlow cannot fill a uint32 tensor on a GPU.
  const Arguments grouped{{"grouped_order", "uint16"}, {"grouped_keys", "uint16"}};
  const Argument arg{"arg", "int64"}, count{"count", "uint16"};
  return {
      solving<read_scatter>(
          {.name = "FastopsScatter",
           .inputs =
               Arguments{{"src", "T"}, index, segments, {"initial", "T", Argument::optional}} +
               grouping,
           .outputs = output + Arguments{arg, count} + grouped,
           .attributes = {kDataTypes, kIndexTypes, kSizeTypes, kReduce, kAxis,
                          "unbiased: bool = true", kValidate, kShared, kWithSideOutputs,
                          kWithGrouping},
           .infer = infer_scatter,
           .waits = checks_segments}),
      solving<read_softmax>(
          {.name = "FastopsScatterSoftmax",
           .inputs = Arguments{{"src", "T"}, index, segments} + grouping,
           .outputs = output + grouped,
           .attributes = {kFloatTypes, kIndexTypes, kSizeTypes, "log: bool = false", kAxis,
                          kValidate, kShared, kWithGrouping},
           .infer = infer_softmax,
           .waits = checks_segments}),
      // With `arg`, only the position that it names gets the value: the gradient of min and max.
      solving<read_gather>(
          {.name = "FastopsGather",
           .inputs =
               Arguments{{"values", "T"}, index, {"arg", "int64", Argument::optional}} + grouping,
           .outputs = output,
           .attributes = {kDataTypes, kIndexTypes, kAxis, kValidate, kShared},
           .infer = infer_gather,
           .waits = checks_gathered}),
      // Reduces `weights * values[source]` by `target`. With `winners`, which a min or a max
      // returned as `winning_edges`, an edge carries only the columns that it won.
      solving<read_messages>(
          {.name = "FastopsPassMessages",
           .inputs =
               messages + Arguments{{"winners", "uint16", Argument::optional}} + both_groupings,
           .outputs = output + Arguments{{"winning_edges", "uint16"}, count},
           .attributes = {kDataTypes, kSourceTypes, kIndexTypes, kSizeTypes, kReduce, kValidate,
                          kShared, "source_validate: bool = true", "source_shared: bool = false",
                          kWithSideOutputs},
           .infer = infer_messages,
           .waits = checks_an_end}),
      // The same as saved graphs have it: with a 64-bit arg, and one `validate` for both ends.
      solving<read_gather_scatter>(
          {.name = "FastopsGatherScatter",
           .inputs = messages + both_groupings,
           .outputs = output + Arguments{arg, count},
           .attributes = {kDataTypes, kSourceTypes, kIndexTypes, kSizeTypes, kReduce, kValidate},
           .infer = infer_gather_scatter,
           .waits = validates}),
      // The reductions with nothing but what the caller gets, for eager calls, where each argument
      // and output costs more than a small kernel. `reduce` may here be softmax or log_softmax.
      solving<read_plain_scatter>(
          {.name = "FastopsPlainScatter",
           .inputs = {{"src", "T"}, index, segments},
           .outputs = output,
           .attributes = {kFloatTypes, kIndexTypes, kSizeTypes, kReduce, kAxis, kValidate},
           .infer = infer_plain_scatter,
           .waits = validates}),
      solving<read_plain_scatter>({.name = "FastopsPlainExtreme",
                                   .inputs = {{"src", "T"}, index, segments},
                                   .outputs = output + Arguments{arg},
                                   .attributes = {kFloatTypes, kIndexTypes, kSizeTypes,
                                                  "reduce: string = 'max'", kAxis, kValidate},
                                   .infer = infer_plain_extreme,
                                   .waits = validates}),
      solving<read_gather_scatter>(
          {.name = "FastopsPlainMessages",
           .inputs = messages,
           .outputs = output,
           .attributes = {kFloatTypes, kSourceTypes, kIndexTypes, kSizeTypes, kReduce, kValidate},
           .infer = infer_plain_messages,
           .waits = validates}),
      // An edge with an end out of range gives 0. The groupings are for the gradient.
      solving<read_edge_dot>(
          {.name = "FastopsEdgeDot",
           .inputs = Arguments{{"left", "T"}, {"right", "T"}} + edges + both_groupings,
           .outputs = output,
           .attributes = {kFloatTypes, kSourceTypes, kIndexTypes, "per_head: bool = false"},
           .infer = infer_edge_dot}),
      // Without `group` it returns only the checked index, which may then have any rank. Errors
      // call the index by its `role`.
      solving<read_segments>(
          {.name = "FastopsSegments",
           .inputs = {index, segments},
           .outputs = {{"checked_index", "uint32"},
                       {"grouped_order", "uint32"},
                       {"grouped_keys", "uint32"},
                       {"offsets", "int64"}},
           .attributes = {kIndexTypes, kSizeTypes, "sorted: bool = false", kValidate,
                          "group: bool = true", "role: string = 'index'"},
           .infer = infer_segments,
           .waits = validates}),
      // The segment of each of `length` positions. `cover` demands that the offsets end there.
      solving<read_expand_offsets>(
          {.name = "FastopsExpandOffsets",
           .inputs = {{"offsets", "Tindex"}, {"length", "Tsize", Argument::size}},
           .outputs = {{"checked_offsets", "int64"}, {"keys", "uint32"}},
           .attributes = {kIndexTypes, kSizeTypes, "cover: bool = true", kValidate},
           .infer = infer_expand_offsets,
           .waits = validates}),
  };
}

}  // namespace fastops::scatter
