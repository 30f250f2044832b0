// Narrow rows by atomics. Atomics on one address queue up, so each block keeps a small table in
// shared memory whose slots go to the first address that asks. Frequent addresses come early, and
// are then reduced on chip.
#include "scatter/cuda/team.cuh"

namespace fastops::scatter {
namespace {

constexpr int kSlotBits = 11, kSlots = 1 << kSlotBits;
constexpr int kAtomicThreads = 512, kBatch = 4;

// What a cell of the table collects. All of them start from zero bits.
template <class Number>
struct Total {
  using A = Number;
  using Cell = A;
  static __device__ Cell of(const Problem&, A value, uint32_t) { return value; }
  static __device__ Cell merge(Cell a, Cell b) { return a + b; }
  static __device__ void add(Cell* to, Cell cell) { atomicAdd(to, cell); }
};

struct Count : Total<uint32_t> {
  using A = float;
  static __device__ Cell of(const Problem&, A, uint32_t) { return 1; }
};

struct Best {
  using A = float;
  using Cell = unsigned long long;
  static __device__ Cell of(const Problem& p, A value, uint32_t row) {
    return Rank::of(Extreme<A>::oriented(p, value), row);
  }
  static __device__ Cell merge(Cell a, Cell b) { return max_of(a, b); }
  static __device__ void add(Cell* to, Cell cell) { atomicMax(to, cell); }
};

// The data as a list of elements: by copy, then row, then column.
struct Elements {
  int64_t size;
  bool scalars;
  Divisor<int64_t> by_width, by_rows;

  Elements(const Layout& layout, int64_t rows)
      : size(layout.copies * rows * layout.width),
        scalars(layout.flat && layout.width * layout.copies == 1),
        by_width(layout.width),
        by_rows(rows) {}

