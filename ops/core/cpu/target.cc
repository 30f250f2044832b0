#include "core/cpu/target.h"

#include <cstdlib>
#include <string_view>

namespace fastops {
namespace {

CpuTarget best_target() {
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("aes") &&
                    __builtin_cpu_supports("pclmul");
  if (!avx2) return CpuTarget::sse2;
  const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  return avx512 ? CpuTarget::avx512 : CpuTarget::avx2;
}

CpuTarget chosen_target() {
  const CpuTarget best = best_target();
  const char* wanted = std::getenv("TF_FASTOPS_CPU_TARGET");
  if (!wanted || !*wanted) return best;
  for (CpuTarget target : {CpuTarget::sse2, CpuTarget::avx2, CpuTarget::avx512}) {
    if (target <= best && std::string_view(wanted) == name_of(target)) return target;
  }
  reject("TF_FASTOPS_CPU_TARGET is '", wanted,
         "'; use sse2, avx2 or avx512, and at most what this CPU has: ", name_of(best));
}

}  // namespace

CpuTarget cpu_target() {
  static const CpuTarget target = chosen_target();
  return target;
}

const char* name_of(CpuTarget target) {
  constexpr const char* names[] = {"sse2", "avx2", "avx512"};
  return names[static_cast<int>(target)];
}

}  // namespace fastops
