// Carves an op's scratch memory into buffers.
#pragma once

#include "core/number.h"

namespace fastops {

// With no memory it only counts, so one piece of code both sizes the scratch and lays it out.
class Arena {
 public:
  explicit Arena(void* memory = nullptr)
      : base_(round_up(reinterpret_cast<uintptr_t>(memory), kStep)) {}

  template <class T>
  T* take(int64_t count) {
    const uintptr_t address = base_ + used_;
    used_ += round_up(times(count, 1) * int64_t{sizeof(T)}, kStep);
    return base_ && count ? reinterpret_cast<T*>(address) : nullptr;
  }

  int64_t bytes() const { return used_ ? used_ + kStep : 0; }

 private:
  static constexpr int64_t kStep = 256;
  uintptr_t base_;
  int64_t used_ = 0;
};

// The bytes that `Buffers(arena, arguments...)` takes.
template <class Buffers, class... Arguments>
int64_t bytes_of(const Arguments&... arguments) {
  Arena arena;
  Buffers{arena, arguments...};
  return arena.bytes();
}

}  // namespace fastops
