#include "core/cuda/alarm.h"

#include <mutex>

#include "core/cuda/launch.cuh"

namespace fastops {
namespace {

// Pinning memory takes far longer than any check, so flags are used again.
struct SpareFlags {
  std::mutex mutex;
  std::vector<int*> flags;
};

// Never destroyed: TensorFlow's threads may still use it while the process exits.
SpareFlags& spare() {
  static auto* const flags = new SpareFlags;
  return *flags;
}

}  // namespace

Alarm::Alarm(Stream stream) : stream_(stream) {
  std::lock_guard lock(spare().mutex);
  if (spare().flags.empty()) {
    check_cuda(cudaHostAlloc(&flag_, sizeof(int), cudaHostAllocPortable | cudaHostAllocMapped));
  } else {
    flag_ = spare().flags.back();
    spare().flags.pop_back();
  }
  *flag_ = 0;
}

Alarm::~Alarm() {
  if (!waited_) cudaStreamSynchronize(stream_);  // a kernel could raise the next owner's alarm
  std::lock_guard lock(spare().mutex);
  spare().flags.push_back(flag_);
}

bool Alarm::wait() {
  waited_ = true;
  check_cuda(cudaStreamSynchronize(stream_));
  return *flag_ != 0;
}

}  // namespace fastops
