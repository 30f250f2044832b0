// Bilateral slice, slice-apply and splat, and slice-apply with a guide that it computes.
#pragma once

#include "bilateral/problem.h"
#include "core/cpu/entry.h"

namespace fastops::bilateral {

std::vector<OpDescription> ops();
// For stored graphs.
OpDescription as_hdrnet_defines(OpDescription slice);
OpDescription describe_filter_by_luma();

int64_t scratch_bytes(const Slice& p, Device device);
int64_t scratch_bytes(const Splat& p, Device device);

FASTOPS_RUN_ON_CPU(Slice)
FASTOPS_RUN_ON_CPU(ApplyBilateralGrid)
FASTOPS_RUN_ON_CPU(SliceGrad)
FASTOPS_RUN_ON_CPU(Splat)
void run_on_cuda(const Slice& p, void* scratch, Stream stream);
void run_on_cuda(const ApplyBilateralGrid& p, void* scratch, Stream stream);
void run_on_cuda(const SliceGrad& p, void* scratch, Stream stream);
void run_on_cuda(const Splat& p, void* scratch, Stream stream);

}  // namespace fastops::bilateral
