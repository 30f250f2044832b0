// Definitions that only stored graphs use. Each call is rewritten as one of today's op.
#include "scatter/stored.h"

#include "graph/entries.h"
#include "graph/ops.h"
#include "scatter/shapes.h"

namespace fastops::graph {
namespace {

Call as_current(Call call) {
  const auto flag_or = [&](const char* name, bool absent) {
    return call.attributes.count(name) ? call.flag(name) : absent;
  };
  if (call.attributes.count("shared")) {
    settle_sharing(call, "", call.integer("num_segments"));
    settle_sharing(call, "source_", call.shape("values")[0]);
    call.attributes["validate"] = 1;
  }
  call.attributes.insert({{"num_kept", flag_or("with_side_outputs", true)},
                          {"num_new_receipt", 0},
                          {"validate", 0},
                          {"relu", 0},
                          {"skips_zeros", 0},
                          {"score_scale", ""}});
  rename_to_kept(call.outputs, {"winning_edges", "count"});
  return call;
}

Shapes infer_edge_messages(const Call& call) {
  const Shapes shapes = infer_gather_scatter(as_current(call));
  return {{"output", shapes.at("output")},
          {"winning_edges", side_output(shapes, call, true)},
          {"count", side_output(shapes, call, false)}};
}

Shapes infer_pass_messages(const Call& call) {
  const Shape& values = call.shape("values");
  const int64_t edges = call.shape("source")[0];
  Shapes shapes = infer_edge_messages(call);
  if (call.text("reduce") == "mean" && as_current(call).flag("num_kept")) {
    Shape counts = shapes.at("output");  // with every axis of the output
    for (int axis = 1; axis < counts.rank(); ++axis) counts.dims[axis] = 1;
    shapes["count"] = in_pairs(counts);
  }
  if (call.has("weights")) {
    const Shape& weights = call.shape("weights");
    require(weights.matches({edges}) || (values.rank() != 1 && weights.matches({edges, values[1]})),
            "weights has shape ", weights, "; it must be [E], or [E, heads] for values ", values);
  }
  if (call.has("winners")) {
    require(call.text("reduce") == "sum" && is_float(call.input("values").dtype),
            "winners was given, so reduce must be 'sum', and values floats");
    require(call.shape("winners").matches(in_pairs(values)), "winners has shape ",
            call.shape("winners"), "; it must be ", in_pairs(values));
  }
  return shapes;
}

Shapes infer_first_gather_scatter(const Call& call) {
  Shapes shapes = infer_pass_messages(call);
  const bool is_extreme = Reducer{parse_reduce(call.text("reduce"))}.is_extreme();
  shapes["arg"] = is_extreme ? shapes.at("output") : Shape{0};
  shapes.erase("winning_edges");
  return shapes;
}

Call as_gradient(const Call& given) {
  Call call = as_current(given);
  const bool is_extreme = Reducer{parse_reduce(call.text("reduce"))}.is_extreme();
  const char* unused = is_extreme ? "count" : "winning_edges";
  require(call.shape(unused).matches(in_pairs({0})), unused, " has shape ", call.shape(unused),
          "; it must be empty, as the forward op returns it");
  call.inputs["kept"] = call.input(is_extreme ? "winning_edges" : "count");
  return call;
}

template <auto kFunction, auto kRewrite = as_current>
auto rewriting(const Call& call) {
  return kFunction(kRewrite(call));
}

}  // namespace

std::vector<OpDescription> stored_ops() {
  const Arguments groupings = grouping_of("") + grouping_of("source_"), output{{"output", "T"}};
  const Arguments weighted =
      Arguments{{"values", "T"}} + kEnds + Arguments{kNumSegments, optional("weights")};
  const Arguments with_terms =
      Arguments{{"values", "T"}, optional("weights"), optional("bias")} + kEnds + groupings;
  const Arguments side_outputs{{"winning_edges", "uint16"}, {"count", "uint16"}};
  const Attributes passing{kDataTypes, kSourceTypes, kIndexTypes, kSizeTypes, kReduce, kValidate};
  const Attributes reducing{kFloatTypes, kSourceTypes, kIndexTypes, kReduce, "relu: bool = false"};
  return {
      solving<rewriting<read_weighted_messages>>(
          {.name = "FastopsGatherScatter",
           .inputs = weighted + groupings,
           .outputs = output + Arguments{{"arg", "int64"}, {"count", "uint16"}},
           .attributes = passing,
           .infer = infer_first_gather_scatter,
           .waits = validates}),
      // With `winners`, an edge carries only the columns that it won.
      solving<rewriting<read_weighted_messages>>(
          {.name = "FastopsPassMessages",
           .inputs = weighted + Arguments{optional("winners", "uint16")} + groupings,
           .outputs = output + side_outputs,
           .attributes = passing + Attributes{kShared, "source_validate: bool = true",
                                              "source_shared: bool = false", kWithSideOutputs},
           .infer = infer_pass_messages,
           .waits = rewriting<checks_messages>}),
      solving<rewriting<read_gather_scatter>>(
          {.name = "FastopsEdgeMessages",
           .inputs = with_terms + Arguments{kNumSegments},
           .outputs = output + side_outputs,
           .attributes = reducing + Attributes{kSizeTypes, kWithSideOutputs},
           .infer = infer_edge_messages}),
      solving<rewriting<read_gather_scatter_gradient, as_gradient>>(
          {.name = "FastopsEdgeMessagesGrad",
           .inputs = with_terms + side_outputs + Arguments{{"backprop", "T"}},
           .outputs = {{"values_grad", "T"}, {"weights_grad", "T"}, {"bias_grad", "T"}},
           .attributes = reducing + kWantedTerms,
           .infer = rewriting<infer_gather_scatter_gradient, as_gradient>}),
      solving<rewriting<read_edge_dot>>(
          {.name = "FastopsEdgeDot",
           .inputs = Arguments{{"left", "T"}, {"right", "T"}} + kEnds + groupings,
           .outputs = output,
           .attributes = {kFloatTypes, kSourceTypes, kIndexTypes, "per_head: bool = false"},
           .infer = rewriting<infer_edge_dot>}),
  };
}

}  // namespace fastops::graph
