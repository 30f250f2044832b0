#include "bilateral/cuda/kernels.h"
#include "bilateral/ops.h"
#include "core/cuda/check.cuh"

namespace fastops::bilateral {

void run_on_cuda(const Slice& p, void*, Stream stream) {
  if (p.validate) check(p.grid_index, p.bank_rule(), stream);
  if (p.pixels > 0 && p.outputs > 0) write_outputs(p, stream);
}

void run_on_cuda(const ApplyBilateralGrid& p, void*, Stream stream) {
  if (p.validate) check(p.grid_index, p.bank_rule(), stream);
  if (p.pixels > 0) write_outputs(p, stream);
}

void run_on_cuda(const Splat& p, void* scratch, Stream stream) {
  if (p.grids == 0 || p.channels == 0) return;
  const CudaSumPlan plan = plan_sums_on_gpu(p);
  if (plan.sums == CudaSums::atomics) return splat_atomics(p, stream);
  (plan.sorts() ? splat_sorted : splat_tiles)(p, plan, Arena(scratch), stream);
}

// Two passes: the grid's sums fill a thread's registers, and the other gradients need many threads.
void run_on_cuda(const SliceGrad& p, void* scratch, Stream stream) {
  if (p.validate) check(p.grid_index, p.bank_rule(), stream);
  const bool few = p.has_coords && p.pixels <= kFewPixels && p.grids > 0 && p.channels > 0;
  if (few && plan_sums_on_gpu(p).sums == CudaSums::atomics)
    return write_gradients_by_atomics(p, stream);
  if (p.pixels > 0) write_pixel_gradients(p, stream);
  run_on_cuda(static_cast<const Splat&>(p), scratch, stream);
}

}  // namespace fastops::bilateral
