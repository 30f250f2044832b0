// Scatter reductions, gather, and message passing.
#pragma once

#include "core/cpu/target.h"
#include "core/op.h"

namespace fastops::scatter {

std::vector<OpDescription> ops();

FASTOPS_CPU_ENTRY(reduce)
FASTOPS_CPU_ENTRY(gather)
FASTOPS_CPU_ENTRY(softmax)
FASTOPS_CPU_ENTRY(edge_dot)
void reduce_cuda(const Call& call, Stream stream);
void gather_cuda(const Call& call, Stream stream);
void softmax_cuda(const Call& call, Stream stream);
void edge_dot_cuda(const Call& call, Stream stream);

void segments_cpu(const Call& call, const Threads& threads);
void expand_offsets_cpu(const Call& call, const Threads& threads);
void segments_cuda(const Call& call, Stream stream);
void expand_offsets_cuda(const Call& call, Stream stream);

}  // namespace fastops::scatter
