#include "bilateral/cuda/plan.h"
#include "bilateral/ops.h"
#include "core/cuda/check.cuh"

namespace fastops::bilateral {
namespace {

CudaBuffers checked_buffers(const Call& call, const Problem& p, Stream stream) {
  Arena arena(call.scratch);
  const CudaBuffers buffers(arena, p);
  if (p.validate) check(p.grid_index, p.bank_rule(), stream);
  return buffers;
}

}  // namespace

void forward_cuda(const Call& call, Stream stream) {
  const Problem p(call);
  checked_buffers(call, p, stream);
  if (p.output) run_pixels(p, stream);
}

// Two passes: the grid's sums fill a thread's registers, and the other gradients need many threads.
void backward_cuda(const Call& call, Stream stream) {
  const Problem p(call);
  const CudaBuffers buffers = checked_buffers(call, p, stream);
  if (p.guide_grad) run_pixels(p, stream);
  if (p.grid_grad) (buffers.tiled ? splat_tiles : splat_sorted)(p, buffers, stream);
}

}  // namespace fastops::bilateral
