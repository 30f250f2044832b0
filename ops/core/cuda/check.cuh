// Checks the values of an index tensor on the GPU. The host waits for the answer.
#pragma once

#include "core/cpu/check.h"
#include "core/cuda/alarm.h"
#include "core/cuda/launch.cuh"

namespace fastops {

template <class Rule>
__global__ void find_broken(Indices indices, Rule rule, int* alarm) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  bool broken = false;
  for (int64_t start = thread_index(); start < indices.size; start += 4 * stride) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      broken |= rule.broken_at(indices, min_of(start + i * stride, indices.size - 1));
    }
  }
  if (broken) *alarm = 1;
}

// Starts a kernel that raises the alarm if the rule is broken.
template <class Rule>
void watch(const Indices& indices, const Rule& rule, const Alarm& alarm, Stream stream) {
  launch(find_broken<Rule>, grid_for(min_of(ceil_div(indices.size, 4), 1 << 20)), stream, indices,
         rule, alarm.flag());
}

// After an alarm: throws the rule's complaint, if it has one. The CPU finds the position, so that
// the kernels need only notice that there is one.
template <class Rule>
void explain(Indices indices, const Rule& rule, Stream stream) {
  std::vector<char> copy(indices.size * (indices.is_64 ? 8 : 4));
  check_cuda(
      cudaMemcpyAsync(copy.data(), indices.data, copy.size(), cudaMemcpyDeviceToHost, stream));
  check_cuda(cudaStreamSynchronize(stream));
  indices.data = copy.data();
  check(indices, rule, Threads{});
}

// Throws the rule's complaint about the first position that breaks it.
template <class Rule>
void check(const Indices& indices, const Rule& rule, Stream stream) {
  if (indices.size == 0) return;
  Alarm alarm(stream);
  watch(indices, rule, alarm, stream);
  if (alarm.wait()) explain(indices, rule, stream);
}

}  // namespace fastops
