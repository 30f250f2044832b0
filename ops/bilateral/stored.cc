// The ops that only stored graphs hold.
#include <algorithm>

#include "bilateral/describe.h"
#include "bilateral/filter_plan.h"
#include "bilateral/ops.h"

namespace fastops::bilateral {
namespace {

Shapes infer_filter_by_luma(const Call& call) {
  const Shape& image = call.shape("image");
  if (call.has("guide")) {
    require(compatible(call.shape("guide")[3], 1), "guide has shape ", call.shape("guide"),
            "; it must have one channel");
  } else {
    require(compatible(image[3], 1) || image[3] == 3, "image has shape ", image,
            "; without a guide it must have 1 channel or 3");
  }
  infer_bilateral_filter(call);
  return {{"output", Shape{image[0], image[1], image[2], image[3]}}};
}

}  // namespace

// The bilateral filter, whose guide is the luma unless it is given.
OpDescription describe_filter_by_luma() {
  OpDescription op = with_entries<bilateral_filter_of, GuideSource::luma>(infer_filter_by_luma);
  const OpDescription today = describe_bilateral_filter();
  op.name = "FastopsFilter";
  op.inputs = today.inputs, op.outputs = today.outputs, op.attributes = today.attributes;
  std::erase(op.attributes, "self_guided: bool = false");
  op.waits = [](const Call& call) {
    return scans_guide(bilateral_filter_of(call, GuideSource::luma));
  };
  return op;
}

// HDRnet's graphs do not name a type.
OpDescription as_hdrnet_defines(OpDescription slice) {
  *std::ranges::find(slice.attributes, kFloatTypes) += " = DT_FLOAT";
  return slice;
}

}  // namespace fastops::bilateral
