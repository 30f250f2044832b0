// How a CPU runs a transform, and the scratch that it needs.
#pragma once

#include "hadamard/passes.h"

namespace fastops::hadamard {

// Two tiles for each worker.
inline constexpr int64_t kWorkerElements = 2 << kLargestTileBits;

struct CpuBuffers {
  char* workers;
  Between between;
  int64_t bytes;

  // With no scratch it only counts.
  explicit CpuBuffers(const Transform& p, void* scratch = nullptr);
};

// How a tile reaches the butterflies.
enum class CpuLoad {
  direct,    // a whole, contiguous tile goes from input to output; wins wherever it is possible
  gathered,  // through a worker's buffer; serves every tile
};

// What multiplies by the base matrix.
enum class CpuProduct {
  none,
  short_rows,  // a dense product, without butterflies; wins for the rows that it takes
  tables,      // K / 4 additions for each output; serves every size
};

inline constexpr int kShortestRow = 8, kLongestShortRow = 56;

struct CpuPlan {
  std::vector<Pass> passes;
  CpuLoad load;
  CpuProduct product;
  int64_t tasks;  // the most for one pass
};

int64_t cpu_tasks(int64_t elements);
CpuPlan plan_on_cpu(const Transform& p, const Between& between);

}  // namespace fastops::hadamard
