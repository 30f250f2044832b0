// The fast Hadamard transform.
#pragma once

#include "core/cpu/target.h"
#include "core/op.h"

namespace fastops::hadamard {

std::vector<OpDescription> ops();

FASTOPS_CPU_ENTRY(transform)
void transform_cuda(const Call& call, Stream stream);

}  // namespace fastops::hadamard
