// What plans need to know of the current GPU. Scratch must not depend on it: XLA sizes the scratch
// when it compiles, with no device at hand.
#pragma once

#include <cstdint>

namespace fastops {

struct GpuLimits {
  int shared_bytes;  // the most for one block
  int multiprocessors;
  int64_t l2_bytes;
  int capability;  // 86 for compute capability 8.6
};

// Those of the GPU that a test imitates, if there is one.
GpuLimits gpu_limits();

}  // namespace fastops
