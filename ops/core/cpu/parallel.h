// Runs tasks on the framework's threads.
#pragma once

#include "core/number.h"
#include "core/op.h"

namespace fastops {

// Scratch is sized before the thread count is known, so workers that own scratch are capped.
inline constexpr int kMaxWorkers = 64;

// For a choice that affects the order of sums, which must be the same on every machine.
constexpr int64_t most_workers_for(int64_t tasks) { return min_of(tasks, kMaxWorkers); }

// On this machine. Scratch for more would make malloc give its memory back after each call.
int64_t workers_for(int64_t tasks);

// Calls `body(task, worker)` for each task, with `worker < workers_for(tasks)`. No two calls with
// the same worker overlap. `body` must not throw.
void parallel_for(const Threads& threads, int64_t tasks,
                  const std::function<void(int64_t task, int worker)>& body);

// Calls `body(begin, end)` on ranges of `grain` items.
inline void parallel_ranges(const Threads& threads, int64_t items, int64_t grain,
                            const std::function<void(int64_t begin, int64_t end)>& body) {
  grain = max_of(grain, 1);
  parallel_for(threads, ceil_div(items, grain),
               [&](int64_t task, int) { body(task * grain, min_of(items, (task + 1) * grain)); });
}

// Where part `part` begins when `items` are cut into `parts` nearly equal ones.
constexpr int64_t share(int64_t items, int64_t part, int64_t parts) {
  return items / parts * part + min_of(part, items % parts);
}

}  // namespace fastops
