#include "graph/problems.h"

#include <charconv>

#include "core/scratch_limit.h"

namespace fastops::graph {
namespace {

// The forward op's outputs are its gradient's inputs.
template <class T = void>
T* data_of(const Call& call, const char* name) {
  return call.has(name) ? const_cast<T*>(call.read<T>(name)) : call.write<T>(name);
}

Walk walk_of(const Call& call, const std::string& prefix, const char* other_end, int64_t nodes,
             int64_t other_nodes) {
  const Indices other_ends(call, other_end);
  Grouping grouping{call.read<uint32_t>((prefix + "keys").c_str()),
                    call.read<uint32_t>((prefix + "order").c_str()),
                    call.read<int64_t>((prefix + "offsets").c_str())};
  if (!grouping.keys && other_ends.size) grouping = {};
  return {grouping, other_ends, uint32_t(nodes), uint32_t(other_nodes), uint32_t(other_ends.size)};
}

Graph graph_of(const Call& call, const Tensor& sources, int64_t targets) {
  return {walk_of(call, "", "source", targets, sources.shape[0]),
          walk_of(call, "source_", "target", sources.shape[0], targets), sources.dtype,
          scratch_limit(call), call.deterministic};
}

IndexChecks checks_of_ends(const Call& call, int64_t sources, int64_t targets) {
  return {check_of(call, "source", sources), check_of(call, "target", targets)};
}

// Reduces `values` by one end, after looking them up by the other.
Reduction weighted_messages(const Call& call, const Tensor& values, bool by_target,
                            int64_t segments, const Reducer& reducer, const Reduced& output) {
  const int64_t nodes = values.shape[0], width = values.shape.elements(1, values.shape.rank());
  const bool per_head = call.has("weights") && call.shape("weights").rank() == 2;
  const int64_t heads = per_head ? max_of(values.shape[1], 1) : 1;
  const Tensor weights = call.has("weights") ? call.input("weights") : Tensor{};
  const Messages messages{.values = {values.data, values.dtype},
                          .weights = {weights.data, weights.dtype},
                          .source = Indices(call, by_target ? "source" : "target"),
                          .nodes = nodes,
                          .heads = heads,
                          .head_width = width / heads,
                          .skips_zeros = by_target && call.flag("skips_zeros")};
  const char* winners = by_target ? "winners" : "kept";
  return {
      {.members = Membership::of_vector({call, by_target ? "target" : "source"}, segments, width),
       .grouping = given_grouping(call, by_target ? "" : "source_", segments),
       .dtype = values.dtype,
       .source = call.has(winners) ? Source(WinningMessages{messages, call.read<uint32_t>(winners)})
                                   : Source(messages),
       .reducer = reducer,
       .deterministic = call.deterministic,
       .scratch_limit = scratch_limit(call),
       .checks = by_target ? checks_of_ends(call, nodes, segments)
                           : checks_of_ends(call, segments, nodes)},
      output};
}

Reduction reduction_by(const GatherScatter& p, const Walk& walk, const Indices& index,
                       const Reducer& reducer, const Reduced& output) {
  return {{.members = Membership::of_vector(index, walk.nodes, p.width),
           .grouping = walk.grouping.offsets ? std::optional(walk.grouping) : std::nullopt,
           .dtype = p.dtype,
           .reducer = reducer,
           .deterministic = p.deterministic,
           .scratch_limit = p.scratch_limit},
          output};
}

EdgeTerm term_of(const Call& call, const char* name, int64_t edges) {
  const Shape& values = call.shape("values");
  EdgeTerm term{.run = values.elements(1, values.rank())};
  if (!call.has(name)) return term;
  const Shape& shape = call.shape(name);
  term = {.values = {call.read(name), call.input(name).dtype}, .per_edge = shape[0] == edges};
  int64_t stride = 1;
  for (int axis = values.rank() - 1; axis > 0; --axis) {
    const int64_t size = values[axis];
    if (size == 1) continue;
    const bool own = axis < shape.rank() && shape[axis] == size;
    if (stride == 1) term.contiguous = own;
    if (own == term.contiguous && term.run == stride) term.run *= size;
    term.own_column.add(size, own ? term.columns : 0);
    (own ? term.first_column : term.next_column).add(size, stride);
    (own ? term.columns : term.repeats) *= size;
    stride *= size;
  }
  term.edge_stride = term.per_edge ? term.columns : 0;
  return term;
}

GatherScatter messages_into(const Call& call, int64_t targets) {
  const Tensor& values = call.input("values");
  Graph graph = graph_of(call, values, targets);
  graph.checks = checks_of_ends(call, values.shape[0], targets);
  const Reducer reducer{parse_reduce(call.text("reduce"))};
  uint32_t* kept = data_of<uint32_t>(call, "kept");
  return {graph,
          reducer,
          call.flag("relu"),
          values.shape.elements(1, values.shape.rank()),
          {values.data, values.dtype},
          {call.write("output"), values.dtype},
          term_of(call, "weights", graph.edges()),
          term_of(call, "bias", graph.edges()),
          reducer.is_extreme() ? kept : nullptr,
          reducer.is_extreme() ? nullptr : kept};
}

}  // namespace

double number(const Call& call, const char* name) {
  const std::string& text = call.text(name);
  double value;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && end == text.data() + text.size() && std::isfinite(value), name,
          " is '", text, "'; it must be a finite number");
  return value;
}

