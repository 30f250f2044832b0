#include "scatter/problem.h"

namespace fastops::scatter {
namespace {

Layout layout_of(const Call& call) {
  if (call.has("target")) {
    return {call.shape("values"), call.shape("target"), 0, call.integer("num_segments")};
  }
  const char* name = call.has("src") ? "src" : call.has("values") ? "values" : "index";
  const Shape& data = call.shape(name);
  const int axis =
      call.attributes.count("axis") ? resolve_axis(call.integer("axis"), data, name) : 0;
  return {data, call.shape("index"), axis,
          call.has("values") ? data[axis] : call.integer("num_segments")};
}

}  // namespace

Reduce parse_reduce(const std::string& name) {
  constexpr const char* kNames[] = {"sum", "mean", "prod", "min", "max", "std", "logsumexp"};
  for (int i = 0; i < static_cast<int>(std::size(kNames)); ++i) {
    if (name == kNames[i]) return static_cast<Reduce>(i);
  }
  reject("reduce is '", name, "'; use sum, mean, prod, min, max, std or logsumexp");
}

Problem::Problem(const Call& call) : layout(layout_of(call)) {
  const bool edges = has_source = call.has("target");
  const char* data = call.has("src") ? "src" : call.has("values") ? "values" : "index";
  dtype = call.input(data).dtype;
  if (edges) index_name = "target";
  index = Indices(call, index_name);
  grouping = {call.read<uint32_t>("keys"), call.read<uint32_t>("order")};
  validate = call.flag("validate");
  order_out = call.write<uint32_t>("grouped_order");
  keys_out = call.write<uint32_t>("grouped_keys");
  head_width = layout.width;
  src_rows = layout.rows;

  if (edges) {
    source = Indices(call, "source");
    src_rows = call.shape("values")[0];
    weights = {call.read("weights"), dtype};
    if (weights && call.shape("weights").rank() == 2) heads = call.shape("weights")[1];
    head_width = layout.width / heads;
  }
  if (call.attributes.count("reduce")) {
    src = {call.read(data), dtype};
    reduce = parse_reduce(call.text("reduce"));
    unbiased = !edges && call.flag("unbiased");
    initial = {call.read("initial"), dtype};
    reduced = {call.write("output"), dtype};
    arg = call.write<int64_t>("arg");
    counts = call.write<uint32_t>("count");
  } else if (call.has("src")) {
    src = {call.read("src"), dtype};
    reduce = Reduce::logsumexp;
    is_softmax = true, log = call.flag("log");
    spread = {call.write("output"), dtype};
  } else {
    reduced = {call.read("values"), dtype};
    arg = const_cast<int64_t*>(call.read<int64_t>("arg"));
    spread = {call.write("output"), dtype};
  }
}

EdgeDot::EdgeDot(const Call& call) : source(call, "source"), target(call, "target") {
  const Tensor& first = call.input("left");
  const bool per_head = call.flag("per_head");
  left = {first.data, first.dtype};
  right = {call.read("right"), first.dtype};
  dots = {call.write("output"), first.dtype};
  left_rows = first.shape[0], right_rows = call.shape("right")[0];
  heads = per_head ? first.shape[1] : 1;
  head_width = first.shape.elements(1 + per_head, first.shape.rank());
}

}  // namespace fastops::scatter
