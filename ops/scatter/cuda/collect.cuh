// Reduces rows in their own order, by atomics on a table of *cells* that is shaped as the output.
// A thread first joins the neighbouring rows that have its key.
#pragma once

#include "scatter/cuda/cell_cache.cuh"
#include "scatter/cuda/row_order.cuh"

namespace fastops::scatter {

// What a cell collects. kNothing changes no cell.
template <class Number, class Wider = Number>
struct Adding {
  using Cell = Number;
  using Cached = Wider;
  static constexpr Cell kNothing = 0;

  __device__ Cell of(Number value) const { return value; }
  template <class T>
  static __device__ T joined(T a, T b) {
    return a + b;
  }
  template <class T>
  static __device__ void send(T* to, T cell) {
    atomicAdd(to, cell);
  }
};

// The cells are the ranks of floats.
struct Outdoing {
  using Cell = int32_t;
  using Cached = Cell;
  static constexpr Cell kNothing = INT32_MIN;
  Peak policy;

  __device__ Cell of(float value) const { return policy.fold(policy.empty(), 0, value, 0).rank; }
  static __device__ Cell joined(Cell a, Cell b) { return max_of(a, b); }
  static __device__ void send(Cell* to, Cell cell) { atomicMax(to, cell); }
};

struct Collection {
  void* cells;
  uint32_t* counts = nullptr;  // of each key's rows
  const int* gate = nullptr;   // if there is one, nothing happens while it is 0
  uint32_t size = 0;
  CellReads reads = CellReads::none;
  int64_t groups_at_once = 0;
};

template <class Op, bool kInWindows, int kVector>
__device__ __forceinline__ void send(void* table, uint32_t size, uint32_t at,
                                     const Pack<typename Op::Cell, kVector>& cells) {
  auto* to = static_cast<typename Op::Cell*>(table) + at;
  __builtin_assume(__isGlobal(to));
  bool sent = false;
#if __CUDA_ARCH__ >= 900
  if constexpr (kVector == 4) {
    sent = !kInWindows || at + 4 <= size;
    if (sent)
      atomicAdd(reinterpret_cast<float4*>(to), make_float4(cells[0], cells[1], cells[2], cells[3]));
  }
#endif
#pragma unroll
  for (int i = 0; i < kVector && !sent; ++i) {
    if (!kInWindows || at + i < size) Op::send(to + i, cells[i]);
  }
}

// Joins each row that is `due` to the next, if that is due at the same place. Then sends the rest.
template <class Op, int kRows, int kVector, class Offset, class Send>
__device__ __forceinline__ void send_runs(bool (&due)[kRows], const Offset (&at)[kRows],
                                          Pack<typename Op::Cell, kVector> (&cells)[kRows],
                                          Send send) {
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const int next = min_of(row + 1, kRows - 1);
    const bool goes_on = next > row && due[row] & due[next] & (at[row] == at[next]);
    bool matters = false;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if (goes_on) cells[next][i] = Op::joined(cells[next][i], cells[row][i]);
      matters |= cells[row][i] != Op::kNothing;
    }
    if (due[row] & !goes_on & matters) send(at[row], cells[row]);
  }
}

// Drops what would not raise its cell. Cells only rise, so a stale one costs no more than an
// atomic.
template <class Rows>
__device__ __forceinline__ void drop_outdone(const Collection& job, const Rows& group,
                                             typename Rows::Elements<int32_t>& cells) {
  if (job.reads == CellReads::none) return;
  if (job.reads == CellReads::of_repeated_keys && !group.repeats_a_key()) return;
  typename Rows::Elements<int32_t> held;
  group.look_up(static_cast<const int32_t*>(job.cells), group.in_keys, held);
  group.for_elements([&](int row, int i) {
    if (cells[row][i] <= held[row][i]) cells[row][i] = Outdoing::kNothing;
  });
}

using Counting = Adding<uint32_t>;

// Calls `send` with cells and `count` with counts, each after their place.
template <class Form, class Op, class Source, class Send, class Count>
__device__ __forceinline__ void collect_group(const RowOrder& order, const Source& source,
                                              const Op& op, const Collection& job,
                                              const Seat<Form>& seat, Send send, Count count) {
  using Rows = Group<Form, kIsByNode<Source>>;
  const Rows group(order, seat.group, seat.vector);
  typename Rows::Elements<> values;
  typename Rows::Elements<typename Op::Cell> cells;
  bool due[Rows::kRows];
  read(source, group, values);
  group.for_elements([&](int row, int i) {
    cells[row][i] = group.is_in_row(row, i) ? op.of(values[row][i]) : Op::kNothing;
    due[row] = group.joins[row];
  });
  if constexpr (std::is_same_v<Op, Outdoing>) drop_outdone(job, group, cells);
  send_runs<Op>(due, group.in_keys, cells, send);
  if (job.counts && seat.vector == 0) {
    Pack<uint32_t, 1> ones[Rows::kRows];
#pragma unroll
    for (int row = 0; row < Rows::kRows; ++row)
      ones[row] = {1}, due[row] &= group.in_first_copy[row];
    send_runs<Counting>(due, group.keys, ones, count);
  }
  group.check(order);
}

