// Checked launches.
#pragma once

#include <cuda_runtime.h>

#include "core/cuda/bounds.cuh"
#include "core/cuda/gpu_limits.h"
#include "core/number.h"
#include "core/op.h"

namespace fastops {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;
inline constexpr int kBlock = 256;
// More shared memory than this takes an opt-in.
inline constexpr int kPlainSharedBytes = 48 << 10;

// Throws unless `status` is success. Where the build does not suit the GPU, says how to fix that.
void check_cuda(cudaError_t status);

void allow_shared_bytes(const void* kernel, int bytes);

struct Grid {
  int64_t blocks;
  int threads = kBlock;
  int shared_bytes = 0;
  int layers = 1;  // gridDim.y
};

// One thread for each item.
inline Grid grid_for(int64_t items) { return {ceil_div(items, kBlock)}; }

__device__ __forceinline__ int64_t thread_index() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), Grid grid, Stream stream,
            std::type_identity_t<Parameters>... arguments) {
  if (grid.blocks == 0) return;
  require(grid.blocks <= INT32_MAX, "the tensors are too large for one GPU launch (", grid.blocks,
          " blocks); split the batch");
  const void* function = reinterpret_cast<const void*>(kernel);
  if (grid.shared_bytes > kPlainSharedBytes) allow_shared_bytes(function, grid.shared_bytes);
  void* pointers[] = {&arguments...};
  check_cuda(cudaLaunchKernel(function, dim3(grid.blocks, grid.layers), grid.threads, pointers,
                              grid.shared_bytes, stream));
}

inline void fill_bytes(void* data, int byte, int64_t count, Stream stream) {
  if (count) check_cuda(cudaMemsetAsync(data, byte, count, stream));
}

template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ __align__(32) unsigned char dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
}

}  // namespace fastops
