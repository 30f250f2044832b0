#include "core/cuda/check.cuh"
#include "scatter/cuda/team.cuh"
#include "scatter/ops.h"

namespace fastops::scatter {
namespace {

void check_indices(const Problem& p, Stream stream) {
  p.check_indices([&](const Indices& indices, auto rule) { check(indices, rule, stream); });
}

Problem run_reduction(const Call& call, Stream stream) {
  Problem p(call);
  Arena arena(call.scratch);
  const CudaBuffers buffers(arena, call, p);
  check_indices(p, stream);
  buffers.stand_ins.complete(p);
  if (buffers.sorts) group(p, buffers.sorter, stream);
  if (!buffers.atomic || p.reduce == Reduce::mean)
    fill_bytes(p.counts, 0, p.layout.keys * sizeof(uint32_t), stream);
  if (!p.reduced) return p;
  if (buffers.atomic) {
    reduce_atomically(p, buffers.cells, stream);
    return p;
  }
  visit_teams(p.dtype, buffers.tiling.teams, [&](auto tag, auto vector) {
    reduce_grouped<decltype(tag), decltype(vector)::value>(p, buffers, stream);
  });
  return p;
}

}  // namespace

void reduce_cuda(const Call& call, Stream stream) { run_reduction(call, stream); }

void gather_cuda(const Call& call, Stream stream) {
  const Problem p(call);
  check_indices(p, stream);
  spread(p, stream);
}

void softmax_cuda(const Call& call, Stream stream) { spread(run_reduction(call, stream), stream); }

}  // namespace fastops::scatter