Scoring scoring_of(const Call& call, int64_t depth) {
  const std::string& name = call.text("score");
  require(name == "dot" || name == "additive" || name == "gatv2", "score is '", name,
          "'; use dot, additive or gatv2");
  const Score score = name == "dot" ? Score::dot : name == "gatv2" ? Score::gatv2 : Score::additive;
  const bool scaled = !call.text("scale").empty();
  require(!scaled || score == Score::dot, "scale was given, but score is '", name,
          "'; only 'dot' has one");
  const double usual = score == Score::dot ? 1 / std::sqrt(double(max_of(depth, 1))) : 1;
  return {score, scaled ? number(call, "scale") : usual, number(call, "negative_slope")};
}

Attention read_graph_attention(const Call& call) {
  const Tensor& value = call.input("value");
  const Shape& query = call.shape("query");
  const int64_t depth = query.elements(2, query.rank());
  const auto array = [&](const char* name) { return Array(data_of(call, name), value.dtype); };
  char* normalisers = data_of<char>(call, "normalisers");
  const bool has_residuals =
      normalisers && call.flag("with_residuals") && size_of(value.dtype) == 2;
  const int64_t softmax_bytes = query[0] * value.shape[1] * sizeof(Softmax<float>);
  return {graph_of(call, value, query[0]),
          scoring_of(call, depth),
          value.shape[1],
          depth,
          value.shape[2],
          array("query"),
          array("key"),
          array("value"),
          array("attention"),
          array("weights"),
          array("bias"),
          array("output"),
          normalisers,
          {has_residuals ? normalisers + softmax_bytes : nullptr, value.dtype}};
}

AttentionGradient read_graph_attention_gradient(const Call& call) {
  const Attention forward = read_graph_attention(call);
  const auto array = [&](const char* name) { return Array(data_of(call, name), forward.dtype); };
  return {forward,
          array("backprop"),
          array("query_grad"),
          array("key_grad"),
          array("value_grad"),
          array("attention_grad"),
          array("weights_grad"),
          array("bias_grad")};
}

Reduction GatherScatter::as_reduction() const {
  return reduction_by(*this, by_target, by_source.other_ends, reducer,
                      {.values = output, .counts = counts});
}

Reduction GatherScatterGradient::as_reduction() const {
  return reduction_by(*this, by_source, by_target.other_ends, {Reduce::sum}, {values_grad});
}

bool has_only_head_weights(const Call& call) {
  if (call.has("bias") || call.flag("relu")) return false;
  if (!call.has("weights")) return true;
  const Shape &values = call.shape("values"), &weights = call.shape("weights");
  const int64_t edges = either(call.shape("source")[0], call.shape("target")[0]);
  const bool has_heads = !values.ranked || values.rank() > 1 + is_float(call.input("values").dtype);
  return weights.matches({edges}) || (has_heads && weights.matches({edges, values[1]}));
}

bool sends_only_winners_back(const Call& call) {
  return Reducer{parse_reduce(call.text("reduce"))}.is_extreme() && has_only_head_weights(call) &&
         !(call.has("weights") && call.flag("with_weights_grad"));
}

Reduction read_weighted_messages(const Call& call) {
  Reducer reducer{parse_reduce(call.text("reduce"))};
  const Reduced output = reduced_outputs(call, reducer);
  reducer.names_winners = output.arg || output.winners;
  return weighted_messages(call, call.input("values"), true, call.integer("num_segments"), reducer,
                           output);
}

std::variant<Reduction, GatherScatter> read_gather_scatter(const Call& call) {
  if (has_only_head_weights(call)) return read_weighted_messages(call);
  return messages_into(call, call.integer("num_segments"));
}

std::variant<Reduction, GatherScatterGradient> read_gather_scatter_gradient(const Call& call) {
  const DType dtype = call.input("values").dtype;
  const auto array = [&](const char* name) { return Array(data_of(call, name), dtype); };
  if (sends_only_winners_back(call)) {
    return weighted_messages(call, call.input("backprop"), false, call.shape("values")[0],
                             {Reduce::sum}, {array("values_grad")});
  }
  return GatherScatterGradient{messages_into(call, call.shape("backprop")[0]), array("backprop"),
                               array("values_grad"), array("weights_grad"), array("bias_grad")};
}

EdgeDot read_edge_dot(const Call& call) {
  const Tensor &left = call.input("left"), &right = call.input("right");
  const Tensor& output = call.outputs.at("output");
  const bool per_head = call.flag("per_head"), are_scores = !call.text("score_scale").empty();
  require(output.dtype == left.dtype || output.dtype == traits_of(left.dtype).computed_in,
          "Tout must be the type of left, or the one that it is computed in");
  return {.left = {left.data, left.dtype},
          .right = {right.data, right.dtype},
          .dots = {output.data, output.dtype},
          .source = Indices(call, "source"),
          .target = Indices(call, "target"),
          .left_rows = left.shape[0],
          .right_rows = right.shape[0],
          .heads = per_head ? left.shape[1] : 1,
          .head_width = left.shape.elements(1 + per_head, left.shape.rank()),
          .checks = checks_of_ends(call, left.shape[0], right.shape[0]),
          .scale = are_scores ? number(call, "score_scale") : 1,
          .of_padding = are_scores ? -INFINITY : 0};
}

}  // namespace fastops::graph
