// What becomes of a finished segment.
#pragma once

#include "scatter/cuda/jobs.cuh"
#include "scatter/cuda/partial.cuh"
#include "scatter/cuda/rows.cuh"

namespace fastops::scatter {

// One row lane of the segment calls this. kPlain promises a flat layout and no `initial`.
template <bool kPlain = false, class Policy, int kVector>
__device__ __forceinline__ void write_results(const Layout& layout, const Reduced& output,
                                              const Policy& policy, const Place& place,
                                              uint32_t key, Partial<Policy, kVector> partial) {
  using Value = typename Policy::Value;
  const int64_t at = layout.key_offset(key, kPlain) + place.in_keys;
  if (output.counts && place.in_keys == 0) output.counts[key] = partial.count;
  if (!kPlain && output.initial)
    fold(policy, partial, load_row<Value, kVector>(output.initial, at, place.spacing), kInitialRow);
  Pack<Value, kVector> values;
  if constexpr (std::is_same_v<typename Policy::Result, Value>) {
#pragma unroll
    for (int i = 0; i < kVector; ++i) values[i] = policy.finish(partial.states[i], partial.count);
  } else {
    Pack<uint32_t, kVector> rows;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const Winner<Value> winner = policy.finish(partial.states[i], partial.count);
      values[i] = winner.value, rows[i] = winner.row;
      if (!kPlain && rows[i] != kNone) rows[i] = layout.position(rows[i]);
    }
    if (output.winners) store_columns(output.winners + at, rows, place.spacing);
    if (output.arg) {
      Pack<int64_t, kVector> positions;
#pragma unroll
      for (int i = 0; i < kVector; ++i) positions[i] = rows[i] == kNone ? -1 : int64_t{rows[i]};
      store_columns(output.arg + at, positions, place.spacing);
    }
  }
  store_row(output.values, at, values, place.spacing);
}

// kUsual promises aligned vectors of float32, and these tell the compiler so. The kernels for wide
// rows are short enough that choosing among types at each access would be much of them.
template <bool kUsual, class Tensors>
__device__ __forceinline__ Tensors typed(Tensors tensors) {
  if constexpr (kUsual && std::is_same_v<Tensors, Place>) {
    tensors.spacing = {};
  } else if constexpr (kUsual) {
    tensors.values.dtype = DType::f32;
    if constexpr (std::is_base_of_v<Messages, Tensors>) tensors.weights.dtype = DType::f32;
    if constexpr (std::is_same_v<Products, Tensors>) tensors.factors.dtype = DType::f32;
  }
  return tensors;
}

template <class Source>
bool is_usual(const Source& source, const Teams& teams) {
  return source.values.dtype == DType::f32 && !teams.step;
}

// For the strategies that go by rows, on a flat layout with one copy. Each thread looks at one key,
// and then the teams of its warp share out those that are empty.
template <int kVector, class Policy>
__device__ __forceinline__ void write_empty_segments(const Traversal& t, int column_bits,
                                                     uint32_t block, const Policy& policy,
                                                     const Place& place, const Reduced& output) {
  const uint32_t key = block * blockDim.x + threadIdx.x, keys = t.layout.keys;
  const Range range = t.range_at_offsets(min_of(key, keys - 1));
  const unsigned empty = __ballot_sync(kAllLanes, key < keys && range.begin == range.end);
  const int lane = threadIdx.x % kWarp, lanes = 1 << column_bits, first_lane = lane & -lanes;
  unsigned left = place.active ? empty >> first_lane & kAllLanes >> (kWarp - lanes) : 0;
  for (; left; left &= left - 1) {
    write_results(t.layout, output, policy, place, key - lane + first_lane + __ffs(left) - 1,
                  empty_partial<kVector>(policy));
  }
}

inline int64_t blocks_for_empty_segments(const Layout& layout, int threads) {
  return ceil_div(layout.keys, threads);
}

struct SoftmaxOutput {
  Array src, values;
};

template <class Sink>
inline constexpr bool kIsSoftmax = std::is_same_v<Sink, SoftmaxOutput>;

// Goes over a segment's rows again, while the caches hold them. A whole warp must call this.
template <class Policy, int kVector>
__device__ __forceinline__ void normalise(const Traversal& t, const Teams& teams,
                                          const SoftmaxOutput& output, const Policy& policy,
                                          const Place& place, const Turns& turns,
                                          const Partial<Policy, kVector>& partial) {
  using Value = typename Policy::Value;
  Normaliser<Value> normalisers[kVector];
#pragma unroll
  for (int i = 0; i < kVector; ++i) normalisers[i] = policy.finish(partial.states[i], 0);
  const auto write = [&](Batch<Value, kVector>& batch) {
#pragma unroll
    for (int row = 0; row < batch.kRows; ++row) {
      if (!batch.has(row)) continue;
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        Value& value = batch.values[row][i];
        value = policy.log ? normalisers[i].log_softmax(value) : normalisers[i].softmax(value);
      }
      store_row(output.values, batch.offsets[row] + place.in_rows, batch.values[row],
                place.spacing);
    }
  };
  visit_rows<Value, kVector, false>(t.layout, t.grouping, PlainRows{output.src}, teams, place,
                                    turns, write, [] {});
}

// Every thread of the launch helps. A grouping has its padding at the ends, so most calls see at
// once that there is none.
template <class Policy>
__device__ __forceinline__ void write_padding(const Traversal& t, const SoftmaxOutput& output,
                                              const Policy& policy) {
  const Layout& layout = t.layout;
  const uint32_t* keys = t.grouping.keys;
  if (keys[0] < layout.keys && keys[layout.rows - 1] < layout.keys) return;
  const bool has_offsets = t.bounds == Bounds::offsets;
  const int64_t front = has_offsets ? clamp(t.grouping.offsets[0], 0, layout.rows) : 0;
  const int64_t back =
      has_offsets ? clamp(t.grouping.offsets[layout.keys], front, layout.rows)
                  : first_where(layout.rows, [&](int64_t at) { return keys[at] >= layout.keys; });
  const int64_t count = front + layout.rows - back;
  const auto padding = Normaliser<typename Policy::Value>::of_padding();
#pragma unroll 1
  for (int64_t i = thread_index(); i < layout.copies * count * layout.width;
       i += int64_t{gridDim.x} * blockDim.x) {
    const int64_t line = i / layout.width, copy = line / count, number = line - copy * count;
    const uint32_t row = t.grouping.row_at(number < front ? number : back + number - front);
    if (row >= layout.rows) continue;
    output.values.set(layout.row_copy(copy) + layout.row_offset(row) + (i - line * layout.width),
                      policy.log ? padding.log_softmax(0) : padding.softmax(0));
  }
}

}  // namespace fastops::scatter
