// How the CPU kernels cut up a call, and the scratch that they need. Plans depend on shapes alone,
// so results repeat on any number of threads.
#pragma once

#include "bilateral/problem.h"
#include "core/cpu/parallel.h"
#include "core/scratch.h"

namespace fastops::bilateral {

// The most pixels of one image row that share a table. Their float sums stay short, and so
// accurate.
inline constexpr int kRun = 512;

// How a pixel reaches its nodes.
enum class CpuAccess {
  rows,       // in the grid, a vector of channels at a time; wins for a plain slice on a lattice
  rgb_lanes,  // a vector holds pixels (lanes.h); needs AVX2 and float32, and wins on wide cells
  rgb_table,  // as `table`, with loops of a fixed length; wins wherever it is possible
  table,      // through a table; wins on a lattice with at most 3.5 of the table's nodes a pixel
  corners,    // all eight in the grid itself; serves every call
};

// Where a grid's gradient is summed, in float64.
enum class CpuSums {
  copies,  // each task has a grid of its own, and those are added in order; wins for few grids that
           // fit
  bands,   // each worker reuses one buffer for grid after grid, or for bands of their nodes
};

// A table holds each matrix by columns, so a product needs no sum across lanes. A plain slice is a
// matrix of one column.
struct TableShape {
  int columns, padded_outputs;
  int64_t elements;
  int64_t worker_elements;  // a table, its gradient, and the converted runs
};

struct CpuPlan {
  CpuAccess access;
  TableShape table;
  int run_pixels;
  int64_t runs_per_line, runs_per_item;
  int64_t tasks;
};

struct CpuSumPlan : CpuPlan {
  CpuSums sums;
  int band_nodes;  // of a task's buffer; with `copies`, the whole grid
};

CpuPlan plan_on_cpu(const Slice& p);
CpuSumPlan plan_on_cpu(const Splat& p);

struct CpuBuffers {
  char* workers;

  CpuBuffers(Arena& arena, const Sampling& p, const CpuPlan& plan);
};

struct CpuSumBuffers : CpuBuffers {
  double* sums;
  // With a bank: the batch in the order of its grids, and where each grid's items start.
  int64_t *items, *starts;

  CpuSumBuffers(Arena& arena, const Splat& p, const CpuSumPlan& plan);
};

}  // namespace fastops::bilateral
