// What each device offers for each problem: the bytes of its scratch, and a way to run it.
#pragma once

#include "core/cpu/entry.h"
#include "graph/plan.h"

namespace fastops::graph {

#define FASTOPS_GRAPH_ENTRIES(Problem, Buffers)                                                \
  inline int64_t cpu_scratch(const Problem& p) { return bytes_of<Buffers>(p, Device::cpu); }   \
  inline int64_t cuda_scratch(const Problem& p) { return bytes_of<Buffers>(p, Device::cuda); } \
  void run_on_cuda(const Problem& p, void* scratch, Stream stream);                            \
  FASTOPS_RUN_ON_CPU(Problem)

FASTOPS_GRAPH_ENTRIES(Attention, WalkBuffers)
FASTOPS_GRAPH_ENTRIES(AttentionGradient, AttentionBuffers)
FASTOPS_GRAPH_ENTRIES(GatherScatter, SendingBuffers)
FASTOPS_GRAPH_ENTRIES(GatherScatterGradient, GatherScatterBuffers)

inline int64_t cpu_scratch(const EdgeDot&) { return 0; }
inline int64_t cuda_scratch(const EdgeDot&) { return 0; }
void run_on_cuda(const EdgeDot& p, void* scratch, Stream stream);
FASTOPS_RUN_ON_CPU(EdgeDot)

}  // namespace fastops::graph
