// Gives each row its key's values. A team of column lanes writes a few rows.
#include "core/cuda/check.cuh"
#include "core/strategy.h"
#include "scatter/cuda/jobs.cuh"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

enum class GatherStrategy {
  // Rows go in the order of their keys, so each key's values come from memory once, and from the
  // caches after that. Wins on wide rows, whose writes fill whole sectors wherever they land.
  in_key_order,
  in_row_order,
};

constexpr int kRows = 4;

struct Gathering {
  Membership members;
  GatherStrategy strategy;
  Grouping grouping;
  Teams teams;
  Numbering numbering;
  int spacing_bits;  // between a team's rows, so that neighbouring teams have neighbouring ones
  Array values, output;
  const int64_t* arg;
};

template <class Value, int kVector, bool kSelects, bool kFlat>
__global__ void FASTOPS_LAUNCH_BOUNDS(kBlock, kSelects ? 4 : 6)
    gather_rows(const __grid_constant__ Gathering p) {
  const Layout& layout = p.members.layout;
  const int64_t team = thread_index() >> p.teams.column_bits;
  if (team >= p.numbering.teams) return;
  const auto [copy, unit, row_slice] = p.numbering.split(p.teams, team);
  const Place place(layout, p.teams, copy, row_slice);
  if (!place.active) return;

  const uint32_t within = unit % (1 << p.spacing_bits);
  const int64_t first = int64_t{unit - within} * kRows + within;
  const auto position = [&](int i) { return first + (i << p.spacing_bits); };
  uint32_t rows[kRows], keys[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) rows[i] = min_of(position(i), layout.rows - 1);
  if (p.strategy == GatherStrategy::in_key_order) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      keys[i] = p.grouping.keys[rows[i]], rows[i] = p.grouping.order[rows[i]];
    }
  } else {
    int64_t segments[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) segments[i] = p.members.index[rows[i]];
#pragma unroll
    for (int i = 0; i < kRows; ++i) keys[i] = layout.key(rows[i], segments[i]);
  }
  int64_t from[kRows];
  unsigned present = 0;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    present |= unsigned{keys[i] < uint32_t(layout.keys)} << i;
    from[i] = layout.key_offset(keys[i], kFlat);
  }

  Pack<Value, kVector> values[kRows];
  Pack<int64_t, kVector> args[kRows] = {};
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (kSelects && present & 1 << i) args[i] = load_pack<kVector>(p.arg + from[i] + place.in_keys);
  }
  load_rows(p.values, place.in_keys, from, present, values);

#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (position(i) >= layout.rows || rows[i] >= uint32_t(layout.rows)) continue;
    if constexpr (kSelects) {
      const uint32_t along_axis = kFlat ? rows[i] : layout.position(rows[i]);
#pragma unroll
      for (int j = 0; j < kVector; ++j) {
        if (uint32_t(args[i][j]) != along_axis) values[i][j] = 0;
      }
    }
    store_row(p.output, layout.row_offset(rows[i], kFlat) + place.in_rows, values[i]);
  }
}

template <class Value, int kVector, bool kSelects>
auto kernel_for(const Layout& layout) {
  return layout.flat ? gather_rows<Value, kVector, kSelects, true>
                     : gather_rows<Value, kVector, kSelects, false>;
}

}  // namespace

void run_on_cuda(const Gather& p, void*, Stream stream) {
  check(p.check.index, p.check.rule, stream);
  if (!p.output) return;
  const Layout& layout = p.members.layout;
  const GatherStrategy strategy = choose<GatherStrategy>({
      {GatherStrategy::in_key_order, "scatter.cuda.gather_in_key_order",
       p.grouping && p.grouping->order, !layout.is_narrow()},
      {GatherStrategy::in_row_order, "scatter.cuda.gather_in_row_order", true},
  });
  const Teams teams(Teams::vector_for(p.values.dtype, layout.width), layout.width);
  const int spacing_bits = min_of(8 - teams.column_bits, ceil_log2(ceil_div(layout.rows, kRows)));
  const Gathering job{
      .members = p.members,
      .strategy = strategy,
      .grouping = p.grouping.value_or(Grouping{}),
      .teams = teams,
      .numbering = {layout, teams, round_up(ceil_div(layout.rows, kRows), 1 << spacing_bits)},
      .spacing_bits = spacing_bits,
      .values = p.values,
      .output = p.output,
      .arg = p.arg};
  visit_teams(p.values.dtype, teams, [&]<class Value, class Vector>(Value, Vector) {
    launch(p.arg ? kernel_for<Value, Vector::value, true>(layout)
                 : kernel_for<Value, Vector::value, false>(layout),
           grid_for(job.numbering.teams << teams.column_bits), stream, job);
  });
}

}  // namespace fastops::scatter
