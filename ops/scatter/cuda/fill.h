// Gives the cells of a collection their first value.
#pragma once

#include "core/op.h"

namespace fastops::scatter {

struct Fill {
  void* data = nullptr;
  int64_t words = 0;
  uint32_t word = 0;
};

// In one launch. If there is a gate, nothing happens while it is 0.
void fill(const Fill& first, const Fill& second, Stream stream, const int* gate = nullptr);

}  // namespace fastops::scatter
