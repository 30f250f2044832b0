#include "scatter/problems.h"

#include "core/scratch_limit.h"

namespace fastops::scatter {
namespace {

Array input_array(const Call& call, const char* name) {
  return {call.read(name), call.input(name).dtype};
}

Membership members_of(const Call& call, const char* data_name, std::optional<int64_t> segments) {
  const Shape& data = call.shape(data_name);
  const int axis = resolve_axis(call.integer("axis"), data, data_name);
  return {{data, call.shape("index"), axis, segments.value_or(data[axis])}, Indices(call, "index")};
}

Segmented rows_of(const Call& call, const char* name, const Reducer& reducer) {
  const Membership members = members_of(call, name, call.integer("num_segments"));
  return {.members = members,
          .grouping = given_grouping(call, "", members.layout.keys),
          .dtype = call.input(name).dtype,
          .source = PlainRows{input_array(call, name)},
          .reducer = reducer,
          .deterministic = call.deterministic,
          .scratch_limit = scratch_limit(call),
          .checks = {check_of(call, "index", members.layout.segments)}};
}

Reducer softmax_reducer(const Call& call) {
  return {.reduce = call.flag("log") ? Reduce::log_softmax : Reduce::softmax};
}

}  // namespace

// A grouping follows from the index, so one that is incomplete or for other segments is made anew.
std::optional<Grouping> given_grouping(const Call& call, const std::string& prefix, int64_t keys) {
  const std::string offsets = prefix + "offsets";
  if (!call.has(offsets.c_str()) || call.shape(offsets.c_str())[0] != keys + 1) return std::nullopt;
  const Grouping grouping{call.read<uint32_t>((prefix + "keys").c_str()),
                          call.read<uint32_t>((prefix + "order").c_str()),
                          call.read<int64_t>(offsets.c_str())};
  return grouping.keys ? std::optional(grouping) : std::nullopt;
}

Reduced reduced_outputs(const Call& call, const Reducer& reducer) {
  const Tensor& output = call.outputs.at("output");
  uint32_t* kept = call.write<uint32_t>("kept");
  return {.values = {output.data, output.dtype},
          .initial = {call.read("initial"), output.dtype},
          .arg = call.write<int64_t>("arg"),
          .winners = reducer.is_extreme() ? kept : nullptr,
          .counts = reducer.is_extreme() ? nullptr : kept};
}

bool checks_index(const Call& call, const std::string& prefix, int64_t segments) {
  const std::string receipt = prefix + "receipt";
  return call.flag("validate") &&
         !(call.has(receipt.c_str()) && call.shape(receipt.c_str())[0] <= segments);
}

IndexCheck check_of(const Call& call, const char* name, int64_t segments) {
  const bool wanted =
      checks_index(call, std::string_view(name) == "source" ? "source_" : "", segments);
  return {wanted ? Indices(call, name) : Indices(), range_rule(name, segments)};
}

RangeRule range_rule(std::string_view role, int64_t limit) {
  if (role == "source") return {"source", limit, "nodes", true};
  if (role == "target") return {"target", limit, "segments", true};
  require(role == "index", "role is '", role, "'; use index, source or target");
  return {"index", limit, "segments", true};
}

Reduction read_scatter(const Call& call) {
  Reducer reducer{parse_reduce(call.text("reduce")), call.flag("unbiased")};
  const Reduced output = reduced_outputs(call, reducer);
  reducer.names_winners = output.arg || output.winners;
  return {rows_of(call, "src", reducer), output};
}

Softmax read_scatter_softmax(const Call& call) {
  Segmented rows = rows_of(call, "src", softmax_reducer(call));
  rows.reducer.allows_no_share = call.flag("allows_no_share");
  return {rows, {call.write("output"), rows.dtype}};
}

SoftmaxGradient read_scatter_softmax_gradient(const Call& call) {
  Segmented rows = rows_of(call, "backprop", softmax_reducer(call));
  const Array softmax = input_array(call, "softmax"), backprop = input_array(call, "backprop");
  if (!call.flag("log")) rows.source = Products{backprop, softmax};
  return {rows, softmax, backprop, {call.write("src_grad"), rows.dtype}};
}

Gather read_gather(const Call& call) {
  const Membership members = members_of(call, "values", std::nullopt);
  const Array values = input_array(call, "values");
  return {.members = members,
          .checks = {check_of(call, "index", members.layout.segments)},
          .values = values,
          .output = {call.write("output"), values.dtype},
          .winners = Indices(call, "winners"),
          .counts = call.read<uint32_t>("counts")};
}

MakeSegments read_segments(const Call& call) {
  using Task = MakeSegments::Task;
  const Indices index(call, "index");
  const int64_t segments = call.integer("num_segments");
  return {
      .members = Membership::of_vector(index, segments),
      .task = !call.flag("group")   ? Task::check
              : call.flag("sorted") ? Task::adopt_sorted
                                    : Task::sort,
      .check = {call.flag("validate") ? index : Indices(), range_rule(call.text("role"), segments)},
      .checked_index = call.write<uint32_t>("checked_index"),
      .sorted = {call.write<uint32_t>("grouped_keys"), call.write<uint32_t>("grouped_order")},
      .offsets = call.write<int64_t>("offsets")};
}

ExpandOffsets read_expand_offsets(const Call& call) {
  const Indices offsets(call, "offsets");
  return {.offsets = offsets,
          .rule = {offsets.size, call.integer("length"), call.flag("cover")},
          .validate = call.flag("validate"),
          .checked_offsets = call.write<int64_t>("checked_offsets"),
          .keys = call.write<uint32_t>("keys")};
}

}  // namespace fastops::scatter
