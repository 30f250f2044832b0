// The fast Hadamard transform.
#pragma once

#include "core/cpu/entry.h"
#include "hadamard/problem.h"

namespace fastops::hadamard {

std::vector<OpDescription> ops();

FASTOPS_RUN_ON_CPU(Transform)
void run_on_cuda(const Transform& p, void* scratch, Stream stream);

}  // namespace fastops::hadamard
