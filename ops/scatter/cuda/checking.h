// The checks of an op's indices. The host waits once, after the op's last launch.
#pragma once

#include <optional>

#include "core/cuda/alarm.h"
#include "scatter/membership.h"

namespace fastops::scatter {

class Checking {
 public:
  Checking(const IndexChecks& checks, Stream stream);

  // For a kernel that reads every entry of every index anyway, and sets this at one that is too
  // large. Null if nothing is to be checked.
  int* hand_over();
  // Reads the indices itself unless a kernel has. Throws at a bad one.
  void finish();

 private:
  const IndexChecks& checks_;
  Stream stream_;
  std::optional<Alarm> alarm_;
  bool handed_over_ = false;
};

}  // namespace fastops::scatter
