// The fast Hadamard transform, and rotated quantisation.
#pragma once

#include "core/cpu/entry.h"
#include "hadamard/problem.h"
#include "hadamard/quantization.h"

namespace fastops::hadamard {

std::vector<OpDescription> ops();

FASTOPS_RUN_ON_CPU(Transform)
void run_on_cuda(const Transform& p, void* scratch, Stream stream);

FASTOPS_RUN_ON_CPU(Quantization)
void run_on_cuda(const Quantization& q, void* scratch, Stream stream);

}  // namespace fastops::hadamard
