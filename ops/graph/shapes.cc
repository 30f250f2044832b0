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
  require(end.nodes <= kMaxKeys, end.origin, " has ", end.nodes, " nodes; the most is ", kMaxKeys);
  check_known(call, prefix, edges, end.nodes, end.origin);
  if (!end.needs_grouping) return;
  const std::string keys = prefix + "keys", offsets = prefix + "offsets";
  require(call.has(keys.c_str()) && call.has(offsets.c_str()), keys, " and ", offsets,
          " must be given; FastopsSegments makes them");
  check_vector(call, keys.c_str(), edges);
}

int64_t check_edges(const Call& call, const End& sources, const End& targets) {
  check_vector(call, "source");
  check_vector(call, "target", call.shape("source")[0]);
  const int64_t edges = either(call.shape("source")[0], call.shape("target")[0]);
  check_rows(edges, "source");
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
  const DType dtype = call.input("value").dtype;
  const int64_t residuals = call.flag("with_residuals") && size_of(dtype) == 2 ? value[2] : 0;
  const int64_t words = known(residuals) ? computed_size_of(dtype) + residuals : kUnknown;
  return {{"output", {query[0], heads, value[2]}}, {"normalisers", {query[0], heads, words}}};
}

void check_term(const Call& call, const char* name, const Shape& messages, bool has_terms) {
  if (!call.has(name)) return;
  const Shape& term = call.shape(name);
  bool fits =
      !term.ranked || (term.rank() > 0 && (!messages.ranked || term.rank() <= messages.rank()));
  for (int axis = 0; fits && axis < term.rank(); ++axis) {
    fits = term[axis] == 1 || compatible(term[axis], messages[axis]);
  }
  require(fits, name, " has shape ", term, "; it must line up with the leading axes of ", messages,
          ", the edges and the features of values, and may have size 1 on any of them");
  require(messages.rank() <= EdgeTerm::kMostAxes || !has_terms, "values has ", messages.rank(),
          " axes; with ", name, " the most is ", EdgeTerm::kMostAxes);
}

Shape with_rows(Shape shape, int64_t rows) {
  if (shape.ranked) shape.dims[0] = rows;
  return shape;
}

Shapes with_receipts(const Call& call, int64_t sources, int64_t targets, Shapes shapes) {
  if (!call.flag("num_new_receipt")) return shapes;
  shapes["new_receipt"] = {targets, 0}, shapes["new_source_receipt"] = {sources, 0};
  return shapes;
}

void check_types(const Call& call, bool has_terms) {
  const DType dtype = call.input("values").dtype;
  require(!has_terms || is_float(dtype),
          "values are integers, which take no bias or relu, and "
          "weights only as [E], or [E, heads] for values [N, heads, F]");
  if (!call.has("weights")) return;
  const DType weights = call.input("weights").dtype;
  require(weights == dtype ||
              (!has_terms && is_float(dtype) && weights == traits_of(dtype).computed_in),
          "weights has dtype ", traits_of(weights).name, " but values has ", traits_of(dtype).name);
}

// Gives the shapes of the output and of "kept".
Shapes message_shapes(const Call& call, const End& targets, bool has_terms) {
  const Reducer reducer{parse_reduce(call.text("reduce"))};
  require(reducer.is_sum() || reducer.is_extreme(), "reduce is '", call.text("reduce"),
          "'; gather_scatter takes sum, mean, min or max");
  const Shape& values = call.shape("values");
  if (values.ranked) resolve_axis(0, values, "values");
  if (has_terms) check_columns(call, "values");
  const int64_t edges = check_edges(call, {values[0], "values", false}, targets);
  const Shape messages = with_rows(values, edges), output = with_rows(values, targets.nodes);
  for (const char* name : {"weights", "bias"}) check_term(call, name, messages, has_terms);
  check_types(call, has_terms);
  messages.elements();  // refuses absurd sizes
  return {{"output", output}, {"kept", kept_shape(reducer, output, {targets.nodes})}};
}

constexpr char kAsReturned[] = ", as the forward op returns it";

}  // namespace

Shapes infer_graph_attention(const Call& call) { return attention_shapes(call, false); }

Shapes infer_graph_attention_gradient(const Call& call) {
  const Shapes forward = attention_shapes(call, true);
  for (const auto& [name, shape] : forward) expect(call, name.c_str(), shape, kAsReturned);
  expect(call, "backprop", forward.at("output"), ", as the output");
  return with_term_gradients(
      call, {{"query_grad", call.shape("query")},
             {"key_grad", call.shape("key")},
             {"value_grad", call.shape("value")},
             {"attention_grad", call.has("attention") ? call.shape("attention") : Shape{0}}});
}

Shapes infer_gather_scatter(const Call& call) {
  const int64_t segments = call.integer("num_segments");
  Shapes shapes =
      message_shapes(call, {segments, "the output", false}, !has_only_head_weights(call));
  if (!call.flag("num_kept")) shapes.erase("kept");
  return with_receipts(call, call.shape("values")[0], segments, std::move(shapes));
}

Shapes infer_gather_scatter_gradient(const Call& call) {
  const Shape &values = call.shape("values"), &backprop = call.shape("backprop");
  if (backprop.ranked) resolve_axis(0, backprop, "backprop");
  const Shapes forward =
      message_shapes(call, {backprop[0], "backprop", false}, !sends_only_winners_back(call));
  expect(call, "backprop", forward.at("output"), ", as the output");
  require(call.has("kept") || call.text("reduce") == "sum", "kept must be given", kAsReturned);
  if (call.has("kept")) expect(call, "kept", forward.at("kept"), kAsReturned);
  return with_receipts(call, values[0], backprop[0],
                       with_term_gradients(call, {{"values_grad", values}}));
}

Shapes infer_edge_dot(const Call& call) {
  const bool per_head = call.flag("per_head");
  const Shape &left = call.shape("left"), &right = call.shape("right");
  require(!left.ranked || left.rank() > per_head, "left has shape ", left, "; it needs at least ",
          1 + per_head, " axes");
  if (!call.text("score_scale").empty()) number(call, "score_scale");
  expect(call, "right", with_rows(left, kUnknown), "");
  const int64_t edges = check_edges(call, {left[0], "left", false}, {right[0], "right", false});
  return with_receipts(call, left[0], right[0],
                       {{"output", per_head ? Shape{edges, left[1]} : Shape{edges}}});
}

}  // namespace fastops::graph
