#include "scatter/problems.h"

#include "core/scratch_limit.h"

namespace fastops::scatter {
namespace {

Array input_array(const Call& call, const char* name, DType dtype) {
  return {call.read(name), dtype};
}

bool has_offsets_for(const Call& call, const std::string& prefix, int64_t keys) {
  const std::string offsets = prefix + "offsets";
  return call.has(offsets.c_str()) && call.shape(offsets.c_str())[0] == keys + 1;
}

// A grouping follows from the index, so one that is incomplete or for other segments is made anew.
std::optional<Grouping> given_grouping(const Call& call, const Layout& layout) {
  if (!call.read("keys") || !has_offsets_for(call, "", layout.keys)) return std::nullopt;
  return Grouping{call.read<uint32_t>("keys"), call.read<uint32_t>("order"),
                  call.read<int64_t>("offsets")};
}

std::optional<SortedRows> returned_grouping(const Call& call) {
  if (!call.write("grouped_keys")) return std::nullopt;
  return SortedRows{call.write<uint32_t>("grouped_keys"), call.write<uint32_t>("grouped_order")};
}

IndexCheck check_if(bool wanted, const Indices& index, std::string_view role, int64_t limit) {
  return {wanted ? index : Indices(), range_rule(role, limit)};
}

IndexCheck check_of_index(const Call& call, const Membership& members) {
  const int64_t segments = members.layout.segments;
  return check_if(checks_index(call, "", segments), members.index, "index", segments);
}

Segmented rows_of_src(const Call& call, Reducer reducer) {
  const Tensor& src = call.input("src");
  const int axis = resolve_axis(call.integer("axis"), src.shape, "src");
  const Layout layout(src.shape, call.shape("index"), axis, call.integer("num_segments"));
  return {.members = {layout, Indices(call, "index")},
          .grouping = given_grouping(call, layout),
          .returned_grouping = returned_grouping(call),
          .dtype = src.dtype,
          .source = PlainRows{{src.data, src.dtype}},
          .reducer = reducer,
          .has_initial = call.has("initial"),
          .deterministic = call.deterministic,
          .scratch_limit = scratch_limit(call)};
}

Reduction messages_into(const Call& call, const Reduced& output, bool check_source,
                        bool check_target) {
  const Tensor& values = call.input("values");
  const Layout layout(values.shape, call.shape("target"), 0, call.integer("num_segments"));
  const bool per_head = call.has("weights") && call.shape("weights").rank() == 2;
  const int64_t heads = per_head ? max_of(values.shape[1], 1) : 1;
  const Messages messages{.values = {values.data, values.dtype},
                          .weights = input_array(call, "weights", values.dtype),
                          .source = Indices(call, "source"),
                          .nodes = values.shape[0],
                          .heads = heads,
                          .head_width = layout.width / heads};
  const Indices target(call, "target");
  return {{.members = {layout, target},
           .grouping = given_grouping(call, layout),
           .dtype = values.dtype,
           .source = call.has("winners")
                         ? Source(WinningMessages{messages, call.read<uint32_t>("winners")})
                         : Source(messages),
           .reducer = {parse_reduce(call.text("reduce"))},
           .deterministic = call.deterministic,
           .scratch_limit = scratch_limit(call)},
          {check_if(check_source, messages.source, "source", messages.nodes),
           check_if(check_target, target, "target", layout.segments)},
          output};
}

Reduced reduced_outputs(const Call& call) {
  const Tensor& output = call.outputs.at("output");
  return {.values = {output.data, output.dtype},
          .initial = input_array(call, "initial", output.dtype),
          .arg = call.write<int64_t>("arg"),
          .winners = call.write<uint32_t>("winning_edges"),
          .counts = call.write<uint32_t>("count")};
}

Reduction reduction_of(const Call& call, const Segmented& rows, const IndexCheck& check) {
  return {rows, {IndexCheck{}, check}, reduced_outputs(call)};
}

Softmax softmax_of(const Call& call, const Segmented& rows, const IndexCheck& check) {
  return {rows, check, input_array(call, "src", rows.dtype), {call.write("output"), rows.dtype}};
}

}  // namespace

bool checks_index(const Call& call, const std::string& prefix, int64_t segments) {
  return call.flag((prefix + "validate").c_str()) &&
         !(call.flag((prefix + "shared").c_str()) && has_offsets_for(call, prefix, segments));
}

RangeRule range_rule(std::string_view role, int64_t limit) {
  if (role == "source") return {"source", limit, "nodes", true};
  if (role == "target") return {"target", limit, "segments", true};
  require(role == "index", "role is '", role, "'; use index, source or target");
  return {"index", limit, "segments", true};
}

Reduction read_scatter(const Call& call) {
  const Segmented rows =
      rows_of_src(call, {parse_reduce(call.text("reduce")), call.flag("unbiased")});
  return reduction_of(call, rows, check_of_index(call, rows.members));
}

std::variant<Reduction, Softmax> read_plain_scatter(const Call& call) {
  const Segmented rows =
      rows_of_src(call, {parse_reduce(call.text("reduce"), Reduce::log_softmax), true});
  const IndexCheck check =
      check_if(call.flag("validate"), rows.members.index, "index", rows.layout().segments);
  if (rows.reducer.is_softmax()) return softmax_of(call, rows, check);
  return reduction_of(call, rows, check);
}

Reduction read_messages(const Call& call) {
  return messages_into(call, reduced_outputs(call),
                       checks_index(call, "source_", call.shape("values")[0]),
                       checks_index(call, "", call.integer("num_segments")));
}

Reduction read_gather_scatter(const Call& call) {
  return messages_into(call, reduced_outputs(call), call.flag("validate"), call.flag("validate"));
}

Softmax read_softmax(const Call& call) {
  const Segmented rows =
      rows_of_src(call, {call.flag("log") ? Reduce::log_softmax : Reduce::softmax});
  return softmax_of(call, rows, check_of_index(call, rows.members));
}

Gather read_gather(const Call& call) {
  const Tensor& values = call.input("values");
  const int axis = resolve_axis(call.integer("axis"), values.shape, "values");
  const Membership members{{values.shape, call.shape("index"), axis, values.shape[axis]},
                           Indices(call, "index")};
  return {.members = members,
          .grouping = given_grouping(call, members.layout),
          .check = check_of_index(call, members),
          .values = {values.data, values.dtype},
          .output = {call.write("output"), values.dtype},
          .arg = call.read<int64_t>("arg")};
}

EdgeDot read_edge_dot(const Call& call) {
  const Tensor& left = call.input("left");
  const bool per_head = call.flag("per_head");
  return {.left = {left.data, left.dtype},
          .right = input_array(call, "right", left.dtype),
          .dots = {call.write("output"), left.dtype},
          .source = Indices(call, "source"),
          .target = Indices(call, "target"),
          .left_rows = left.shape[0],
          .right_rows = call.shape("right")[0],
          .heads = per_head ? left.shape[1] : 1,
          .head_width = left.shape.elements(1 + per_head, left.shape.rank())};
}

MakeSegments read_segments(const Call& call) {
  using Task = MakeSegments::Task;
  const Indices index(call, "index");
  const int64_t segments = call.integer("num_segments");
  return {.members = {{{index.size}, {index.size}, 0, segments}, index},
          .task = !call.flag("group")   ? Task::check
                  : call.flag("sorted") ? Task::adopt_sorted
                                        : Task::sort,
          .check = check_if(call.flag("validate"), index, call.text("role"), segments),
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
