// A team writes a few rows. Wide rows go in the order of their keys when that is known, so that
// each key's entry comes from memory once and from the caches after that.
#include "scatter/cuda/team.cuh"

namespace fastops::scatter {
namespace {

constexpr int kRows = 4;

enum class Mode { copy, select, softmax };

// `kFlat` is `layout.flat`.
template <class A, int kVector, Mode kMode, bool kFlat>
__global__ void __launch_bounds__(kThreads, kMode == Mode::copy ? 6 : 4)
    spread_rows(const __grid_constant__ Problem p, const __grid_constant__ Teams teams,
                bool by_keys) {
  const Layout& layout = p.layout;
  const Place place(layout, teams);
  if (!place.active) return;
  uint32_t rows[kRows], keys[kRows];
  const int64_t first = place.tile * kRows * teams.per_block() + place.team;
  const auto position = [&](int i) {
    return uint32_t(min_of(first + i * teams.per_block(), layout.rows - 1));
  };
  if (by_keys) {
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      rows[i] = p.grouping.order[position(i)], keys[i] = p.grouping.keys[position(i)];
  } else {
    int64_t segments[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) rows[i] = position(i), segments[i] = p.index[rows[i]];
#pragma unroll
    for (int i = 0; i < kRows; ++i) keys[i] = layout.key(rows[i], segments[i]);
  }
  int64_t from[kRows], to[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const bool exists =
        first + i * teams.per_block() < layout.rows && rows[i] < uint32_t(layout.rows);
    to[i] = exists ? layout.row_offset(rows[i], kFlat) : -1;
    from[i] = keys[i] < uint32_t(layout.keys) ? layout.key_offset(keys[i], kFlat) : -1;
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
    const uint32_t along_axis = kFlat || kMode != Mode::select ? rows[i] : layout.position(rows[i]);
#pragma unroll
    for (int j = 0; j < kVector; ++j) {
      A& value = values[i][j];
      if constexpr (kMode == Mode::select) {
        if (uint32_t(args[i][j]) != along_axis) value = 0;
      } else if constexpr (kMode == Mode::softmax) {
        value = from[i] < 0 ? -A(INFINITY) : src[i][j] - value - log_sums[i][j];
        if (!p.log) value = std::exp(value);
      }
    }
    store_row(p.spread, to[i] + place.in_rows, values[i]);
  }
}

template <class A, int kVector, Mode kMode>
auto kernel_for(const Problem& p) {
  return p.layout.flat ? spread_rows<A, kVector, kMode, true>
                       : spread_rows<A, kVector, kMode, false>;
}

}  // namespace

void spread(const Problem& p, Stream stream) {
  if (!p.spread) return;
  const Teams teams(p);
  visit_teams(p.dtype, teams, [&]<class A, class Vector>(A, Vector) {
    auto kernel = p.arg ? kernel_for<A, Vector::value, Mode::select>(p)
                        : kernel_for<A, Vector::value, Mode::copy>(p);
    if constexpr (std::is_floating_point_v<A>) {
      if (p.is_softmax) kernel = kernel_for<A, Vector::value, Mode::softmax>(p);
    }
    launch(kernel, {ceil_div(p.layout.rows, teams.per_block() * kRows) * teams.slices(), kThreads},
           stream, p, teams, p.wide() && p.grouping && p.grouping.order);
  });
}

}  // namespace fastops::scatter
