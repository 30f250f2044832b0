// Picks, at run time, among the compilations of the CPU kernels.
#pragma once

#include "core/op.h"

namespace fastops {

enum class CpuTarget { sse2, avx2, avx512 };

// The best target that this CPU has, or the one that TF_FASTOPS_CPU_TARGET names.
CpuTarget cpu_target();
const char* name_of(CpuTarget target);

// Declares `name` in the namespace of each target, and defines `name##_cpu` to call the right one.
#define FASTOPS_CPU_ENTRY(name)                                                         \
  namespace sse2 {                                                                      \
  void name(const Call&, const Threads&);                                               \
  }                                                                                     \
  namespace avx2 {                                                                      \
  void name(const Call&, const Threads&);                                               \
  }                                                                                     \
  namespace avx512 {                                                                    \
  void name(const Call&, const Threads&);                                               \
  }                                                                                     \
  inline void name##_cpu(const Call& call, const Threads& threads) {                    \
    constexpr decltype(&sse2::name) entries[] = {sse2::name, avx2::name, avx512::name}; \
    entries[static_cast<int>(cpu_target())](call, threads);                             \
  }

}  // namespace fastops
