// What each device offers for each problem: the bytes of its scratch, and a way to run it.
#pragma once

#include "scatter/problems.h"

namespace fastops::scatter {

// Most need none.
template <class Problem>
int64_t cpu_scratch(const Problem&) {
  return 0;
}
template <class Problem>
int64_t cuda_scratch(const Problem&) {
  return 0;
}
int64_t cpu_scratch(const Reduction& p);
int64_t cpu_scratch(const Softmax& p);
int64_t cpu_scratch(const MakeSegments& p);
int64_t cuda_scratch(const Reduction& p);
int64_t cuda_scratch(const Softmax& p);
int64_t cuda_scratch(const MakeSegments& p);

void run_on_cpu(const Reduction& p, void* scratch, const Threads& threads);
void run_on_cpu(const Softmax& p, void* scratch, const Threads& threads);
void run_on_cpu(const Gather& p, void* scratch, const Threads& threads);
void run_on_cpu(const EdgeDot& p, void* scratch, const Threads& threads);
void run_on_cpu(const MakeSegments& p, void* scratch, const Threads& threads);
void run_on_cpu(const ExpandOffsets& p, void* scratch, const Threads& threads);

void run_on_cuda(const Reduction& p, void* scratch, Stream stream);
void run_on_cuda(const Softmax& p, void* scratch, Stream stream);
void run_on_cuda(const Gather& p, void* scratch, Stream stream);
void run_on_cuda(const EdgeDot& p, void* scratch, Stream stream);
void run_on_cuda(const MakeSegments& p, void* scratch, Stream stream);
void run_on_cuda(const ExpandOffsets& p, void* scratch, Stream stream);

}  // namespace fastops::scatter
