// A team writes a few rows. Wide rows go in the order of their keys when that is known, so that
// each key's entry comes from memory once and from the caches after that.
#include "scatter/cuda/team.cuh"

namespace fastops::scatter {
namespace {

constexpr int kRows = 4;

enum class Mode { copy, select, softmax };

template <class A, int kVector, Mode kMode>
__global__ void __launch_bounds__(kThreads)
    spread_rows(const __grid_constant__ Problem p, const __grid_constant__ Teams teams,
                bool by_keys) {
  const Layout& layout = p.layout;
  const Place place(layout, teams);
  if (!place.active) return;
  uint32_t rows[kRows];
  int64_t segments[kRows], from[kRows], to[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int64_t at = (place.tile * kRows + i) * teams.per_block() + place.team;
    rows[i] = kNone, segments[i] = -1;
    if (at >= layout.rows) continue;
    rows[i] = by_keys ? p.grouping.order[at] : at;
    segments[i] = by_keys ? p.grouping.keys[at] : p.index[at];
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const uint32_t key = by_keys ? segments[i] : layout.key(rows[i], segments[i]);
    to[i] = rows[i] < layout.rows ? layout.row_offset(rows[i]) : -1;
    from[i] = key < layout.keys ? layout.key_offset(key) : -1;
  }

  Pack<A, kVector> values[kRows], src[kRows], log_sums[kRows];
  Pack<int64_t, kVector> args[kRows];
  if constexpr (kMode == Mode::softmax) load_rows(p.src, place.in_rows, to, src);
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    log_sums[i] = {}, args[i] = {};
    if (from[i] < 0) continue;
    const int64_t at = from[i] + place.in_keys;
    if constexpr (kMode == Mode::select) args[i] = load_pack<kVector>(p.arg + at);
    if constexpr (kMode == Mode::softmax) log_sums[i] = load_pack<kVector>(p.log_sums.as<A>() + at);
  }
  load_rows(p.reduced, place.in_keys, from, values);

#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (to[i] < 0) continue;
#pragma unroll
    for (int j = 0; j < kVector; ++j) {
      A& value = values[i][j];
      if constexpr (kMode == Mode::select) {
        if (args[i][j] != layout.position(rows[i])) value = 0;
      } else if constexpr (kMode == Mode::softmax) {
        value = from[i] < 0 ? -A(INFINITY) : src[i][j] - value - log_sums[i][j];
        if (!p.log) value = std::exp(value);
      }
    }
    store_row(p.spread, to[i] + place.in_rows, values[i]);
  }
}

}  // namespace

void spread(const Problem& p, Stream stream) {
  if (!p.spread) return;
  const Teams teams(p);
  visit_teams(p.dtype, teams, [&]<class A, class Vector>(A, Vector) {
    auto kernel = p.arg ? spread_rows<A, Vector::value, Mode::select>
                        : spread_rows<A, Vector::value, Mode::copy>;
    if constexpr (std::is_floating_point_v<A>) {
      if (p.is_softmax) kernel = spread_rows<A, Vector::value, Mode::softmax>;
    }
    launch(kernel, {ceil_div(p.layout.rows, teams.per_block() * kRows) * teams.slices(), kThreads},
           stream, p, teams, p.wide() && p.grouping && p.grouping.order);
  });
}

}  // namespace fastops::scatter
