// How a GPU runs a transform, and the scratch that it needs.
#pragma once

#include "core/cuda/gpu_limits.h"
#include "hadamard/passes.h"

namespace fastops::hadamard {

// The entries of the base matrix as a GPU's tiles read it: [i / 4][k][i % 4], for output i and
// input k.
constexpr int packed_entries(int order) { return (order + 3) / 4 * 4 * order; }

// A T4's, which has the least of any. It stands in where there is no GPU to ask.
inline constexpr int kSharedBytesOfT4 = 64 << 10;

// The most shared memory that a block can have on every GPU of this process. XLA sizes the scratch
// before it knows which one will run the call.
int least_shared_bytes();

// False if the current GPU runs code that was compiled for one before 8.0.
bool has_tensor_code();

// Where a GPU keeps the base matrix.
enum class MatrixHome {
  output,   // until the last pass; wins if `between` alone takes all the scratch that is allowed
  scratch,  // serves every call
};

struct CudaBuffers {
  MatrixHome home = MatrixHome::scratch;
  char* matrix = nullptr;
  Between between{};
  int64_t bytes;

  // With no scratch it only counts.
  explicit CudaBuffers(const Transform& p, void* scratch = nullptr);
};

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

CudaPlan plan_on_gpu(const Transform& p, const CudaBuffers& buffers, const GpuLimits& gpu,
                     bool has_tensor_code);

}  // namespace fastops::hadamard