  struct Place {
    int64_t copy, row, column;
  };
  __device__ __forceinline__ Place operator[](int64_t element) const {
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
__device__ __forceinline__ void merge_lanes(uint32_t& at, typename Op::Cell& cell) {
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

template <class Op, bool kScalars>
__global__ void __launch_bounds__(kAtomicThreads, kScalars ? 3 : 2)
    collect(const __grid_constant__ Problem p, const __grid_constant__ Elements elements,
            const __grid_constant__ Window window, typename Op::Cell* cells) {
  using Cell = typename Op::Cell;
  __shared__ uint32_t owners[kSlots];
  __shared__ Cell cached[kSlots];
  for (int slot = threadIdx.x; slot < kSlots; slot += kAtomicThreads)
    owners[slot] = kNone, cached[slot] = 0;
  __syncthreads();

  const Layout& layout = p.layout;
  const int64_t stride = int64_t{gridDim.x} * kAtomicThreads;
  for (int64_t first = thread_index(); first - threadIdx.x < elements.size;
       first += kBatch * stride) {
    int64_t segments[kBatch], offsets[kBatch];
    uint32_t rows[kBatch], shifts[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int64_t element = min_of(first + i * stride, elements.size - 1);
      const auto [copy, row, column] =
          kScalars ? Elements::Place{0, element, 0} : elements[element];
      rows[i] = row, segments[i] = p.index[row];
      offsets[i] = kScalars ? row : layout.row_copy(copy) + layout.row_offset(row) + column;
      shifts[i] = kScalars ? 0 : layout.key_copy(copy) + column;
    }
    Pack<typename Op::A, 1> values[kBatch] = {};
    if (!std::is_same_v<Op, Count>) load_rows(p.src, 0, offsets, values);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      uint32_t at = first + i * stride < elements.size ? layout.key(rows[i], segments[i]) : kNone;
      if (!kScalars && at != kNone) at = layout.key_offset(at) + shifts[i];
      if (at - window.first >= window.size) at = kNone;
      Cell cell = Op::of(p, values[i][0], rows[i]);
      // Lanes a whole number of rows apart stand for all pairs.
      const uint32_t other = __shfl_down_sync(kAllLanes, at, layout.width);
      const bool twin = at == other && at != kNone && threadIdx.x % kWarp + layout.width < kWarp;
      if (__popc(__ballot_sync(kAllLanes, twin)) >= 4) merge_lanes<Op>(at, cell);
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

// A thread turns one cell into its output.
template <class Op>
__global__ void finish_cells(const __grid_constant__ Problem p,
                             const __grid_constant__ Elements outputs,
                             const typename Op::Cell* cells) {
  using A = typename Op::A;
  if (thread_index() >= outputs.size) return;
  const Layout& layout = p.layout;
  const auto [copy, key, column] = outputs[thread_index()];
  const int64_t at = layout.key_copy(copy) + layout.key_offset(key) + column;
  const A initial = p.initial ? p.initial.get<A>(at) : 0;
  if constexpr (std::is_same_v<Op, Best>) {
    const uint32_t row = Rank::row(cells[at]);
    const A value =
        row == kNone ? 0 : p.src.get<A>(layout.row_copy(copy) + layout.row_offset(row) + column);
    const auto result = finish<Extreme<A>>(p, Extreme<A>::of(p, value, row), row != kNone, initial);
    p.reduced.set(at, result.value);
    p.arg[at] = arg_of(p, result.row);
  } else {
    const uint32_t count = p.reduce == Reduce::mean ? p.counts[key] : 0;
    p.reduced.set(at, finish<Sum<A>>(p, {cells[at]}, count, initial).value);
  }
}

template <class Op>
void run_collect(const Problem& p, typename Op::Cell* cells, Stream stream) {
  const Elements elements(p.layout, p.layout.rows);
  const int64_t blocks = min_of(ceil_div(elements.size, kAtomicThreads * kBatch),
                                (elements.scalars ? 3 : 2) * gpu_limits().multiprocessors);
  // Atomics on cells that have left the L2 cache cost more than reading the data a few times over.
  const int64_t size = p.reduced_elements();
  int64_t passes = ceil_div<int64_t>(size * sizeof(*cells), gpu_limits().l2_bytes / 2);
  if (passes > (elements.scalars ? 4 : 2)) passes = 1;
  for (int64_t first = 0, step = ceil_div(size, max_of(passes, 1)); first < size; first += step) {
    launch(elements.scalars ? collect<Op, true> : collect<Op, false>, {blocks, kAtomicThreads},
           stream, p, elements, {uint32_t(first), uint32_t(min_of(step, size - first))}, cells);
  }
}

template <class Op>
void run(const Problem& p, void* scratch, Stream stream) {
  using Cell = typename Op::Cell;
  const bool in_place = p.reduce == Reduce::sum && !p.initial && size_of(p.dtype) == sizeof(Cell);
  Cell* cells = static_cast<Cell*>(in_place ? p.reduced.data : scratch);
  fill_bytes(cells, 0, p.reduced_elements() * sizeof(Cell), stream);
  run_collect<Op>(p, cells, stream);
  const Elements outputs(p.layout, p.layout.keys);
  if (!in_place) launch(finish_cells<Op>, grid_for(outputs.size), stream, p, outputs, cells);
}

}  // namespace

void reduce_atomically(const Problem& p, uint64_t* cells, Stream stream) {
  if (p.reduce == Reduce::min || p.reduce == Reduce::max) return run<Best>(p, cells, stream);
  if (p.reduce == Reduce::mean) {
    Problem keys_alone = p;
    keys_alone.layout.width = keys_alone.layout.copies = 1;
    keys_alone.layout.key_offset = {};
    keys_alone.layout.key_offset.add(p.layout.keys, 1);
    run_collect<Count>(keys_alone, p.counts, stream);
  }
  (p.dtype == DType::f64 ? run<Total<double>> : run<Total<float>>)(p, cells, stream);
}

}  // namespace fastops::scatter
