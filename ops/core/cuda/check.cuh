// Checks the values of an index tensor on the GPU. The host waits for the answer.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/indices.h"

namespace fastops {

// Threads stride over the tensor and stop at their first find, so bad input costs few atomics.
template <class Rule>
__global__ void find_first_broken(Indices indices, Rule rule, Report* first) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t start = thread_index(); start < indices.size; start += 4 * stride) {
    Report found = ~Report{0};
#pragma unroll
    for (int i = 3; i >= 0; --i) {
      const int64_t at = min_of(start + i * stride, indices.size - 1);
      if (rule.broken_at(indices, at)) found = at;
    }
    if (found == ~Report{0}) continue;
    atomicMin(first, found);
    return;
  }
}

template <class T>
T fetch(const T* on_device, Stream stream) {
  T value;
  check_cuda(cudaMemcpyAsync(&value, on_device, sizeof(T), cudaMemcpyDeviceToHost, stream));
  check_cuda(cudaStreamSynchronize(stream));
  return value;
}

// Throws the rule's complaint about the first position that breaks it.
template <class Rule>
void check(const Indices& indices, const Rule& rule, Report* report, Stream stream) {
  if (indices.size == 0) return;
  fill_bytes(report, 0xff, sizeof(Report), stream);
  launch(find_first_broken<Rule>, grid_for(min_of(indices.size, 1 << 20)), stream, indices, rule,
         report);
  const Report first = fetch(report, stream);
  if (first == ~Report{0}) return;
  const int64_t index = indices.is_64
                            ? fetch(static_cast<const int64_t*>(indices.data) + first, stream)
                            : fetch(static_cast<const int32_t*>(indices.data) + first, stream);
  reject(rule.complaint(first, index));
}

}  // namespace fastops
