// Checks the values of an index tensor on the CPU.
#pragma once

#include <mutex>

#include "core/cpu/parallel.h"
#include "core/indices.h"

namespace fastops {

// Throws the rule's complaint about the first position that breaks it.
template <class Rule>
void check(const Indices& indices, const Rule& rule, const Threads& threads) {
  int64_t first = indices.size;
  std::mutex mutex;
  parallel_ranges(threads, indices.size, 1 << 16, [&](int64_t at, int64_t end) {
    const Rule local_rule = rule;
    const Indices local = indices;
    bool broken = false;
    for (int64_t i = at; i < end; ++i) broken |= local_rule.broken_at(local, i);
    if (!broken) return;
    while (!rule.broken_at(indices, at)) ++at;
    std::lock_guard lock(mutex);
    first = min_of(first, at);
  });
  if (first < indices.size) reject(rule.complaint(first, indices[first]));
}

}  // namespace fastops
