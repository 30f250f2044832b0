// Launch bounds that suit the GPU that is being compiled for.
#pragma once

#include "core/number.h"

namespace fastops {

// The threads that one multiprocessor holds. PTX that serves several GPUs takes the fewest of
// theirs.
#if __CUDA_ARCH__ == 750
inline constexpr int kResidentThreads = 1024;
#elif defined(FASTOPS_SHARED_PTX) || (__CUDA_ARCH__ > 800 && __CUDA_ARCH__ < 900) || \
    __CUDA_ARCH__ >= 1010
inline constexpr int kResidentThreads = 1536;
#else
inline constexpr int kResidentThreads = 2048;
#endif

}  // namespace fastops

// A kernel of at most `threads` a block, with registers few enough that `blocks` of them run on one
// multiprocessor, or as many as this GPU holds.
#define FASTOPS_LAUNCH_BOUNDS(threads, ...) \
  __launch_bounds__(                        \
      threads, ::fastops::min_of<int>((__VA_ARGS__), ::fastops::kResidentThreads / (threads)))
