#include "core/cpu/parallel.h"

#include <fenv.h>
#include <hwy/cache_control.h>

#include <atomic>
#include <memory>
#include <thread>

namespace fastops {
namespace {

// Shared with helpers that may start after the loop has ended, and then find nothing to claim.
// The caller never waits for a helper to start, so a busy pool cannot deadlock it.
struct Loop {
  int64_t tasks;
  const std::function<void(int64_t, int)>* body;
  std::atomic<int64_t> next{0}, finished{0};
  // Not a condition variable, whose wait needs a newer libstdc++ than many conda environments have.
  std::atomic<int> is_done{0};

  void work(int worker) {
    int64_t mine = 0;
    for (int64_t task; (task = next++) < tasks; ++mine) (*body)(task, worker);
    if (mine && (finished += mine) == tasks) is_done = 1, is_done.notify_one();
  }

  void wait() {
    // The last task usually ends sooner than a sleeping thread would wake.
    for (int spin = 0; spin < 4000 && !is_done; ++spin) hwy::Pause();
    is_done.wait(0);
  }
};

}  // namespace

int64_t workers_for(int64_t tasks) {
  constexpr int kLeast = 4;  // so that tests on a small machine still run tasks side by side
  static const int cores = max_of(int(std::thread::hardware_concurrency()), kLeast);
  return min_of(most_workers_for(tasks), cores);
}

void parallel_for(const Threads& threads, int64_t tasks,
                  const std::function<void(int64_t, int)>& body) {
  const int64_t workers = min_of(workers_for(tasks), threads.count);
  if (workers <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const auto loop = std::make_shared<Loop>();
  loop->tasks = tasks;
  loop->body = &body;
  // Helpers treat denormals as the caller does, or results would depend on who ran a task.
  femode_t float_mode;
  fegetmode(&float_mode);
  for (int worker = 1; worker < workers; ++worker) {
    threads.schedule([loop, worker, float_mode] {
      femode_t own_mode;
      fegetmode(&own_mode);
      fesetmode(&float_mode);
      loop->work(worker);
      fesetmode(&own_mode);
    });
  }
  loop->work(0);
  loop->wait();
}

}  // namespace fastops
