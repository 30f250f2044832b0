// Reads a range of the grouped rows from any source. A whole warp must call these together.
#pragma once

#include "scatter/cuda/team.cuh"

namespace fastops::scatter {

// The positions that one row lane takes: `first`, and `count` - 1 more at steps of 2^step_bits.
struct Turns {
  uint32_t first, count;
  int step_bits;

  __device__ __forceinline__ Turns(uint32_t begin, uint32_t end, int lane, int step_bits)
      : first(begin + lane),
        count(end - begin > lane ? ((end - begin - lane - 1) >> step_bits) + 1 : 0),
        step_bits(step_bits) {}
  __device__ __forceinline__ uint32_t operator[](uint32_t turn) const {
    return first + (turn << step_bits);
  }
};

// Rows whose loads are in flight together.
template <class Value, int kVector>
struct Batch {
  static constexpr int kRows = kVector > 1 ? 1 << kVectorBatchBits : 32 / sizeof(Value);
  uint32_t rows[kRows];
  int64_t offsets[kRows];  // -1 for no row
  Pack<Value, kVector> values[kRows];

  __device__ __forceinline__ void locate(const Layout& layout, const PlainRows&) {
    const auto each = [&](bool flat) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        offsets[i] = rows[i] < uint32_t(layout.rows) ? layout.row_offset(rows[i], flat) : -1;
      }
    };
    layout.flat ? each(true) : each(false);
  }

  __device__ __forceinline__ void locate(const Layout& layout, const Messages& source) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      offsets[i] = rows[i] < uint32_t(layout.rows) ? source.source[rows[i]] : -1;
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) offsets[i] = source.offset_of_node(layout, offsets[i]);
  }

  __device__ __forceinline__ void load(const PlainRows& source, const Place& place) {
    load_rows(source.values, place.in_rows, offsets, values);
  }

  __device__ __forceinline__ void load(const Messages& source, const Place& place) {
    Pack<Value, 1> weights[kRows];
    load_weights(source, place, weights);
    load_rows(source.values, place.in_rows, offsets, values);
#pragma unroll
    for (int i = 0; i < kRows * kVector; ++i) {
      if (source.weights) values[i / kVector][i % kVector] *= weights[i / kVector][0];
    }
  }

  // Most vectors of a node with many edges have no column that this edge won, and are not read.
  __device__ __forceinline__ void load(const WinningMessages& source, const Place& place) {
    Pack<uint32_t, kVector> winners[kRows];
    Pack<Value, 1> weights[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      winners[i] = {};
      if (offsets[i] >= 0)
        winners[i] = load_pack<kVector>(source.winners + offsets[i] + place.in_rows);
    }
    load_weights(source, place, weights);
    unsigned won = 0;
#pragma unroll
    for (int i = 0; i < kRows * kVector; ++i) {
      won |= unsigned{winners[i / kVector][i % kVector] == rows[i / kVector]} << i;
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if ((won >> i * kVector) % (1 << kVector) == 0) offsets[i] = -1;
    }
    load_rows(source.values, place.in_rows, offsets, values);
#pragma unroll
    for (int i = 0; i < kRows * kVector; ++i) {
      Value& value = values[i / kVector][i % kVector];
      value = won >> i & 1 ? value * (source.weights ? weights[i / kVector][0] : 1) : 0;
    }
  }

 private:
  __device__ __forceinline__ void load_weights(const Messages& source, const Place& place,
                                               Pack<Value, 1> (&weights)[kRows]) const {
    if (!source.weights) return;
    int64_t at[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) at[i] = offsets[i] >= 0 ? rows[i] * source.heads : -1;
    const int64_t head = source.heads == 1 ? 0 : source.by_head_width.quotient(place.column);
    load_rows(source.weights, head, at, weights);
  }
};

// Calls `take(batch)` with the rows at those turns, in order, and `pause()` after at most 32.
template <class Value, int kVector, class Source, class Take, class Pause>
__device__ __forceinline__ void visit_rows(const Layout& layout, const Grouping& grouping,
                                           const Source& source, const Teams& teams,
                                           const Place& place, const Turns& turns, Take take,
                                           Pause pause) {
  Batch<Value, kVector> batch;
  constexpr int kRows = batch.kRows;
  const uint32_t rows = layout.rows;
  if constexpr (kVector == 1) {
    for (uint32_t done = 0; done < turns.count && place.active; done += kRows) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        batch.rows[i] = done + i < turns.count ? grouping.row_at(turns[done + i]) : kNone;
      }
      batch.locate(layout, source);
      batch.load(source, place);
      take(batch);
      pause();
    }
  } else {
    // Finding a row takes up to two loads, one after the other. So each column lane finds a
    // different one, and they pass them around.
    const int lanes = teams.column_lanes(), lane = threadIdx.x & (lanes - 1);
    for (uint32_t done = 0; __any_sync(kAllLanes, done < turns.count); done += lanes) {
      const uint32_t row = done + lane < turns.count ? grouping.row_at(turns[done + lane]) : kNone;
      const int64_t offset = row < rows ? source.offset_of(layout, row) : -1;
#pragma unroll 1
      for (int from = 0; from < lanes && __any_sync(kAllLanes, done + from < turns.count);
           from += kRows) {
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          batch.rows[i] = __shfl_sync(kAllLanes, row, from + i, lanes);
          batch.offsets[i] = __shfl_sync(kAllLanes, offset, from + i, lanes);
          if (!place.active) batch.offsets[i] = -1;
        }
        batch.load(source, place);
        take(batch);
      }
      pause();
    }
  }
}

}  // namespace fastops::scatter
