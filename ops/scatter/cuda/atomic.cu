// The sum of narrow rows by atomics. Atomics on one address queue up, so each block keeps a small
// table in shared memory whose slots go to the first address that asks. Frequent addresses come
// early, and are then summed on chip.
#include "scatter/cuda/team.cuh"

namespace fastops::scatter {
namespace {

constexpr int kSlotBits = 12, kSlots = 1 << kSlotBits;
constexpr int kAtomicThreads = 1024, kBatch = 4;

template <class A>
__global__ void __launch_bounds__(kAtomicThreads)
    add_elements(const __grid_constant__ Problem p, int64_t elements, Divisor<int64_t> by_width,
                 Divisor<int64_t> by_rows) {
  __shared__ uint32_t owners[kSlots];
  __shared__ A sums[kSlots];
  for (int slot = threadIdx.x; slot < kSlots; slot += kAtomicThreads) {
    owners[slot] = kNone, sums[slot] = 0;
  }
  __syncthreads();

  const Layout& layout = p.layout;
  const bool scalars = layout.flat && layout.width == 1 && layout.copies == 1;
  const int64_t stride = int64_t{gridDim.x} * kAtomicThreads;
  A* output = p.reduced.as<A>();
  for (int64_t first = thread_index(); first < elements; first += kBatch * stride) {
    int64_t segments[kBatch];
    A values[kBatch];
    const auto locate = [&](int i, int64_t& row, int64_t& copy) {
      const int64_t element = lesser(first + i * stride, elements - 1);
      const int64_t line = scalars ? element : by_width.quotient(element);
      copy = scalars ? 0 : by_rows.quotient(line), row = line - copy * layout.rows;
      return element - line * layout.width;
    };
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      int64_t row, copy;
      const int64_t column = locate(i, row, copy);
      segments[i] = p.index[row];
      values[i] =
          p.src.as<A>()[scalars ? row : layout.row_copy(copy) + layout.row_offset(row) + column];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      int64_t row, copy;
      const int64_t column = locate(i, row, copy);
      const uint32_t key = layout.key(row, segments[i]);
      if (key == kNone || first + i * stride >= elements) continue;
      const uint32_t at = scalars ? key : layout.key_copy(copy) + layout.key_offset(key) + column;
      const uint32_t slot = at * 2654435769u >> (32 - kSlotBits);  // Fibonacci hashing
      const uint32_t owner = atomicCAS(owners + slot, kNone, at);
      if (owner == kNone || owner == at) {
        atomicAdd(sums + slot, values[i]);
      } else {
        atomicAdd(output + at, values[i]);
      }
    }
  }

  __syncthreads();
  for (int slot = threadIdx.x; slot < kSlots; slot += kAtomicThreads) {
    if (owners[slot] != kNone) atomicAdd(output + owners[slot], sums[slot]);
  }
}

}  // namespace

void sum_atomically(const Problem& p, Stream stream) {
  const int64_t bytes = p.reduced_elements() * size_of(p.dtype);
  if (p.initial) {
    check_cuda(cudaMemcpyAsync(p.reduced.data, p.initial.data, bytes, cudaMemcpyDefault, stream));
  } else {
    fill_bytes(p.reduced.data, 0, bytes, stream);
  }
  const int64_t elements = p.layout.copies * p.layout.rows * p.layout.width;
  const int64_t blocks = lesser(ceil_div(elements, kAtomicThreads * kBatch),
                                2 * device_attribute(cudaDevAttrMultiProcessorCount));
  launch(p.dtype == DType::f64 ? add_elements<double> : add_elements<float>,
         {blocks, kAtomicThreads}, stream, p, elements, Divisor<int64_t>(p.layout.width),
         Divisor<int64_t>(p.layout.rows));
}

}  // namespace fastops::scatter
