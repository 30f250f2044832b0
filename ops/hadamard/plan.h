// How each device runs a transform, and the scratch that it needs.
#pragma once

#include "core/cuda/gpu_limits.h"
#include "core/scratch.h"
#include "hadamard/passes.h"

namespace fastops::hadamard {

// On the CPU, two tiles for each worker.
inline constexpr int64_t kWorkerElements = 2 << kLargestTileBits;

struct Buffers {
  char* matrix;
  char* workers;
  Between between;

  Buffers(Arena& arena, const Transform& p, Device device);
};

// How a tile reaches the butterflies.
enum class CpuLoad {
  direct,    // a whole, contiguous tile goes from input to output; wins wherever it is possible
  gathered,  // through a worker's buffer; serves every tile
};

// How many columns the product with the base matrix takes at a time.
enum class CpuProduct {
  none,
  two_vectors,  // wins wherever a transform has that many
  four_lanes,   // serves every size
};

struct CpuPlan {
  std::vector<Pass> passes;
  CpuLoad load;
  CpuProduct product;
  int64_t tasks;  // the most for one pass
};

// What multiplies by the base matrix.
enum class CudaProduct {
  none,
  tensor_cores,  // float32 as a sum of TF32 terms; wins where TF32 is many times as fast as FP32
  threads,       // serves every size, type and GPU
};

struct CudaPlan {
  std::vector<Pass> passes;
  CudaProduct product;
};

// `lanes` are those of the CPU's vectors.
CpuPlan plan_on_cpu(const Transform& p, const Between& between, int lanes);
// `has_tf32_code` is false if the GPU runs code that was compiled for one before 8.0.
CudaPlan plan_on_gpu(const Transform& p, const Between& between, const GpuLimits& gpu,
                     bool has_tf32_code);

}  // namespace fastops::hadamard
