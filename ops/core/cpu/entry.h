// Runs an op's struct on the best compilation of its CPU kernel.
#pragma once

#include "core/cpu/target.h"

// Declares `run` for Op in the namespace of each target, and defines `run_on_cpu` to call it.
#define FASTOPS_RUN_ON_CPU(Op)                                                                \
  FASTOPS_EACH_TARGET(FASTOPS_DECLARE_IN, void run(const Op&, void* scratch, const Threads&)) \
  inline void run_on_cpu(const Op& op, void* scratch, const Threads& threads) {               \
    using Entry = void (*)(const Op&, void*, const Threads&);                                 \
    constexpr Entry entries[] = {FASTOPS_EACH_TARGET(FASTOPS_ADDRESS_IN, run)};               \
    entries[cpu_target().number](op, scratch, threads);                                       \
  }
