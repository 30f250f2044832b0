#include "hadamard/passes.h"

#include <algorithm>

#include "core/strategy.h"

namespace fastops::hadamard {
namespace {

constexpr int kLineBits = 5;  // narrower tiles waste memory bandwidth

// Enough transforms for a few warps, with little of the last warp idle. A CPU's product takes up to
// 16 columns at a time.
int transforms_per_tile(int order, int run_bits, Device device) {
  const int size = order << run_bits;
  int count = ceil_div(3 << kWarpTileBits, size);
  if (device == Device::cpu) return round_up(count, max_of(16 >> run_bits, 1));
  while (10 * count * size < 9 * round_up(count * size, 1 << kWarpTileBits) &&
         (count + 1) * size <= 8 << kWarpTileBits) {
    ++count;
  }
  return count;
}

std::vector<Pass> split(const Transform& p, int64_t elements, int tile_bits, Device device) {
  std::vector<Pass> passes;
  int64_t width = p.inner;
  bool base_left = p.has_base;
  for (int left = p.bits; left > 0 || base_left || passes.empty();) {
    Pass pass{.rows = elements / width, .width = width};
    const int width_bits = ceil_log2(width);
    int columns = min_of(width_bits, kLineBits);
    const auto base_fits = [&] {
      return left + columns <= kWarpTileBits && p.order << (left + columns) <= 1 << tile_bits;
    };
    while (base_left && left == 0 && !base_fits()) --columns;
    if (base_left && base_fits()) {
      pass.bits = left, pass.has_base = true, pass.order = p.order;
      // A GPU's product takes four columns, or four rows, at a time.
      const bool pads = device == Device::cuda && p.order % 4;
      pass.column_bits = pads ? max_of(columns, 2 - left) : columns;
      pass.tile_rows = transforms_per_tile(p.order, pass.run_bits(), device) * p.order << left;
      base_left = false;
    } else {
      pass.bits = min_of(left, tile_bits - columns);
      const int size_bits = max_of(pass.bits + columns, kSmallestTileBits);
      pass.column_bits = min_of(width_bits, size_bits - pass.bits);
      pass.tile_rows = 1 << (size_bits - pass.column_bits);
    }
    pass.by_column_tiles = Divisor<int64_t>(ceil_div(width, int64_t{1} << pass.column_bits));
    passes.push_back(pass);
    left -= pass.bits, width <<= pass.bits;
  }
  return passes;
}

// The fewest passes, and for those the smallest tiles, which overlap their phases best.
std::vector<Pass> best_split(const Transform& p, int64_t elements, Tiling tiling) {
  std::vector<Pass> passes = split(p, elements, kSmallestTileBits, tiling.device);
  for (int bits = kSmallestTileBits + 1; bits <= tiling.largest_bits && passes.size() > 1; ++bits) {
    std::vector<Pass> larger = split(p, elements, bits, tiling.device);
    if (larger.size() < passes.size()) passes = std::move(larger);
  }
  return passes;
}

bool needs_between(const Transform& p, Tiling tiling) {
  return traits_of(p.y.dtype).computed_in != p.y.dtype &&
         best_split(p, p.elements, tiling).size() > 1;
}

// As many elements as fit in `bytes`, in equal rounds of whole transforms.
int64_t round_elements(const Transform& p, int64_t bytes) {
  // A round must also start at the first sign.
  const int64_t slab = (p.has_signs ? p.length : int64_t{p.order} << p.bits) * p.inner;
  const int64_t slabs = p.elements / slab;
  const int64_t most = part_size(max_of(bytes / int{sizeof(float)} / slab, 1), 2);
  return ceil_div(slabs, ceil_div(slabs, most)) * slab;
}

}  // namespace

Between take_between(const Transform& p, Tiling tiling, Arena& arena) {
  if (!needs_between(p, tiling)) return {};
  const int64_t elements = round_elements(p, p.scratch_limit - arena.bytes());
  return {arena.take<float>(elements), elements};
}

std::vector<Pass> passes_of(const Transform& p, Tiling tiling, const Between& between,
                            bool backwards) {
  const bool widened = needs_between(p, tiling);
  const int64_t step = widened ? between.elements : p.elements;
  std::vector<Pass> passes;
  for (int64_t first = 0; first < p.elements; first += step) {
    std::vector<Pass> round = best_split(p, min_of(step, p.elements - first), tiling);
    if (backwards) std::ranges::reverse(round);
    const Array y = from_element(p.y, first);
    for (Pass& pass : round) {
      pass.from = pass.to = widened ? Array(between.data, DType::f32) : y;
      pass.scale = 1;
      pass.by_inner = Divisor<int64_t>(p.inner);
      pass.by_length = Divisor<int64_t>(p.length);
    }
    round.front().from = from_element(p.x, first);
    round.back().to = y;
    round.back().scale = p.scale;
    (p.transpose ? round.back().signs_after : round.front().signs_before) = p.signs;
    passes.insert(passes.end(), round.begin(), round.end());
  }
  return passes;
}

}  // namespace fastops::hadamard
