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

void check_known(const Call& call, const std::string& prefix, int64_t rows, int64_t segments,
                 const char* origin) {
  for (const std::string& name : {prefix + "order", prefix + "keys"}) {
    if (call.has(name.c_str()) && !call.shape(name.c_str()).matches({0}))
      check_vector(call, name.c_str(), rows);
  }
  if (const std::string name = prefix + "receipt"; call.has(name.c_str())) {
    require(call.shape(name.c_str()).matches({kUnknown, 0}), name, " has shape ",
            call.shape(name.c_str()), "; it must be [segments, 0]");
  }
  const std::string offsets = prefix + "offsets";
  if (!call.has(offsets.c_str())) return;
  check_vector(call, offsets.c_str());
  const int64_t size = call.shape(offsets.c_str())[0];
  require(!known(size) || compatible(size - 1, segments), "the Segments has ", size - 1,
          " segments but ", origin, " has ", segments, "; they must agree");
}

Shape in_pairs(Shape shape) {
  if (shape.ranked) shape.dims.push_back(2);
  return shape;
}

Shape kept_shape(const Reducer& reducer, const Shape& per_key, const Shape& counts) {
  const bool counted = reducer.reduce == Reduce::mean || reducer.reduce == Reduce::std;
  return in_pairs(reducer.is_extreme() ? per_key : counted ? counts : Shape{0});
}

namespace {

// `segments` is given if the data has an entry for each row, and not if it has one for each key.
Lineup line_up(const Call& call, const char* data_name, const int64_t* segments) {
  const Shape &data = call.shape(data_name), &index = call.shape("index");
  Lineup lineup{.rows = index.elements(), .segments = segments ? *segments : kUnknown};
  require(!index.ranked || index.rank() > 0, "index is a scalar; it needs at least one axis");
  check_rows(lineup.rows, "index");
  const int axis = data.ranked ? resolve_axis(call.integer("axis"), data, data_name) : 0;
  if (!segments) lineup.segments = data[axis];
  check_keys(lineup.segments);
  check_known(call, "", lineup.rows, lineup.segments, segments ? "the output" : data_name);
  if (!data.ranked) return lineup;

  require(index.rank() <= 1 || (axis < index.rank() && index.rank() <= data.rank()),
          "index has shape ", index, " and ", data_name, " ", data,
          "; it must be a vector, or have ", axis + 1, " to ", data.rank(),
          " axes, which line up with the leading ones");
  const Shape lined =
      index.ranked ? lined_up(index, data.rank(), axis) : Shape::unknown(data.rank());
  lineup.per_row = data;
  for (int at = 0; at < data.rank(); ++at) {
    if (at == axis ? !segments : lined[at] == 1 || !known(lined[at])) continue;
    require(compatible(lined[at], data[at]), "index has shape ", index, " and ", data_name, " ",
            data, "; on axis ", at, " it must have size ", data[at], at == axis ? "" : " or 1");
    lineup.per_row.dims[at] = either(data[at], lined[at]);
  }
  lineup.per_key = lineup.per_row, lineup.counts = lined;
  if (!segments) lineup.per_row.dims[axis] = lined[axis];
  lineup.counts.dims[axis] = lineup.per_key.dims[axis] = lineup.segments;
  check_keys(lineup.counts.elements());

  int last = data.rank() - 1;
  while (last > axis && lined[last] == 1) --last;
  if (last == axis || known(lined[last])) lineup.width = data.elements(last + 1, data.rank());
  return lineup;
}

Shapes with_receipt(const Call& call, const Lineup& lineup, Shapes shapes) {
  if (call.flag("num_new_receipt")) shapes["new_receipt"] = {lineup.segments, 0};
  return shapes;
}

void check_like(const Call& call, const char* name, const Shape& wanted) {
  if (!call.has(name) || call.shape(name).matches(wanted)) return;
  reject(name, " has shape ", call.shape(name), "; it must be ", wanted);
}

}  // namespace

Lineup line_up_rows(const Call& call, const char* data_name) {
  const int64_t segments = call.integer("num_segments");
  return line_up(call, data_name, &segments);
}

Shapes infer_scatter(const Call& call) {
  const Lineup lineup = line_up_rows(call, "src");
  const Reduce reduce = parse_reduce(call.text("reduce"));
  require(reduce < Reduce::std || is_float(call.input("src").dtype), "reduce is '",
          call.text("reduce"), "', which needs a floating-point src");
  if (call.has("initial")) {
    require(reduce != Reduce::mean && reduce < Reduce::std, "initial was given, but reduce is '",
            call.text("reduce"), "'; it works with sum, prod, min and max");
    require(call.shape("initial").matches(lineup.per_key), "initial has shape ",
            call.shape("initial"), "; it must have the shape of the output, ", lineup.per_key);
  }
  const Reducer reducer{reduce};
  Shapes shapes{{"output", lineup.per_key}};
  if (call.flag("num_arg")) shapes["arg"] = reducer.is_extreme() ? lineup.per_key : Shape{0};
  if (call.flag("num_kept")) shapes["kept"] = kept_shape(reducer, lineup.per_key, lineup.counts);
  return with_receipt(call, lineup, std::move(shapes));
}

Shapes infer_scatter_softmax(const Call& call) {
  const Lineup lineup = line_up_rows(call, "src");
  lineup.per_key.elements();  // the scratch may have this size
  return with_receipt(call, lineup, {{"output", lineup.per_row}});
}

Shapes infer_scatter_softmax_gradient(const Call& call) {
  const Lineup lineup = line_up_rows(call, "backprop");
  check_like(call, "softmax", lineup.per_row);
  lineup.per_key.elements();
  return with_receipt(call, lineup, {{"src_grad", lineup.per_row}});
}

Shapes infer_gather(const Call& call) {
  const Lineup lineup = line_up(call, "values", nullptr);
  check_like(call, "winners", in_pairs(call.shape("values")));
  check_like(call, "counts", in_pairs(lineup.counts));
  require(!call.has("counts") || (is_float(call.input("values").dtype) && !call.has("winners")),
          "counts was given, so values must be floats, and winners left out");
  return with_receipt(call, lineup, {{"output", lineup.per_row}});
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
