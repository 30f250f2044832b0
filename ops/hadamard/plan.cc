#include "hadamard/plan.h"

#include <charconv>

#include "core/cpu/parallel.h"
#include "hadamard/base.h"

namespace fastops::hadamard {
namespace {

constexpr int kLineBits = 5;  // narrower tiles waste memory bandwidth
constexpr int kLeastSharedBytes = 64 << 10;

// Enough transforms for a few warps, with little of the last warp idle.
int transforms_per_tile(int size) {
  int count = ceil_div(3 << kWarpTileBits, size);
  while (10 * count * size < 9 * round_up(count * size, 1 << kWarpTileBits) &&
         (count + 1) * size <= 8 << kWarpTileBits) {
    ++count;
  }
  return count;
}

std::vector<Pass> split(const Problem& p, int tile_bits) {
  std::vector<Pass> passes;
  int64_t width = p.inner;
  bool base_left = p.has_base;
  for (int left = p.bits; left > 0 || base_left || passes.empty();) {
    Pass pass{.rows = p.elements / width, .width = width};
    const int width_bits = ceil_log2(width);
    int columns = min_of(width_bits, kLineBits);
    const auto base_fits = [&] {
      return left + columns <= kWarpTileBits && p.order << (left + columns) <= 1 << tile_bits;
    };
    while (base_left && left == 0 && !base_fits()) --columns;
    if (base_left && base_fits()) {
      pass.bits = left, pass.order = p.order;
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

}  // namespace

double parse_scale(const std::string& text) {
  double scale;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), scale);
  require(error == std::errc() && end == text.data() + text.size(), "scale is '", text,
          "'; it must be a number");
  return scale;
}

Problem::Problem(const Call& call) : given_base(call.text("base")) {
  const Tensor& input = call.input("x");
  const int axis = resolve_axis(call.integer("axis"), input.shape, "x");
  x = {input.data, input.dtype};
  y = {call.write("y"), input.dtype};
  signs = {call.read("signs"), input.dtype};
  elements = input.shape.elements();
  length = input.shape[axis];
  inner = input.shape.elements(axis + 1, input.shape.rank());
  const int64_t n = call.integer("block_size") ? call.integer("block_size") : length;
  order = base_order(n, given_base);
  bits = ceil_log2(n / order);
  has_base = order > 1 || !given_base.empty();
  transpose = call.flag("transpose");
  scale = parse_scale(call.text("scale")) / (call.flag("normalize") ? std::sqrt(1.0 * n) : 1.0);
}

std::vector<bool> Problem::base_minus_signs() const {
  const std::string matrix = base_matrix(order, given_base);
  std::vector<bool> minus(order * padded_order());
  for (int k = 0; k < order; ++k) {
    for (int i = 0; i < order; ++i) {
      minus[(i / 4 * order + k) * 4 + i % 4] =
          matrix[transpose ? k * order + i : i * order + k] == '-';
    }
  }
  return minus;
}

int cuda_tile_bits(DType dtype, int shared_bytes) {
  if (dtype == DType::f64) return 13;
  return shared_bytes >= 4 << kLargestTileBits ? kLargestTileBits : kLargestTileBits - 1;
}

std::vector<Pass> plan(const Problem& p, int largest_tile_bits, float* between) {
  // The fewest passes, and for those the smallest tiles, which overlap their phases best.
  std::vector<Pass> passes = split(p, largest_tile_bits);
  for (int tile_bits = largest_tile_bits - 1; tile_bits >= kSmallestTileBits; --tile_bits) {
    std::vector<Pass> smaller = split(p, tile_bits);
    if (smaller.size() <= passes.size()) passes = std::move(smaller);
  }
  for (Pass& pass : passes) {
    pass.from = pass.to = between ? Array(between, DType::f32) : p.y;
    pass.scale = 1;
    pass.by_inner = Divisor<int64_t>(p.inner);
    pass.by_length = Divisor<int64_t>(p.length);
  }
  passes.front().from = p.x;
  passes.back().to = p.y;
  passes.back().scale = p.scale;
  (p.transpose ? passes.back().signs_after : passes.front().signs_before) = p.signs;
  return passes;
}

Buffers::Buffers(Arena& arena, const Problem& p, Device device) {
  const bool cpu = device == Device::cpu;
  const int wide = computed_size_of(p.x.dtype);
  const auto passes =
      plan(p, cpu ? kLargestTileBits : cuda_tile_bits(p.x.dtype, kLeastSharedBytes));
  int64_t tiles = 0;
  for (const Pass& pass : passes) tiles = max_of(tiles, pass.tiles());
  matrix = arena.take<char>(p.has_base ? p.order * p.padded_order() * wide : 0);
  between = arena.take<float>(size_of(p.x.dtype) == 2 && passes.size() > 1 ? p.elements : 0);
  workers = arena.take<char>(cpu ? workers_for(tiles) * kWorkerElements * wide : 0);
}

}  // namespace fastops::hadamard
