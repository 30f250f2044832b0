// Definitions that only stored graphs use. Each call is rewritten as one of today's op.
#include "scatter/stored.h"

#include "scatter/ops.h"
#include "scatter/shapes.h"

namespace fastops::scatter {
namespace {

Call as_scatter(Call call) {
  settle_sharing(call, "", call.integer("num_segments"));
  const bool has_sides =
      call.attributes.count("with_side_outputs") && call.flag("with_side_outputs");
  call.attributes.insert({{"num_arg", has_sides}, {"num_kept", has_sides}, {"allows_no_share", 0}});
  rename_to_kept(call.outputs, {"count"});
  return call;
}

Call as_gather(Call call) {
  const Shape& values = call.shape("values");
  settle_sharing(
      call, "",
      values.ranked ? values[resolve_axis(call.integer("axis"), values, "values")] : kUnknown);
  return call;
}

// With `with_grouping`, an op that is given rows of 8 or more and no grouping returns one.
Shapes with_grouping(const Call& call, const Call& rewritten, Shapes shapes) {
  const Lineup lineup = line_up_rows(rewritten, "src");
  const int64_t given = call.has("keys") ? call.shape("keys")[0] : 0;
  int64_t rows = kUnknown;
  if (!call.flag("with_grouping") || given > 0 || (known(lineup.width) && lineup.width < 8)) {
    rows = 0;
  } else if (known(given) && known(lineup.width)) {
    rows = lineup.rows;
  }
  shapes["grouped_order"] = shapes["grouped_keys"] = in_pairs({rows});
  return shapes;
}

template <class Problem>
Both<Problem, MakeSegments> and_grouping(const Call& call, const Problem& p) {
  const SortedRows sorted{call.write<uint32_t>("grouped_keys"),
                          call.write<uint32_t>("grouped_order")};
  const Membership members = sorted.keys ? p.members : Membership::of_vector({}, 0);
  return {p, {.members = members, .task = MakeSegments::Task::sort, .sorted = sorted}};
}

Shapes infer_stored_scatter(const Call& call) {
  const Call rewritten = as_scatter(call);
  const Shapes shapes = infer_scatter(rewritten);
  return with_grouping(call, rewritten,
                       {{"output", shapes.at("output")},
                        {"arg", shapes.count("arg") ? shapes.at("arg") : Shape{0}},
                        {"count", side_output(shapes, call, false)}});
}

Shapes infer_stored_softmax(const Call& call) {
  const Call rewritten = as_scatter(call);
  return with_grouping(call, rewritten, infer_scatter_softmax(rewritten));
}

Shapes infer_stored_gather(const Call& call) {
  require(!call.has("arg") || call.shape("arg").matches(call.shape("values")), "arg has shape ",
          call.has("arg") ? call.shape("arg") : Shape{}, "; it must have the shape of values, ",
          call.shape("values"));
  return infer_gather(as_gather(call));
}

auto read_stored_scatter(const Call& call) {
  return and_grouping(call, read_scatter(as_scatter(call)));
}

auto read_stored_softmax(const Call& call) {
  return and_grouping(call, read_scatter_softmax(as_scatter(call)));
}

Gather read_stored_gather(const Call& call) {
  Gather p = read_gather(as_gather(call));
  p.winners = Indices(call, "arg");
  return p;
}

bool stored_scatter_waits(const Call& call) {
  return checks_index(as_scatter(call), "", call.integer("num_segments"));
}

bool stored_gather_waits(const Call& call) {
  return call.flag("validate") && !as_gather(call).has("receipt");
}

}  // namespace

void settle_sharing(Call& call, const std::string& prefix, int64_t segments) {
  const std::string offsets = prefix + "offsets";
  bool is_checked = !call.flag((prefix + "validate").c_str());
  if (call.flag((prefix + "shared").c_str()) && call.has(offsets.c_str())) {
    check_vector(call, offsets.c_str());
    if (known(segments) && call.shape(offsets.c_str())[0] == segments + 1) {
      is_checked = true;
    } else {
      call.inputs.erase(offsets);
    }
  }
  if (is_checked) call.inputs[prefix + "receipt"] = {.shape = {0, 0}};
  call.attributes["num_new_receipt"] = 0;
}

void rename_to_kept(Call::Named<Tensor>& tensors, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (tensors.count(name) && tensors.at(name).data) tensors["kept"] = tensors.at(name);
  }
}

Shape side_output(const Shapes& shapes, const Call& call, bool of_extremes) {
  const bool is_extreme = Reducer{parse_reduce(call.text("reduce"))}.is_extreme();
  return shapes.count("kept") && is_extreme == of_extremes ? shapes.at("kept") : in_pairs({0});
}

std::vector<OpDescription> stored_ops() {
  const Arguments grouping = grouping_of(""), output{{"output", "T"}};
  const Arguments grouped{{"grouped_order", "uint16"}, {"grouped_keys", "uint16"}};
  const char* with_grouping = "with_grouping: bool = true";
  return {
      solving<read_stored_scatter>(
          {.name = "FastopsScatter",
           .inputs = Arguments{{"src", "T"}, kIndex, kNumSegments, optional("initial")} + grouping,
           .outputs = output + Arguments{{"arg", "int64"}, {"count", "uint16"}} + grouped,
           .attributes = {kDataTypes, kIndexTypes, kSizeTypes, kReduce, kAxis,
                          "unbiased: bool = true", kValidate, kShared, kWithSideOutputs,
                          with_grouping},
           .infer = infer_stored_scatter,
           .waits = stored_scatter_waits}),
      solving<read_stored_softmax>(
          {.name = "FastopsScatterSoftmax",
           .inputs = Arguments{{"src", "T"}, kIndex, kNumSegments} + grouping,
           .outputs = output + grouped,
           .attributes = {kFloatTypes, kIndexTypes, kSizeTypes, "log: bool = false", kAxis,
                          kValidate, kShared, with_grouping},
           .infer = infer_stored_softmax,
           .waits = stored_scatter_waits}),
      solving<read_stored_gather>(
          {.name = "FastopsGather",
           .inputs = Arguments{{"values", "T"}, kIndex, optional("arg", "int64")} + grouping,
           .outputs = output,
           .attributes = {kDataTypes, kIndexTypes, kAxis, kValidate, kShared},
           .infer = infer_stored_gather,
           .waits = stored_gather_waits}),
  };
}

}  // namespace fastops::scatter
