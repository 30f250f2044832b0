// What becomes of a finished segment.
#pragma once

#include "scatter/cuda/jobs.cuh"
#include "scatter/cuda/partial.cuh"
#include "scatter/cuda/rows.cuh"

namespace fastops::scatter {

// One row lane of the segment calls this.
template <class Policy, int kVector>
__device__ __forceinline__ void write_results(const Layout& layout, const Reduced& output,
                                              const Policy& policy, const Place& place,
                                              uint32_t key, Partial<Policy, kVector> partial) {
  using Value = typename Policy::Value;
  const int64_t at = layout.key_offset(key) + place.in_keys;
  if (output.counts && place.in_keys == 0) output.counts[key] = partial.count;
  if (output.initial)
    fold(policy, partial, load_row<Value, kVector>(output.initial, at), kInitialRow);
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
    }
    if (output.winners) store_pack(output.winners + at, rows);
    if (output.arg) {
      Pack<int64_t, kVector> positions;
#pragma unroll
      for (int i = 0; i < kVector; ++i)
        positions[i] = rows[i] == kNone ? -1 : layout.position(rows[i]);
      store_pack(output.arg + at, positions);
    }
  }
  store_row(output.values, at, values);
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
      store_row(output.values, batch.offsets[row] + place.in_rows, batch.values[row]);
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
