// Narrow rows by atomics. Atomics on one address queue up, so each block keeps a small table in
// shared memory whose slots go to the first address that asks. Frequent addresses come early, and
// are then reduced on chip.
#include "scatter/cuda/passes.h"
#include "scatter/cuda/sinks.cuh"

namespace fastops::scatter {
namespace {

constexpr int kSlotBits = 11, kSlots = 1 << kSlotBits;
constexpr int kAtomicThreads = 512, kBatch = 4;

// What a cell collects. All of them start from zero bits.
template <class Number>
struct AddValues {
  using Value = Number;
  using Cell = Number;
  __device__ Cell of(Value value, uint32_t) const { return value; }
  static __device__ Cell merge(Cell a, Cell b) { return a + b; }
  static __device__ void add(Cell* to, Cell cell) { atomicAdd(to, cell); }
};

struct CountRows : AddValues<uint32_t> {
  using Value = float;
  __device__ Cell of(Value, uint32_t) const { return 1; }
};

// A value and its row as one integer, so that Extreme's winner is simply the largest: the value in
// order with NaN on top, then the row reversed.
struct FindWinner {
  using Value = float;
  using Cell = unsigned long long;
  Extreme<float> policy;

  __device__ Cell of(Value value, uint32_t row) const {
    const float oriented = policy.orient(value) + 0.0f;  // no -0
    const int32_t bits = bits_as<int32_t>(oriented);
    const uint32_t ordered = (bits ^ ((bits >> 31) | INT32_MIN)) | -int32_t{oriented != oriented};
    return Cell{ordered} << 32 | ~row;
  }
  static __device__ uint32_t row_of(Cell cell) { return ~uint32_t(cell); }
  static __device__ Cell merge(Cell a, Cell b) { return max_of(a, b); }
  static __device__ void add(Cell* to, Cell cell) { atomicMax(to, cell); }
};

// A matrix needs no strides, and scalars need no division.
enum class Form { scalars, matrix, strided };

// The data as a list of elements: by copy, then row, then column.
struct Elements {
  int64_t size;
  Form form;
  Divisor<int64_t> by_width, by_rows;

  Elements(const Layout& layout, int64_t rows)
      : size(layout.copies * rows * layout.width),
        form(!layout.flat || layout.copies > 1 ? Form::strided
             : layout.width > 1                ? Form::matrix
                                               : Form::scalars),
        by_width(layout.width),
        by_rows(rows) {}

  struct Position {
    int64_t copy, row, column;
  };
  __device__ __forceinline__ Position operator[](int64_t element) const {
    const int64_t line = by_width.quotient(element), copy = by_rows.quotient(line);
    return {copy, line - copy * by_rows.value, element - line * by_width.value};
  }
};

// The cells that one launch collects.
struct Window {
  uint32_t first, size;
};

// When many lanes have the same address, leaves their merged cell in the first and kNone in the
// rest.
template <class Op>
__device__ __forceinline__ void merge_equal_lanes(uint32_t& at, typename Op::Cell& cell) {
  const int lane = threadIdx.x % kWarp;
  for (unsigned left = __ballot_sync(kAllLanes, at != kNone); left;) {
    const int leader = __ffs(left) - 1;
    const bool same = at == __shfl_sync(kAllLanes, at, leader);
    left &= ~__ballot_sync(kAllLanes, same);
    typename Op::Cell merged = same ? cell : 0;
#pragma unroll 1
    for (int step = 1; step < kWarp; step *= 2) {
      merged = Op::merge(merged, __shfl_xor_sync(kAllLanes, merged, step));
    }
    if (same) cell = merged, at = lane == leader ? at : kNone;
  }
}

template <class Op, Form kForm>
__global__ void FASTOPS_LAUNCH_BOUNDS(kAtomicThreads, kForm == Form::scalars ? 3 : 2)
    collect(const __grid_constant__ Membership members, const Array src, const Op op,
            const __grid_constant__ Elements elements, const Window window,
            typename Op::Cell* cells) {
  using Cell = typename Op::Cell;
  __shared__ uint32_t owners[kSlots];
  __shared__ Cell cached[kSlots];
  for (int slot = threadIdx.x; slot < kSlots; slot += kAtomicThreads)
    owners[slot] = kNone, cached[slot] = 0;
  __syncthreads();

  const Layout& layout = members.layout;
  const uint32_t width = kForm == Form::scalars ? 1 : layout.width;
  const int64_t stride = int64_t{gridDim.x} * kAtomicThreads;
  for (int64_t first = thread_index(); first - threadIdx.x < elements.size;
       first += kBatch * stride) {
    int64_t segments[kBatch], offsets[kBatch];
    uint32_t rows[kBatch], shifts[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int64_t element = min_of(first + i * stride, elements.size - 1);
      if constexpr (kForm == Form::strided) {
        const auto [copy, row, column] = elements[element];
        rows[i] = row, shifts[i] = layout.key_copy(copy) + column;
        offsets[i] = layout.row_copy(copy) + layout.row_offset(row) + column;
      } else {
        rows[i] = kForm == Form::scalars ? element : elements.by_width.quotient(element);
        shifts[i] = uint32_t(element) - rows[i] * width, offsets[i] = element;
      }
      segments[i] = members.index[rows[i]];
    }
    Pack<typename Op::Value, 1> values[kBatch] = {};
    if (!std::is_same_v<Op, CountRows>) load_rows(src, 0, offsets, (1 << kBatch) - 1, values);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      uint32_t at = first + i * stride < elements.size ? layout.key(rows[i], segments[i]) : kNone;
      if (at != kNone)
        at = (kForm == Form::strided ? layout.key_offset(at) : at * width) + shifts[i];
      if (at - window.first >= window.size) at = kNone;
      Cell cell = op.of(values[i][0], rows[i]);
      // Lanes a row apart stand for all pairs. A few equal rows do not pay for merging.
      const uint32_t other = __shfl_down_sync(kAllLanes, at, width);
      const bool twin = at == other && at != kNone && threadIdx.x % kWarp + width < kWarp;
      if (__popc(__ballot_sync(kAllLanes, twin)) >= min_of(4 * width, 20))
        merge_equal_lanes<Op>(at, cell);
      if (at == kNone) continue;
      const uint32_t slot = at * 2654435769u >> (32 - kSlotBits);  // Fibonacci hashing
      const uint32_t owner = atomicCAS(owners + slot, kNone, at);
      owner == kNone || owner == at ? Op::add(cached + slot, cell) : Op::add(cells + at, cell);
    }
  }

