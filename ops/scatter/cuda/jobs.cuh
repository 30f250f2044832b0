// What each team does: which positions of the grouped rows it takes, for which columns.
//
// Under `cut_segments`, pieces start at multiples of their length L. A segment's own team takes it
// up to the first multiple that is at least L past its start, the *cut*. What is left goes to the
// teams of the pieces, so that no team has 2 L rows:
//
//   positions   0       L       2L      3L      4L
//   segment        [------------|-------|-------|--)
//   taken by        its team     piece 2 piece 3 piece 4
//
// Under `sorted_tiles` a piece is a tile, and a segment is cut at the first multiple past its
// start.
//
// Piece p has two slots for Partials: 2 p for what precedes a cut at its start, and 2 p + 1 for its
// own rows. The join merges them in the team of the first piece, here piece 2.
#pragma once

#include "scatter/cuda/team.cuh"

namespace fastops::scatter {

struct Range {
  uint32_t begin = 0, end = 0;
};

struct Job {
  enum Kind { none, whole, before_cut, piece };
  Kind kind = none;
  uint32_t key = 0;
  Range range;
};

// Numbers the teams of a launch: by copy, then segment or piece, then slice of a row.
struct Numbering {
  Divisor<int64_t> by_units;
  int64_t teams;
  bool simple;  // one copy and one slice

  Numbering(const Layout& layout, const Teams& shape, int64_t units)
      : by_units(units),
        teams(units * layout.copies * shape.row_slices()),
        simple(layout.copies * shape.row_slices() == 1) {}

  struct Parts {
    int64_t copy;
    uint32_t unit;
    int64_t row_slice;
  };
  __device__ __forceinline__ Parts split(const Teams& shape, int64_t team) const {
    if (simple) return {0, uint32_t(team), 0};
    const int64_t line = shape.by_row_slices.quotient(team), copy = by_units.quotient(line);
    return {copy, uint32_t(line - copy * by_units.value), team - line * shape.row_slices()};
  }
};

struct Traversal {
  Layout layout;
  Grouping grouping;
  Bounds bounds;
  bool cuts;
  int piece_bits;
  uint32_t least_before_cut;
  int64_t slot_vectors;
  uint32_t* owners;  // the key that each piece holds rows of, or kNone; for the join

  Traversal(const Layout& layout, const Grouping& grouping, const CudaPlan& plan, uint32_t* owners)
      : layout(layout),
        grouping(grouping),
        bounds(plan.bounds),
        cuts(plan.pieces > 0),
        piece_bits(plan.piece_bits),
        least_before_cut(plan.strategy == CudaStrategy::sorted_tiles ? 1 : 1 << piece_bits),
        slot_vectors(layout.copies * plan.teams.row_vectors),
        owners(owners) {}

  // Keys or rows: what the teams of the segments are numbered by.
  int64_t units() const { return bounds == Bounds::offsets ? layout.keys : layout.rows; }

  __device__ __forceinline__ Job segment_job(uint32_t unit) const {
    Job job{Job::whole, unit};
    if (bounds == Bounds::runs) {
      job.key = grouping.keys[unit];
      if (job.key >= layout.keys || (unit > 0 && grouping.keys[unit - 1] == job.key)) return {};
      job.range = {unit, unit + run_length(unit, 1)};
    } else {
      job.range = range_at_offsets(unit);
    }
    if (const int64_t cut = cut_of(job.range); cuts && cut < job.range.end) {
      job.kind = Job::before_cut, job.range.end = cut;
    }
    return job;
  }

  // The segment that piece `number` belongs to, if it is past that segment's cut. Most pieces can
  // tell from two keys that they have none.
  __device__ __forceinline__ Job segment_of_piece(uint32_t number) const {
    if (number == 0) return {};
    const uint32_t start = number << piece_bits, key = grouping.keys[start];
    if (key != grouping.keys[start - least_before_cut] || key >= layout.keys) return {};
    const Range range = range_of(key, start);
    if (start < cut_of(range) || start >= range.end) return {};
    return {Job::piece, key, range};
  }

  // `position` is one of the key's.
  __device__ __forceinline__ Range range_of(uint32_t key, uint32_t position) const {
    if (bounds == Bounds::offsets) return range_at_offsets(key);
    return {position + 1 - run_length(position, -1), position + run_length(position, 1)};
  }

  __device__ __forceinline__ Range rows_of_piece(uint32_t number, Range segment) const {
    return {number << piece_bits,
            uint32_t(min_of((number + int64_t{1}) << piece_bits, segment.end))};
  }

  __device__ __forceinline__ int64_t cut_of(Range segment) const {
    return (segment.begin + (int64_t{1} << piece_bits) + least_before_cut - 1) >> piece_bits
                                                                                      << piece_bits;
  }
  __device__ __forceinline__ uint32_t first_piece_of(Range segment) const {
    return cut_of(segment) >> piece_bits;
  }
  __device__ __forceinline__ int64_t slot(uint32_t piece, bool own, const Place& place) const {
    return (2 * int64_t{piece} + own) * slot_vectors + place.vector;
  }

  __device__ __forceinline__ Range range_at_offsets(uint32_t key) const {
    const int64_t begin = grouping.offsets[key], end = grouping.offsets[key + 1];
    return {uint32_t(clamp(begin, 0, clamp(end, 0, layout.rows))),
            uint32_t(clamp(end, 0, layout.rows))};
  }

 private:
  // How many equal keys there are from `start` on, in that direction. Steps double, then halve.
  __device__ __noinline__ uint32_t run_length(uint32_t start, int direction) const {
    const int64_t room = direction > 0 ? layout.rows - start : start + int64_t{1};
    const uint32_t* keys = grouping.keys + start;
    int64_t reach = 1;
    while (reach < room && keys[direction * reach] == keys[0]) reach *= 2;
    const int64_t equal = reach / 2 + 1;
    return equal + first_where(min_of(reach, room) - equal,
                               [&](int64_t i) { return keys[direction * (equal + i)] != keys[0]; });
  }
};

}  // namespace fastops::scatter
