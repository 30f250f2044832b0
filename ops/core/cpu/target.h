// Picks, at run time, among the compilations of the CPU kernels.
#pragma once

#include "core/op.h"

namespace fastops {

enum class CpuTarget { sse2, avx2, avx512 };

// The best target that this CPU has, or the one that TF_FASTOPS_CPU_TARGET names.
CpuTarget cpu_target();
const char* name_of(CpuTarget target);

}  // namespace fastops
