// Runs the kernels without TensorFlow, for tests and the benchmark. harness.py drives it.
#pragma once

#include "core/op.h"

namespace fastops::harness {

// What scratch starts as: NaN as any float, and out of range as an index.
inline constexpr int kPoison = 0xff;

// Runs a call whose tensors are on the host. Returns the median microseconds of `repeats` more.
double run_on_gpu(const OpDescription& op, const Call& on_host, int repeats);
double time_gpu_copy(int64_t bytes, int repeats);
std::string name_of_gpu();  // empty if there is none

}  // namespace fastops::harness
