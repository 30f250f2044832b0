// A stable sort of (key, position) pairs on the GPU. Plain C++, so that scratch bounds can use it.
#pragma once

#include "core/op.h"
#include "core/scratch.h"

namespace fastops {

struct Sorter {
  int64_t count;
  uint32_t *keys, *positions;  // the caller fills these
  int64_t work_bytes;
  char* work;

  // CUB sizes its work area only on a device, so this is a bound, which `sort` checks.
  Sorter(Arena& arena, int64_t count)
      : count(count),
        keys(arena.take<uint32_t>(count)),
        positions(arena.take<uint32_t>(count)),
        work_bytes(count ? 10 * count + (1 << 20) : 0),
        work(arena.take<char>(work_bytes)) {}

  // Sorts on just the bits that keys up to `largest_key` have.
  void sort(int64_t largest_key, uint32_t* sorted_keys, uint32_t* order, Stream stream) const;
};

}  // namespace fastops