template <class Form, class Op, class Source>
__global__ void collect_rows(const Collection job, const Op op,
                             const __grid_constant__ Source source,
                             const __grid_constant__ RowOrder order) {
  const Seat<Form> seat(order);
  if (!seat.is_among(order.groups)) return;
  collect_group(
      order, source, op, job, seat,
      [&](uint32_t at, const auto& cells) {
        send<Op, Form::kCut == Cut::windows>(job.cells, job.size, at, cells);
      },
      [&](uint32_t key, const auto& count) { send<Counting, false>(job.counts, 0, key, count); });
}

// As many as leave each thread the registers that it needs.
template <class Form, class Source>
inline constexpr int kCachingBlocks =
    sizeof(Source) > 256 || !Form::kIsCompact ? 2 + (Form::kVector == 1)
                                              : (Form::kVector == 1 ? 6 : 4) - kIsByNode<Source>;

// The same by blocks that stay, each with a cache.
template <class Form, class Op, class Source>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, kCachingBlocks<Form, Source>)
    collect_through_cache(const Collection job, const Op op, const __grid_constant__ Source source,
                          const __grid_constant__ RowOrder order) {
  if (job.gate && !*job.gate) return;
  using Cache = CellCache<Op, Form::kVector>;
  using Counts = CellCache<Counting, 1>;
  auto* slots = shared_memory<typename Cache::Slots>();
  Cache cache(slots, true);
  Counts counts(reinterpret_cast<Counts::Slots*>(slots + 1), job.counts);
  const auto to_cells = [&](uint32_t at, const auto& cells) {
    send<Op, Form::kCut == Cut::windows>(job.cells, job.size, at, cells);
  };
  const auto to_counts = [&](uint32_t key, const auto& count) {
    send<Counting, false>(job.counts, 0, key, count);
  };
  __syncthreads();

  Seat<Form> seat(order);
  const bool works = seat.is_among(job.groups_at_once);
#pragma unroll 1
  for (; works && seat.is_among(order.groups); seat.group += job.groups_at_once) {
    collect_group(
        order, source, op, job, seat,
        [&](uint32_t at, const auto& cells) {
          if (!cache.takes(at, seat.vector, cells)) to_cells(at, cells);
        },
        [&](uint32_t key, const auto& count) {
          if (!counts.takes(key, 0, count)) to_counts(key, count);
        });
  }
  cache.put_down(), counts.put_down();
  __syncthreads();
  cache.empty(to_cells);
  if (job.counts) counts.empty(to_counts);
}

// The cells must have been filled.
template <class Form, class Op, class Source>
void collect(const RowOrder& order, const Source& source, const Op& op, Collection job,
             Stream stream) {
  job.size = order.layout.key_elements();
  if constexpr (std::is_same_v<Op, Outdoing>) job.reads = cell_reads(order.layout);
  if constexpr (Form::kIsCompact) {
    if (!job.gate && !caches_cells(order.layout, job.reads))
      return launch(collect_rows<Form, Op, Source>, order.grid(), stream, job, op, source, order);
  }
  const int64_t blocks = gpu_limits().multiprocessors * kCachingBlocks<Form, Source>;
  const int64_t most_groups = max_of(part_size(blocks, 2) * kBlock / order.vectors, 1);
  job.groups_at_once = ceil_div(order.groups, ceil_div(order.groups, most_groups));
  const int shared_bytes = sizeof(typename CellCache<Op, Form::kVector>::Slots) +
                           (job.counts ? sizeof(CellCache<Counting, 1>::Slots) : 0);
  launch(collect_through_cache<Form, Op, Source>,
         {ceil_div(job.groups_at_once * order.vectors, kBlock), kBlock, shared_bytes}, stream, job,
         op, source, order);
}

// A sum of any source of floats.
template <bool kAllowsDouble = true, class Source>
void add_up(const RowOrder& order, const Source& source, const Collection& job, Stream stream) {
  visit_form<Cut::windows, kAllowsDouble>(order, [&]<class Form>(Form) {
    collect<Form>(order, source, Adding<typename Form::Value, double>{}, job, stream);
  });
}

// No vector straddles a multiple of `run`. Windows suit a source that only reads.
Cut cut_for_adding(int64_t width, int64_t run, bool allows_windows);

// The steps before and after a collection: see atomics.cu. The first returns what to collect into.
Collection begin_collection(const Reduction& p, const AtomicBuffers& buffers, Stream stream);
void finish_collection(const Reduction& p, const AtomicBuffers& buffers, Stream stream);

}  // namespace fastops::scatter
