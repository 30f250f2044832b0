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
template <class Value, int kVector, bool kFewRows = false>
struct Batch {
  static constexpr int kRows = kFewRows      ? 2
                               : kVector > 1 ? 1 << kVectorBatchBits
                                             : 32 / sizeof(Value);
  unsigned present;  // a bit for each row that there is
  uint32_t rows[kRows];
  int64_t offsets[kRows];
  Pack<Value, 1> weights[kRows];
  Pack<Value, kVector> values[kRows];

  __device__ __forceinline__ bool has(int i) const { return present & 1 << i; }

  // The offsets of the `rows`, where each thread finds its own.
  template <class Source>
    requires(!std::is_base_of_v<Messages, Source>)
  __device__ __forceinline__ void locate(const Layout& layout, const Source&) {
    const auto each = [&](bool flat) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) offsets[i] = has(i) ? layout.row_offset(rows[i], flat) : 0;
    };
    layout.flat ? each(true) : each(false);
  }

  __device__ __forceinline__ void locate(const Layout& layout, const Messages& source) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) offsets[i] = has(i) ? source.source[rows[i]] : -1;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      offsets[i] = source.offset_of_node(layout, offsets[i]);
      if (offsets[i] < 0) present &= ~(1 << i);
    }
  }

  __device__ __forceinline__ void load_weights(const Messages& source, const Place& place) {
    int64_t at[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) at[i] = rows[i] * source.heads;
    load_rows(source.weights, source.by_head_width.quotient(place.column), at, present, weights);
  }

  __device__ __forceinline__ void load(const PlainRows& source, const Place& place) {
    load_rows(source.values, place.in_rows, offsets, present, values, place.spacing);
  }

  __device__ __forceinline__ void load(const Products& source, const Place& place) {
    Pack<Value, kVector> factors[kRows];
    load_rows(source.values, place.in_rows, offsets, present, values, place.spacing);
    load_rows(source.factors, place.in_rows, offsets, present, factors, place.spacing);
#pragma unroll
    for (int i = 0; i < kRows * kVector; ++i) {
      Value& value = values[i / kVector][i % kVector];
      value = Products::of(value, factors[i / kVector][i % kVector]);
    }
  }

  __device__ __forceinline__ void load(const Messages& source, const Place& place) {
    load_rows(source.values, place.in_rows, offsets, present, values, place.spacing);
    if (source.weights) weigh(source);
  }

  // Most vectors of a node with many edges have no column that this edge won, and are not read.
  __device__ __forceinline__ void load(const WinningMessages& source, const Place& place) {
    Pack<uint32_t, kVector> winners[kRows] = {};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (has(i))
        winners[i] =
            load_columns<kVector>(source.winners + place.in_rows + offsets[i], place.spacing);
    }
    unsigned wanted = 0;
#pragma unroll
    for (int i = 0; i < kRows * kVector; ++i) {
      if (winners[i / kVector][i % kVector] == rows[i / kVector]) wanted |= 1 << i / kVector;
    }
    load_rows(source.values, place.in_rows, offsets, present & wanted, values, place.spacing);
    if (source.weights) weigh(source);
#pragma unroll
    for (int i = 0; i < kRows * kVector; ++i) {
      if (winners[i / kVector][i % kVector] != rows[i / kVector])
        values[i / kVector][i % kVector] = 0;
    }
  }

 private:
  __device__ __forceinline__ void weigh(const Messages& source) {
#pragma unroll
    for (int i = 0; i < kRows * kVector; ++i) {
      Value& value = values[i / kVector][i % kVector];
      value = source.weighed(value, weights[i / kVector][0]);
    }
  }
};

// A row that one column lane has looked up for its team.
template <class Value>
struct Found {
  uint32_t row = kNone;
  int64_t offset = -1;
  Value weight = 0;  // if the heads share one

  template <class Source>
    requires(!std::is_base_of_v<Messages, Source>)
  __device__ __forceinline__ void find(const Layout& layout, const Grouping& grouping,
                                       const Source&, uint32_t position, bool flat) {
    row = grouping.row_at(position);
    if (row < uint32_t(layout.rows)) offset = layout.row_offset(row, flat);
  }

  __device__ __forceinline__ void find(const Layout& layout, const Grouping& grouping,
                                       const Messages& source, uint32_t position, bool) {
    row = grouping.row_at(position);
    if (row >= uint32_t(layout.rows)) return;
    const int64_t node = source.source[row];
    if (source.weights && source.heads == 1) weight = source.weights.get<Value>(row);
    offset = source.offset_of_node(layout, node);
  }
};

// Calls `take(batch)` with the rows at those turns, in order, and `pause()` after at most 32.
// `batch.rows` is set only if kNeedsRows. kFewRows is for `short_segments`, and promises a flat
// layout.
template <class Value, int kVector, bool kNeedsRows, bool kFewRows = false, class Source,
          class Take, class Pause>
__device__ __forceinline__ void visit_rows(const Layout& layout, const Grouping& grouping,
                                           const Source& source, const Teams& teams,
                                           const Place& place, const Turns& turns, Take take,
                                           Pause pause) {
  Batch<Value, kVector, kFewRows> batch;
  constexpr int kRows = batch.kRows;
  constexpr bool kIsMessages = std::is_base_of_v<Messages, Source>;
  if constexpr (kVector == 1) {
    for (uint32_t done = 0; done < turns.count && place.active; done += kRows) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        batch.rows[i] = done + i < turns.count ? grouping.row_at(turns[done + i]) : kNone;
      }
      batch.present = 0;
#pragma unroll
      for (int i = 0; i < kRows; ++i)
        batch.present |= unsigned{batch.rows[i] < uint32_t(layout.rows)} << i;
      batch.locate(layout, source);
      if constexpr (kIsMessages) {
        if (source.weights) batch.load_weights(source, place);
      }
      batch.load(source, place);
      take(batch);
      pause();
    }
  } else {
    // Finding a row takes up to two loads, one after the other. So each column lane finds a
    // different one, and they pass them around.
    const int lanes = teams.column_lanes(), lane = threadIdx.x & (lanes - 1);
    const auto pass_around = [&](auto found, int from, auto& to) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) to[i] = {__shfl_sync(kAllLanes, found, from + i, lanes)};
    };
    for (uint32_t done = 0; __any_sync(kAllLanes, done < turns.count); done += lanes) {
      Found<Value> found;
      if (done + lane < turns.count)
        found.find(layout, grouping, source, turns[done + lane], kFewRows);
      unsigned present =
          __ballot_sync(kAllLanes, found.offset >= 0) >> (threadIdx.x % kWarp - lane);
      present &= place.active ? kAllLanes >> (kWarp - lanes) : 0;
#pragma unroll 1
      for (int from = 0; __any_sync(kAllLanes, present); from += kRows, present >>= kRows) {
        batch.present = present;
        pass_around(found.offset, from, batch.offsets);
        if (kNeedsRows || std::is_same_v<Source, WinningMessages>)
          pass_around(found.row, from, batch.rows);
        if constexpr (kIsMessages) {
          if (source.heads > 1) {
            pass_around(found.row, from, batch.rows);
            batch.load_weights(source, place);
          } else if (source.weights) {
            pass_around(found.weight, from, batch.weights);
          }
        }
        batch.load(source, place);
        take(batch);
      }
      pause();
    }
  }
}

}  // namespace fastops::scatter
