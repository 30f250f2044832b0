// How each device runs a transform, and the scratch that it needs.
#pragma once

#include "core/cuda/gpu_limits.h"
#include "core/scratch.h"
#include "hadamard/passes.h"

namespace fastops::hadamard {

// On the CPU, two tiles for each worker.
inline constexpr int64_t kWorkerElements = 2 << kLargestTileBits;

// The entries of the base matrix as a GPU's tiles read it: [i / 4][k][i % 4], for output i and
// input k.
constexpr int packed_entries(int order) { return (order + 3) / 4 * 4 * order; }

// The most shared memory that a block can have on every GPU of this process. XLA sizes the scratch
// before it knows which one will run the call.
int least_shared_bytes();

// Where a GPU keeps the base matrix.
enum class MatrixHome {
  output,   // until the last pass; wins if `between` alone takes all the scratch that is allowed
  scratch,  // serves every call
};

struct Buffers {
  MatrixHome home = MatrixHome::scratch;
  char* matrix = nullptr;
  char* workers = nullptr;
  Between between{};
  int64_t bytes;

  // With no scratch it only counts.
  Buffers(const Transform& p, Device device, void* scratch = nullptr);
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

// What multiplies by the base matrix.
enum class CudaProduct {
  none,
  panels,        // first, in 16-bit terms; wins for 16-bit rows, and for float32 with a large base
  tensor_cores,  // last, in TF32 terms; wins where TF32 is many times as fast as FP32
  threads,       // serves every size, type and GPU
};

// A transform as a matrix of `rows` by 2^column_bits. A *panel* is as many of those side by side as
// make `span` columns, and a *slab* is 16 of its rows.
struct Panels {
  static constexpr int kLeastColumnBits = 4, kMostColumnBits = 7, kSlabRows = 16, kPadding = 8;
  int column_bits, span, rows, slabs;

  explicit Panels(const Transform& p)
      : column_bits(min_of(p.bits, kMostColumnBits)),
        span(column_bits == kMostColumnBits ? 128 : 64),
        rows(p.order << (p.bits - column_bits)),
        slabs(ceil_div(rows, kSlabRows)) {}

  FASTOPS_INLINE int shared_bytes() const { return slabs * kSlabRows * (span + kPadding) * 2; }
  // A bit for each entry, with the inputs padded to a multiple of 64.
  int matrix_bytes() const { return slabs * ceil_div(slabs, 4) * 128; }
};

struct CudaPlan {
  std::vector<Pass> passes;  // none with panels
  CudaProduct product;
};

// `has_tensor_code` is false if the GPU runs code that was compiled for one before 8.0.
CudaPlan plan_on_gpu(const Transform& p, const Buffers& buffers, const GpuLimits& gpu,
                     bool has_tensor_code);

}  // namespace fastops::hadamard
