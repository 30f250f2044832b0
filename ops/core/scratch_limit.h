// How much scratch a plan may spend.
#pragma once

#include "core/number.h"
#include "core/op.h"

namespace fastops {

// The bytes of the call's inputs and outputs, or 64 MB, less room for an Arena's padding.
inline int64_t scratch_limit(const Call& call) {
  int64_t bytes = 0;
  for (const auto* tensors : {&call.inputs, &call.outputs}) {
    for (const auto& [name, tensor] : *tensors) {
      bytes += tensor.shape.elements() * size_of(tensor.dtype);
    }
  }
  return max_of(bytes, 64'000'000) - 4096;
}

}  // namespace fastops
