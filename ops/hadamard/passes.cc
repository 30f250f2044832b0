#include "hadamard/passes.h"

namespace fastops::hadamard {
namespace {

constexpr int kLineBits = 5;  // narrower tiles waste memory bandwidth

// Enough transforms for a few warps, with little of the last warp idle.
int transforms_per_tile(int size) {
  int count = ceil_div(3 << kWarpTileBits, size);
  while (10 * count * size < 9 * round_up(count * size, 1 << kWarpTileBits) &&
         (count + 1) * size <= 8 << kWarpTileBits) {
    ++count;
  }
  return count;
}

std::vector<Pass> split(const Transform& p, int64_t elements, int tile_bits) {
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
      pass.column_bits = max_of(columns, 2 - left);  // the product takes four at a time
      const int size = p.order << (left + pass.column_bits);
      pass.tile_rows = transforms_per_tile(size) * p.order << left;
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
std::vector<Pass> best_split(const Transform& p, int64_t elements, int largest_tile_bits) {
  std::vector<Pass> passes = split(p, elements, kSmallestTileBits);
  for (int bits = kSmallestTileBits + 1; bits <= largest_tile_bits && passes.size() > 1; ++bits) {
    std::vector<Pass> larger = split(p, elements, bits);
    if (larger.size() < passes.size()) passes = std::move(larger);
  }
  return passes;
}

Array from_element(const Array& array, int64_t first) {
  return {array.as<char>() + first * size_of(array.dtype), array.dtype};
}

}  // namespace

bool needs_between(const Transform& p, int largest_tile_bits) {
  return traits_of(p.x.dtype).computed_in != p.x.dtype &&
         best_split(p, p.elements, largest_tile_bits).size() > 1;
}

std::vector<Pass> passes_of(const Transform& p, int largest_tile_bits, const Between& between) {
  const bool widened = needs_between(p, largest_tile_bits);
  const int64_t step = widened ? between.elements : p.elements;
  std::vector<Pass> passes;
  for (int64_t first = 0; first < p.elements; first += step) {
    std::vector<Pass> round = best_split(p, min_of(step, p.elements - first), largest_tile_bits);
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
