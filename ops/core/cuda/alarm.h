// A flag that kernels raise at a bad index.
#pragma once

#include "core/op.h"

namespace fastops {

// The flag is in the host's memory, so neither clearing nor reading it takes a step on the GPU.
// Flags are the one thing that this library keeps: a word for each call that has waited at once.
class Alarm {
 public:
  explicit Alarm(Stream stream);
  Alarm(const Alarm&) = delete;
  ~Alarm();

  int* flag() const { return flag_; }
  // Waits for the stream. True if a kernel raised the flag.
  bool wait();

 private:
  Stream stream_;
  int* flag_;
  bool waited_ = false;
};

}  // namespace fastops
