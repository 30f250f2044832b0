#include "scatter/shapes.h"

#include "graph/ops.h"
#include "graph/problems.h"

namespace fastops::graph {
namespace {

// Returns the shape, with the sizes that only `wanted` knows.
Shape expect(const Call& call, const char* name, Shape wanted, const char* meaning) {
  const Shape& shape = call.shape(name);
  require(shape.matches(wanted), name, " has shape ", shape, "; it must be ", wanted, meaning);
  if (!wanted.ranked) return shape;
  for (int axis = 0; axis < wanted.rank(); ++axis) {
    wanted.dims[axis] = either(wanted[axis], shape[axis]);
  }
  return wanted;
}

// Nodes at one end of the edges, and the name of the tensor that counts them.
struct End {
  int64_t nodes;
  const char* origin;
  bool needs_grouping;
};

void check_end(const Call& call, const std::string& prefix, int64_t edges, const End& end) {
  const std::string keys = prefix + "keys", offsets = prefix + "offsets";
  require(end.nodes <= kMaxKeys, end.origin, " has ", end.nodes, " nodes; the most is ", kMaxKeys);
  check_offsets(call, offsets.c_str(), false, end.nodes, end.origin);
  if (!end.needs_grouping) return;
  require(call.has(keys.c_str()) && call.has(offsets.c_str()), keys, " and ", offsets,
          " must be given; FastopsSegments makes them");
  check_vector(call, keys.c_str(), edges);
}

int64_t check_edges(const Call& call, const End& sources, const End& targets) {
  const int64_t edges = count_edges(call);
  check_rows(edges, "source");
  check_groupings(call, edges);
  check_end(call, "source_", edges, sources);
  check_end(call, "", edges, targets);
  return edges;
}

void check_columns(const Call& call, const char* name) {
  Shape shape = call.shape(name);
  for (int64_t& size : shape.dims) size = known(size) ? max_of(size, 1) : size;
  require(shape.elements(1, shape.rank()) <= kMostColumns, name, " has shape ", call.shape(name),
          "; a node must have at most ", kMostColumns, " features");
}

Shapes with_term_gradients(const Call& call, Shapes shapes) {
  for (const std::string name : {"weights", "bias"}) {
    const bool wanted = call.has(name.c_str()) && call.flag(("with_" + name + "_grad").c_str());
    shapes[name + "_grad"] = wanted ? call.shape(name.c_str()) : Shape{0};
  }
  return shapes;
}

Shapes attention_shapes(const Call& call, bool of_gradient) {
  const Scoring scoring = scoring_of(call, 1);
  const bool additive = scoring.score == Score::additive;
  const Shape value = expect(call, "value", Shape::unknown(3), ": nodes, heads and features");
  const auto scored = [&](int64_t nodes, int64_t heads, int64_t depth) {
    return additive ? Shape{nodes, heads} : Shape{nodes, heads, depth};
  };
  const Shape key = expect(call, "key", scored(value[0], value[1], kUnknown),
                           ", with the nodes and heads of value");
  const Shape query =
      expect(call, "query", scored(kUnknown, key[1], key[2]), ", as key but for its nodes");
  const int64_t heads = query[1];
  for (const char* name : {"query", "key", "value"}) check_columns(call, name);
  require(call.has("attention") == (scoring.score == Score::gatv2),
          "attention must be given if score is 'gatv2', and only then; score is '",
          call.text("score"), "'");
  if (call.has("attention")) expect(call, "attention", {heads, query[2]}, ": heads and features");
  const int64_t edges = check_edges(call, {key[0], "key", of_gradient}, {query[0], "query", true});
  for (const char* name : {"weights", "bias"}) {
    if (call.has(name)) expect(call, name, {edges, heads}, ": edges and heads");
  }
  times(edges, heads);  // the gradient's scratch has this size
  return {{"output", {query[0], heads, value[2]}},
          {"normalisers", {query[0], heads, computed_size_of(call.input("value").dtype)}}};
}

void check_term(const Call& call, const char* name, const Shape& messages) {
  if (!call.has(name)) return;
  const Shape& term = call.shape(name);
  bool fits =
      !term.ranked || (term.rank() > 0 && (!messages.ranked || term.rank() <= messages.rank()));
  for (int axis = 0; fits && axis < term.rank(); ++axis) {
    fits = term[axis] == 1 || compatible(term[axis], messages[axis]);
  }
  require(fits, name, " has shape ", term, "; it must line up with the leading axes of ", messages,
          ", the edges and the features of values, and may have size 1 on any of them");
  require(messages.rank() <= EdgeTerm::kMostAxes, "values has ", messages.rank(), " axes; with ",
          name, " the most is ", EdgeTerm::kMostAxes);
}

Shape with_rows(Shape shape, int64_t rows) {
  if (shape.ranked) shape.dims[0] = rows;
  return shape;
}

Shapes message_shapes(const Call& call, const End& targets, bool of_gradient, bool side_outputs) {
  const Reducer reducer{parse_message_reduce(call)};
  const Shape& values = call.shape("values");
  if (values.ranked) resolve_axis(0, values, "values");
  check_columns(call, "values");
  const int64_t edges = check_edges(call, {values[0], "values", of_gradient}, targets);
  for (const char* name : {"weights", "bias"}) check_term(call, name, with_rows(values, edges));
  const Shape output = with_rows(values, targets.nodes);
  const bool counted = side_outputs && reducer.reduce == Reduce::mean;
  return {{"output", output},
          {"winning_edges", in_pairs(side_outputs && reducer.is_extreme() ? output : Shape{0})},
          {"count", in_pairs({counted ? targets.nodes : 0})}};
}

constexpr char kAsReturned[] = ", as the forward op returns it";

}  // namespace

Shapes infer_attention(const Call& call) { return attention_shapes(call, false); }

Shapes infer_attention_gradient(const Call& call) {
  const Shapes forward = attention_shapes(call, true);
  for (const auto& [name, shape] : forward) expect(call, name.c_str(), shape, kAsReturned);
  expect(call, "backprop", forward.at("output"), ", as the output");
  return with_term_gradients(
      call, {{"query_grad", call.shape("query")},
             {"key_grad", call.shape("key")},
             {"value_grad", call.shape("value")},
             {"attention_grad", call.has("attention") ? call.shape("attention") : Shape{0}}});
}

Shapes infer_edge_messages(const Call& call) {
  return message_shapes(call, {call.integer("num_segments"), "the output", true}, false,
                        call.flag("with_side_outputs"));
}

Shapes infer_edge_messages_gradient(const Call& call) {
  const Shape& backprop = call.shape("backprop");
  if (backprop.ranked) resolve_axis(0, backprop, "backprop");
  const Shapes forward = message_shapes(call, {backprop[0], "backprop", false}, true, true);
  expect(call, "backprop", forward.at("output"), ", as the output");
  for (const char* name : {"winning_edges", "count"}) {
    expect(call, name, forward.at(name), kAsReturned);
  }
  return with_term_gradients(call, {{"values_grad", call.shape("values")}});
}

}  // namespace fastops::graph
