// The middle step of `Rotation::in_steps`.
#pragma once

#include "hadamard/hadamard_quantize.h"

namespace fastops::hadamard {

void recode_on_cuda(const Quantization& part, const QuantizationPlan& plan, Stream stream);

}  // namespace fastops::hadamard
