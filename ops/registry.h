// The entry points of the kernels library.
#pragma once

#include "core/op.h"

namespace fastops {

FASTOPS_EXPORT const std::vector<OpDescription>& all_ops();

// True for the first caller in a process. XLA aborts if a second copy of the binding registers.
FASTOPS_EXPORT bool claim_registration();

}  // namespace fastops
