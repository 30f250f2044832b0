// Runs a reduction or a softmax by its plan.
#include "scatter/cuda/checking.h"
#include "scatter/cuda/passes.h"
#include "scatter/cuda/team.cuh"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

// The grouping that the call has, or else a new one.
Grouping grouping_of(const Segmented& p, const CudaBuffers& buffers, Arena& arena, Stream stream) {
  if (p.grouping) return *p.grouping;
  sort_rows(p.members, buffers.sorted, buffers.offsets, {}, arena, stream);
  return {buffers.sorted.keys, buffers.sorted.order, buffers.offsets};
}

__global__ void fill_floats(Array values, int64_t count, double value) {
  if (thread_index() >= count) return;
  values.dtype == DType::f64 ? values.set(thread_index(), value)
                             : values.set(thread_index(), float(value));
}

__global__ void fill_integers(Array values, int64_t count, int64_t value) {
  if (thread_index() < count) values.set(thread_index(), value);
}

// As if every segment were empty.
void fill_output(const Reduction& p, Stream stream) {
  const Reduced& output = p.output;
  const int64_t count = p.layout().key_elements(), bytes = count * size_of(output.values.dtype);
  const double value = p.reducer.of_nothing();
  if (output.initial) {
    check_cuda(cudaMemcpyAsync(output.values.data, output.initial.data, bytes,
                               cudaMemcpyDeviceToDevice, stream));
  } else if (value == 0) {
    fill_bytes(output.values.data, 0, bytes, stream);
  } else if (is_float(p.dtype)) {
    launch(fill_floats, grid_for(count), stream, output.values, count, value);
  } else {
    launch(fill_integers, grid_for(count), stream, output.values, count, value);
  }
  if (output.arg) fill_bytes(output.arg, 0xff, count * sizeof(int64_t), stream);
  if (output.winners) fill_bytes(output.winners, 0xff, count * sizeof(uint32_t), stream);
  if (output.counts) fill_bytes(output.counts, 0, p.layout().keys * sizeof(uint32_t), stream);
}

void reduce(const Reduction& p, Arena arena, Checking& checking, Stream stream) {
  if (!p.output.values) return fill_output(p, stream);  // it may still have counts
  const CudaPlan plan = plan_on_gpu(p, p.output);
  if (plan.strategy == CudaStrategy::atomics)
    return reduce_by_atomics(p, {arena, p, p.output}, checking.hand_over(), stream);
  const CudaBuffers buffers(arena, p, plan);
  const Grouping grouping = grouping_of(p, buffers, arena, stream);
  const Source source =
      plan.edges == EdgeAccess::lined_up ? line_up_edges(p, grouping, buffers, stream) : p.source;
  if (plan.bounds == Bounds::runs) fill_output(p, stream);
  visit_vectors(p.dtype, plan.teams, [&]<class Value, class Vector>(Value, Vector) {
    reduce_grouped<Value, Vector::value>(p, source, {p.layout(), grouping, plan, buffers}, stream);
  });
}

void softmax(const Softmax& p, Arena arena, Checking& checking, Stream stream) {
  const CudaPlan plan = plan_on_gpu(p, {});
  if (plan.strategy == CudaStrategy::atomics)
    return softmax_by_atomics(p, {arena, p, {}}, checking.hand_over(), stream);
  const CudaBuffers buffers(arena, p, plan);
  const Grouping grouping = grouping_of(p, buffers, arena, stream);
  visit_float_vectors(p.dtype, plan.teams, [&]<class Value, class Vector>(Value, Vector) {
    softmax_grouped<Value, Vector::value>(p, {p.layout(), grouping, plan, buffers}, stream);
  });
}

}  // namespace

void run_on_cuda(const Reduction& p, void* scratch, Stream stream) {
  Checking checking(p.checks, stream);
  reduce(p, Arena(scratch), checking, stream);
  checking.finish();
}

void run_on_cuda(const Softmax& p, void* scratch, Stream stream) {
  Checking checking(p.checks, stream);
  if (p.output) softmax(p, Arena(scratch), checking, stream);
  checking.finish();
}

}  // namespace fastops::scatter
