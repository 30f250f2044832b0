#include "core/cpu/target.h"

#include <cstdlib>
#include <span>
#include <string_view>

namespace fastops {
namespace {

#ifdef __aarch64__
constexpr CpuTarget kTargets[] = {{0, "neon", 16}};

std::span<const CpuTarget> targets_of_this_cpu() { return kTargets; }
#else
constexpr CpuTarget kTargets[] = {{0, "sse2", 16}, {1, "avx2", 32}, {2, "avx512", 64}};

std::span<const CpuTarget> targets_of_this_cpu() {
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("aes") &&
                    __builtin_cpu_supports("pclmul");
  const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  return std::span(kTargets).first(!avx2 ? 1 : !avx512 ? 2 : 3);
}
#endif

const CpuTarget& chosen_target() {
  const auto targets = targets_of_this_cpu();
  const char* wanted = std::getenv("TF_FASTOPS_CPU_TARGET");
  if (!wanted || !*wanted) return targets.back();
  std::string names;
  for (const CpuTarget& target : targets) {
    if (std::string_view(wanted) == target.name) return target;
    names += concat(names.empty() ? "" : ", ", target.name);
  }
  throw InvalidArgument(
      concat("TF_FASTOPS_CPU_TARGET is '", wanted, "'; use one that this CPU has: ", names));
}

}  // namespace

const CpuTarget& cpu_target() {
  static const CpuTarget target = chosen_target();
  return target;
}

}  // namespace fastops
