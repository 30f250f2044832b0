#include "scatter/shapes.h"

#include "scatter/problems.h"

namespace fastops::scatter {
void check_vector(const Call& call, const char* name, int64_t length) {
  if (call.shape(name).matches({length})) return;
  reject(name, " has shape ", call.shape(name), "; it must be a vector",
         known(length) ? concat(" of length ", length) : "");
}

void check_rows(int64_t rows, const char* name) {
  require(rows <= kMaxRows, name, " has ", rows, " elements; the most is ", kMaxRows);
}

void check_keys(int64_t keys) {
  require(keys <= kMaxKeys, "the output would have ", keys,
          " segments, from num_segments or the largest index; the most is ", kMaxKeys);
}

void check_offsets(const Call& call, const char* offsets, bool shared, int64_t segments,
                   const char* origin) {
  if (!call.has(offsets)) return;
  check_vector(call, offsets);
  const int64_t size = call.shape(offsets)[0];
  if (shared || !known(size)) return;
  require(compatible(size - 1, segments), "the Segments has ", size - 1, " segments but ", origin,
          " has ", segments, "; they must agree");
}

void check_groupings(const Call& call, int64_t rows) {
  for (const char* name : {"order", "keys", "source_order", "source_keys"}) {
    if (call.has(name) && !call.shape(name).matches({0})) check_vector(call, name, rows);
  }
}

int64_t count_edges(const Call& call) {
  check_vector(call, "source");
  check_vector(call, "target", call.shape("source")[0]);
  return either(call.shape("source")[0], call.shape("target")[0]);
}

Shape in_pairs(Shape shape) {
  if (shape.ranked) shape.dims.push_back(2);
  return shape;
}

Reduce parse_message_reduce(const Call& call) {
  const Reduce reduce = parse_reduce(call.text("reduce"));
  require(reduce != Reduce::prod && reduce < Reduce::std, "reduce is '", call.text("reduce"),
          "'; gather_scatter takes sum, mean, min or max");
  return reduce;
}

namespace {

// What follows from lining an index up with the data.
struct Lineup {
  Shape per_row = Shape::unranked(), per_key = Shape::unranked(), counts = Shape::unranked();
  int64_t rows = kUnknown, width = kUnknown;
};

// `segments` is given if the data has an entry for each row, and not if it has one for each key.
Lineup line_up(const Call& call, const char* data_name, const char* index_name, int64_t signed_axis,
               const int64_t* segments, bool shared) {
  const Shape &data = call.shape(data_name), &index = call.shape(index_name);
  Lineup lineup{.rows = index.elements()};
  require(!index.ranked || index.rank() > 0, index_name,
          " is a scalar; it needs at least one axis");
  check_rows(lineup.rows, index_name);
  check_groupings(call, lineup.rows);
  if (segments) check_keys(*segments);
  if (!data.ranked) return lineup;

  const int axis = resolve_axis(signed_axis, data, data_name);
  require(index.rank() <= 1 || (axis < index.rank() && index.rank() <= data.rank()), index_name,
          " has shape ", index, " and ", data_name, " ", data, "; it must be a vector, or have ",
          axis + 1, " to ", data.rank(), " axes, which line up with the leading ones");
  const Shape lined =
      index.ranked ? lined_up(index, data.rank(), axis) : Shape::unknown(data.rank());
  lineup.per_row = data;
  for (int at = 0; at < data.rank(); ++at) {
    if (at == axis ? !segments : lined[at] == 1 || !known(lined[at])) continue;
    require(compatible(lined[at], data[at]), index_name, " has shape ", index, " and ", data_name,
            " ", data, "; on axis ", at, " it must have size ", data[at],
            at == axis ? "" : " or 1");
    lineup.per_row.dims[at] = either(data[at], lined[at]);
  }
  lineup.per_key = lineup.per_row, lineup.counts = lined;
  if (!segments) lineup.per_row.dims[axis] = lined[axis];
  lineup.counts.dims[axis] = lineup.per_key.dims[axis] = segments ? *segments : data[axis];
  check_keys(lineup.counts.elements());
  check_offsets(call, "offsets", shared, lineup.per_key[axis], segments ? "the output" : data_name);

  int last = data.rank() - 1;
  while (last > axis && lined[last] == 1) --last;
  if (last == axis || known(lined[last])) lineup.width = data.elements(last + 1, data.rank());
  return lineup;
}

Shapes with_grouping(const Call& call, const Lineup& lineup, Shapes shapes) {
  const int64_t given = call.has("keys") ? call.shape("keys")[0] : 0;
  int64_t rows = kUnknown;
  const bool narrow = known(lineup.width) && lineup.width < Layout::kNarrowBelow;
  if (!call.flag("with_grouping") || given > 0 || narrow) {
    rows = 0;
  } else if (known(given) && known(lineup.width)) {
    rows = lineup.rows;
  }
  shapes["grouped_order"] = shapes["grouped_keys"] = in_pairs({rows});
  return shapes;
}

Shapes reduction_shapes(const Call& call, const Lineup& lineup, bool side_outputs) {
  const Reducer reducer{parse_reduce(call.text("reduce"))};
  const bool counted = reducer.reduce == Reduce::mean || reducer.reduce == Reduce::std;
  return {{"output", lineup.per_key},
          {"arg", side_outputs && reducer.is_extreme() ? lineup.per_key : Shape{0}},
          {"count", in_pairs(side_outputs && counted ? lineup.counts : Shape{0})}};
}

Lineup line_up_messages(const Call& call, bool source_shared, bool target_shared) {
  const Shape& values = call.shape("values");
  parse_message_reduce(call);
  if (values.ranked) resolve_axis(0, values, "values");
  const int64_t edges = count_edges(call);
  check_offsets(call, "source_offsets", source_shared, values[0], "values");
  if (call.has("weights")) {
    const Shape& weights = call.shape("weights");
    require(weights.matches({edges}) || (values.rank() != 1 && weights.matches({edges, values[1]})),
            "weights has shape ", weights,
            "; it must be [E], or [E, heads] for values [N, heads, F],"
            " and source has shape ",
            call.shape("source"), " and values ", values);
  }

  // From here on it is a scatter of the messages, which exist only as a shape.
  Call messages = call;
  messages.inputs["target"].shape = {edges};
  if (values.ranked) messages.inputs["values"].shape.dims[0] = edges;
  const int64_t segments = call.integer("num_segments");
  return line_up(messages, "values", "target", 0, &segments, target_shared);
}

}  // namespace

Shapes infer_scatter(const Call& call) {
  const int64_t segments = call.integer("num_segments");
  const Lineup lineup =
      line_up(call, "src", "index", call.integer("axis"), &segments, call.flag("shared"));
  const Reduce reduce = parse_reduce(call.text("reduce"));
  require(reduce < Reduce::std || is_float(call.input("src").dtype), "reduce is '",
          call.text("reduce"), "', which needs a floating-point src");
  if (call.has("initial")) {
    require(reduce != Reduce::mean && reduce < Reduce::std, "initial was given, but reduce is '",
            call.text("reduce"), "'; it works with sum, prod, min and max");
    require(call.shape("initial").matches(lineup.per_key), "initial has shape ",
            call.shape("initial"), "; it must have the shape of the output, ", lineup.per_key);
  }
  return with_grouping(call, lineup,
                       reduction_shapes(call, lineup, call.flag("with_side_outputs")));
}

Shapes infer_softmax(const Call& call) {
  const int64_t segments = call.integer("num_segments");
  const Lineup lineup =
      line_up(call, "src", "index", call.integer("axis"), &segments, call.flag("shared"));
  lineup.per_key.elements();  // the scratch has this size
  return with_grouping(call, lineup, {{"output", lineup.per_row}});
}

Shapes infer_plain_scatter(const Call& call) {
  const int64_t segments = call.integer("num_segments");
  const Lineup lineup = line_up(call, "src", "index", call.integer("axis"), &segments, false);
  const Reducer reducer{parse_reduce(call.text("reduce"), Reduce::log_softmax)};
  lineup.per_key.elements();  // a softmax's scratch may have this size
  return {{"output", reducer.is_softmax() ? lineup.per_row : lineup.per_key}};
}

Shapes infer_plain_extreme(const Call& call) {
  require(Reducer{parse_reduce(call.text("reduce"))}.is_extreme(), "reduce is '",
          call.text("reduce"), "'; use min or max");
  Shapes shapes = infer_plain_scatter(call);
  shapes["arg"] = shapes.at("output");
  return shapes;
}

Shapes infer_plain_messages(const Call& call) {
  return {{"output", line_up_messages(call, false, false).per_key}};
}

Shapes infer_gather(const Call& call) {
  const Lineup lineup =
      line_up(call, "values", "index", call.integer("axis"), nullptr, call.flag("shared"));
  if (call.has("arg")) {
    require(call.shape("arg").matches(call.shape("values")), "arg has shape ", call.shape("arg"),
            "; it must have the shape of values, ", call.shape("values"));
  }
  return {{"output", lineup.per_row}};
}

Shapes infer_messages(const Call& call) {
  const Lineup lineup = line_up_messages(call, call.flag("source_shared"), call.flag("shared"));
  if (call.has("winners")) {
    require(call.text("reduce") == "sum" && is_float(call.input("values").dtype),
            "winners was given, so reduce must be 'sum', and values floats");
    const Shape wanted = in_pairs(call.shape("values"));
    require(call.shape("winners").matches(wanted), "winners has shape ", call.shape("winners"),
            "; it must be ", wanted);
  }
  const Shapes shapes = reduction_shapes(call, lineup, call.flag("with_side_outputs"));
  return {{"output", lineup.per_key},
          {"winning_edges", in_pairs(shapes.at("arg"))},
          {"count", shapes.at("count")}};
}

Shapes infer_gather_scatter(const Call& call) {
  return reduction_shapes(call, line_up_messages(call, false, false), true);
}

Shapes infer_edge_dot(const Call& call) {
  const bool per_head = call.flag("per_head");
  Shape left = call.shape("left");
  require(!left.ranked || left.rank() > per_head, "left has shape ", left, "; it needs at least ",
          1 + per_head, " axes");
  if (left.ranked) left.dims[0] = kUnknown;
  require(call.shape("right").matches(left), "right has shape ", call.shape("right"),
          "; it must be ", left);
  const int64_t edges = count_edges(call);
  check_groupings(call, edges);
  check_offsets(call, "source_offsets", false, call.shape("left")[0], "left");
  check_offsets(call, "offsets", false, call.shape("right")[0], "right");
  return {{"output", per_head ? Shape{edges, left[1]} : Shape{edges}}};
}

Shapes infer_segments(const Call& call) {
  const Shape& index = call.shape("index");
  const int64_t segments = call.integer("num_segments");
  const char* role = range_rule(call.text("role"), segments).name;
  check_rows(index.elements(), role);
  check_keys(segments);
  if (!call.flag("group")) {
    return {
        {"checked_index", index}, {"grouped_order", {0}}, {"grouped_keys", {0}}, {"offsets", {0}}};
  }
  check_vector(call, "index");
  const int64_t rows = index[0];
  return {{"checked_index", {rows}},
          {"grouped_order", {call.flag("sorted") ? 0 : rows}},
          {"grouped_keys", {rows}},
          {"offsets", {known(segments) ? segments + 1 : kUnknown}}};
}

Shapes infer_expand_offsets(const Call& call) {
  check_vector(call, "offsets");
  const int64_t size = call.shape("offsets")[0];
  require(size != 0, "offsets is empty; it needs one entry more than there are segments");
  if (known(size)) check_keys(size - 1);
  check_rows(call.integer("length"), "the data that the offsets cover");
  return {{"checked_offsets", {size}}, {"keys", {call.integer("length")}}};
}

}  // namespace fastops::scatter
