// The ops that only stored graphs hold.
#include <algorithm>

#include "bilateral/ops.h"

namespace fastops::bilateral {

// HDRnet's graphs do not name a type.
OpDescription as_hdrnet_defines(OpDescription slice) {
  *std::ranges::find(slice.attributes, kFloatTypes) += " = DT_FLOAT";
  return slice;
}

}  // namespace fastops::bilateral
