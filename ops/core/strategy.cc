#include "core/strategy.h"

namespace fastops {

Steering*& steering() {
  thread_local Steering* current = nullptr;
  return current;
}

}  // namespace fastops
