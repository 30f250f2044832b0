// A stable sort of (key, position) pairs on the GPU. Plain C++, so that scratch bounds can use it.
#pragma once

#include "core/number.h"
#include "core/op.h"
#include "core/scratch.h"

namespace fastops {

struct Sorter {
  struct Pairs {
    uint32_t *keys, *positions;
  };

  int64_t count;
  Pairs spare;
  int64_t work_bytes;
  char* work;

  // CUB sizes its work area only on a device, so this is a bound, which `sort` checks.
  Sorter(Arena& arena, int64_t count)
      : count(count),
        spare{arena.take<uint32_t>(count), arena.take<uint32_t>(count)},
        work_bytes(count ? count + (1 << 20) : 0),
        work(arena.take<char>(work_bytes)) {}

  // Where the caller puts the pairs. Each pass sorts 8 bits and moves them between `spare` and
  // `result`, so they start on the side from which they end in `result`.
  Pairs input(int64_t largest_key, const Pairs& result) const {
    return ceil_div(bits_of(largest_key), 8) % 2 ? spare : result;
  }
  void sort(int64_t largest_key, const Pairs& result, Stream stream) const;

 private:
  static int bits_of(int64_t largest_key) { return max_of(ceil_log2(largest_key + 1), 1); }
};

}  // namespace fastops
