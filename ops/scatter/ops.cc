#include "scatter/ops.h"

#include "scatter/describing.h"
#include "scatter/shapes.h"

namespace fastops::scatter {
namespace {

bool checks_segments(const Call& call) {
  return checks_index(call, "", call.integer("num_segments"));
}

bool checks_gathered(const Call& call) {
  const Shape& values = call.shape("values");
  return checks_index(call, "", values[resolve_axis(call.integer("axis"), values, "values")]);
}

}  // namespace

std::vector<OpDescription> ops() {
  const Arguments index = Arguments{kIndex, kNumSegments} + known_of("");
  const Argument output{"output", "T"}, receipt = optional("new_receipt", "uint16");
  const Attributes along{kIndexTypes, kAxis, kValidate, kNewReceipt};
  const Attributes normalising{kFloatTypes, kSizeTypes, "log: bool = false"};
  return {
      solving<read_scatter>(
          {.name = "FastopsScatterV2",
           .inputs = Arguments{{"src", "T"}, optional("initial")} + index,
           .outputs = {output, optional("arg", "int64"), optional("kept", "uint16"), receipt},
           .attributes = along + Attributes{kDataTypes, kSizeTypes, kReduce, kKept,
                                            "unbiased: bool = true", "num_arg: int >= 0 = 0"},
           .infer = infer_scatter,
           .waits = checks_segments}),
      // With `allows_no_share`, a segment that is all -inf gives 0, as attention needs.
      solving<read_scatter_softmax>(
          {.name = "FastopsScatterSoftmaxV2",
           .inputs = Arguments{{"src", "T"}} + index,
           .outputs = {output, receipt},
           .attributes = along + normalising + Attributes{"allows_no_share: bool = false"},
           .infer = infer_scatter_softmax,
           .waits = checks_segments}),
      solving<read_scatter_softmax_gradient>(
          {.name = "FastopsScatterSoftmaxGrad",
           .inputs = Arguments{{"softmax", "T"}, {"backprop", "T"}} + index,
           .outputs = {{"src_grad", "T"}, receipt},
           .attributes = along + normalising,
           .infer = infer_scatter_softmax_gradient,
           .waits = checks_segments}),
      // `winners` and `counts` are what a scatter has `kept`.
      solving<read_gather>({.name = "FastopsGatherV2",
                            .inputs = Arguments{{"values", "T"},
                                                optional("winners", "uint16"),
                                                optional("counts", "uint16"),
                                                kIndex} +
                                      known_of(""),
                            .outputs = {output, receipt},
                            .attributes = along + Attributes{kDataTypes},
                            .infer = infer_gather,
                            .waits = checks_gathered}),
      // Without `group` it returns only the checked index, which may then have any rank. Errors
      // call the index by its `role`.
      solving<read_segments>(
          {.name = "FastopsSegments",
           .inputs = {kIndex, kNumSegments},
           .outputs = {{"checked_index", "uint32"},
                       {"grouped_order", "uint32"},
                       {"grouped_keys", "uint32"},
                       {"offsets", "int64"}},
           .attributes = {kIndexTypes, kSizeTypes, "sorted: bool = false", kValidate,
                          "group: bool = true", "role: string = 'index'"},
           .infer = infer_segments,
           .waits = validates}),
      // The segment of each of `length` positions. `cover` demands that the offsets end there.
      solving<read_expand_offsets>(
          {.name = "FastopsExpandOffsets",
           .inputs = {{"offsets", "Tindex"}, {"length", "Tsize", Argument::size}},
           .outputs = {{"checked_offsets", "int64"}, {"keys", "uint32"}},
           .attributes = {kIndexTypes, kSizeTypes, "cover: bool = true", kValidate},
           .infer = infer_expand_offsets,
           .waits = validates}),
  };
}

}  // namespace fastops::scatter
