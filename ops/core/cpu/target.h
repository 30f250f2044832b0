// Picks, at run time, among the compilations of the CPU kernels.
#pragma once

#include "core/op.h"

// Expands `each(target, argument)` for the targets of ops/CMakeLists.txt, from the plainest on.
#ifdef __aarch64__
#define FASTOPS_EACH_TARGET(each, argument) each(neon, argument)
#else
#define FASTOPS_EACH_TARGET(each, argument) \
  each(sse2, argument) each(avx2, argument) each(avx512, argument)
#endif

#define FASTOPS_DECLARE_IN(target, declaration) \
  namespace target {                            \
  declaration;                                  \
  }
#define FASTOPS_ADDRESS_IN(target, name) &target::name,

namespace fastops {

struct CpuTarget {
  int number;  // its place in FASTOPS_EACH_TARGET
  const char* name;
  int vector_bytes;
};

// The best target that this CPU has, or the one that TF_FASTOPS_CPU_TARGET names.
const CpuTarget& cpu_target();

}  // namespace fastops