  __syncthreads();
  for (int slot = threadIdx.x; slot < kSlots; slot += kAtomicThreads) {
    if (owners[slot] != kNone) Op::add(cells + owners[slot], cached[slot]);
  }
}

// A thread turns one cell into its output, by the policy that every other strategy uses.
template <class Policy, class Cell>
__global__ void finish_cells(const __grid_constant__ Layout layout, const Array src,
                             const Policy policy, const __grid_constant__ Elements outputs,
                             const Cell* cells, const uint32_t* counts, const Reduced output) {
  if (thread_index() >= outputs.size) return;
  const auto [copy, key, column] = outputs[thread_index()];
  const Place place(layout, copy, column);
  const Cell cell = cells[layout.key_offset(key) + place.in_keys];
  auto partial = empty_partial<1>(policy);
  if constexpr (std::is_same_v<Cell, FindWinner::Cell>) {
    // The value is read again, as the cell has lost the sign of a zero.
    if (const uint32_t row = FindWinner::row_of(cell); row != kNone) {
      fold(policy, partial, load_row<float, 1>(src, layout.row_offset(row) + place.in_rows), row);
    }
  } else {
    partial = {{{cell}}, counts ? counts[key] : 0};
  }
  write_results(layout, output, policy, place, key, partial);
}

template <class Op>
void collect_into(typename Op::Cell* cells, const Membership& members, const Array& src, Op op,
                  Stream stream) {
  const Elements elements(members.layout, members.layout.rows);
  const int64_t size = members.layout.key_elements(), bytes = size * sizeof(*cells);
  const GpuLimits gpu = gpu_limits();
  const bool scalars = elements.form == Form::scalars;
  const auto kernel = scalars                         ? collect<Op, Form::scalars>
                      : elements.form == Form::matrix ? collect<Op, Form::matrix>
                                                      : collect<Op, Form::strided>;
  const int64_t blocks =
      min_of(ceil_div(elements.size, kAtomicThreads), (scalars ? 3 : 2) * gpu.multiprocessors);
  // Atomics on cells that have left the L2 cache cost more than reading the data a few times over.
  int64_t passes = ceil_div(bytes, gpu.l2_bytes / 2);
  if (passes > (scalars ? 4 : 2) || elements.size < size) passes = 1;
  fill_bytes(cells, 0, bytes, stream);
  for (int64_t first = 0, step = ceil_div(size, passes); first < size; first += step) {
    launch(kernel, {blocks, kAtomicThreads}, stream, members, src, op, elements,
           {uint32_t(first), uint32_t(min_of(step, size - first))}, cells);
  }
}

// The same keys, for data that has one element in each row.
Membership keys_alone(Membership members) {
  Layout& layout = members.layout;
  layout.width = layout.copies = 1;
  layout.key_offset = {};
  layout.key_offset.add(layout.keys, 1);
  return members;
}

template <class Op, class Policy>
void run(const Reduction& p, const CudaBuffers& buffers, Op op, Policy policy, Stream stream) {
  using Cell = typename Op::Cell;
  const Array src = std::get<PlainRows>(p.source).values;
  if (is_plain_sum(p)) return collect_into(p.output.values.as<Cell>(), p.members, src, op, stream);
  Cell* cells = reinterpret_cast<Cell*>(buffers.cells);
  collect_into(cells, p.members, src, op, stream);
  if (buffers.counts) collect_into(buffers.counts, keys_alone(p.members), src, CountRows{}, stream);
  const Elements outputs(p.layout(), p.layout().keys);
  launch(finish_cells<Policy, Cell>, grid_for(outputs.size), stream, p.layout(), src, policy,
         outputs, cells, buffers.counts, p.output);
}

}  // namespace

void reduce_by_atomics(const Reduction& p, const CudaBuffers& buffers, Stream stream) {
  if (p.reducer.is_extreme()) {
    const auto policy = Extreme<float>::of(p.reducer.reduce);
    return run(p, buffers, FindWinner{policy}, policy, stream);
  }
  visit_among<float, double>(traits_of(p.dtype).computed_in, [&]<class Value>(Value) {
    const Sum<Value, Value> policy{{}, p.reducer.reduce == Reduce::mean};
    run(p, buffers, AddValues<Value>{}, policy, stream);
  });
}

}  // namespace fastops::scatter
