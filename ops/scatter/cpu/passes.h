// The passes that the CPU entries are made of.
#pragma once

#include "core/cpu/simd.h"
#include "scatter/cpu/plan.h"

namespace fastops::scatter::FASTOPS_TARGET {

// Wide rows, in the order of their keys.
void reduce_grouped(const Problem& p, const CpuBuffers& buffers, const Threads& threads);
// Very many wide rows, in their own order. It leaves the segments at either end of each part to
// `reduce_grouped`, which splits long ones.
void reduce_streamed(const Problem& p, const CpuBuffers& buffers, const Threads& threads);
// Narrow rows, in their own order.
void reduce_tables(const Problem& p, const CpuBuffers& buffers, const Threads& threads);
// Gives each row its key's entry: a gather, or the second half of a softmax.
void spread(const Problem& p, const Threads& threads);

}  // namespace fastops::scatter::FASTOPS_TARGET
