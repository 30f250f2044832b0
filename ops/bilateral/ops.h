// Bilateral slice, slice-apply and splat.
#pragma once

#include "bilateral/problem.h"
#include "core/cpu/entry.h"

namespace fastops::bilateral {

std::vector<OpDescription> ops();

FASTOPS_RUN_ON_CPU(Slice)
FASTOPS_RUN_ON_CPU(SliceGrad)
FASTOPS_RUN_ON_CPU(Splat)
void run_on_cuda(const Slice& p, void* scratch, Stream stream);
void run_on_cuda(const SliceGrad& p, void* scratch, Stream stream);
void run_on_cuda(const Splat& p, void* scratch, Stream stream);

}  // namespace fastops::bilateral
