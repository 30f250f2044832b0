// The strategy `Rotation::in_steps`.
#pragma once

#include "hadamard/hadamard_quantize.h"

namespace fastops::hadamard {

void run_in_steps_on_cuda(const Quantization& q, const QuantizationPlan& plan, Stream stream);

}  // namespace fastops::hadamard
