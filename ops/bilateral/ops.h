// Bilateral slice, slice-apply and splat.
#pragma once

#include "core/cpu/target.h"
#include "core/op.h"

namespace fastops::bilateral {

std::vector<OpDescription> ops();

// `backward` computes every gradient that the call has an output for. A splat is the grid's alone.
FASTOPS_CPU_ENTRY(forward)
FASTOPS_CPU_ENTRY(backward)
void forward_cuda(const Call& call, Stream stream);
void backward_cuda(const Call& call, Stream stream);

}  // namespace fastops::bilateral
