#include "graph/problems.h"

#include <charconv>

#include "core/scratch_limit.h"

namespace fastops::graph {
namespace {

double number(const Call& call, const char* name) {
  const std::string& text = call.text(name);
  double value;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && end == text.data() + text.size() && std::isfinite(value), name,
          " is '", text, "'; it must be a finite number");
  return value;
}

// The forward op's outputs are its gradient's inputs.
template <class T = void>
T* data_of(const Call& call, const char* name) {
  return call.has(name) ? const_cast<T*>(call.read<T>(name)) : call.write<T>(name);
}

Walk walk_of(const Call& call, const std::string& prefix, const char* other_end, int64_t nodes,
             int64_t other_nodes) {
  const Grouping grouping{call.read<uint32_t>((prefix + "keys").c_str()),
                          call.read<uint32_t>((prefix + "order").c_str()),
                          call.read<int64_t>((prefix + "offsets").c_str())};
  const Indices other_ends(call, other_end);
  return {grouping, other_ends, uint32_t(nodes), uint32_t(other_nodes), uint32_t(other_ends.size)};
}

Graph graph_of(const Call& call, const Tensor& sources, int64_t targets) {
  return {walk_of(call, "", "source", targets, sources.shape[0]),
          walk_of(call, "source_", "target", sources.shape[0], targets), sources.dtype,
          scratch_limit(call)};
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

EdgeMessages messages_into(const Call& call, int64_t targets) {
  const Tensor& values = call.input("values");
  const Graph graph = graph_of(call, values, targets);
  return {graph,
          {parse_reduce(call.text("reduce"))},
          call.flag("relu"),
          values.shape.elements(1, values.shape.rank()),
          {values.data, values.dtype},
          {call.write("output"), values.dtype},
          term_of(call, "weights", graph.edges()),
          term_of(call, "bias", graph.edges()),
          data_of<uint32_t>(call, "winning_edges"),
          data_of<uint32_t>(call, "count")};
}

}  // namespace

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

Attention read_attention(const Call& call) {
  const Tensor& value = call.input("value");
  const Shape& query = call.shape("query");
  const int64_t depth = query.elements(2, query.rank());
  const auto array = [&](const char* name) { return Array(data_of(call, name), value.dtype); };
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
          data_of(call, "normalisers")};
}

AttentionGradient read_attention_gradient(const Call& call) {
  const Attention forward = read_attention(call);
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

EdgeMessages read_edge_messages(const Call& call) {
  return messages_into(call, call.integer("num_segments"));
}

EdgeMessagesGradient read_edge_messages_gradient(const Call& call) {
  const EdgeMessages forward = messages_into(call, call.shape("backprop")[0]);
  const auto array = [&](const char* name) { return Array(data_of(call, name), forward.dtype); };
  return {forward, array("backprop"), array("values_grad"), array("weights_grad"),
          array("bias_grad")};
}

}  // namespace fastops::graph
