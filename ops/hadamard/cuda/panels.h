// The strategy `CudaProduct::panels`.
#pragma once

#include "hadamard/cuda/plan.h"

namespace fastops::hadamard {

void run_in_panels(const Transform& p, void* matrix, Stream stream);

}  // namespace fastops::hadamard
