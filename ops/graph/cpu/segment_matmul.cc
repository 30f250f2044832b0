// Both products, tile by tile. A few rows times a panel of a few vectors stay in registers.
#include "graph/segment_matmul.h"

#include "core/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::segment_products::FASTOPS_TARGET {
namespace {

using namespace fastops::FASTOPS_TARGET;

constexpr int kRowsAtOnce = 6;
constexpr int kVectors = HWY_MAX_BYTES >= 64 || HWY_ARCH_ARM ? 4 : 2;  // with 32 registers, or 16

template <class A>
HWY_INLINE void copy_run(const Array& array, int64_t at, int64_t count, A* to) {
  const hn::ScalableTag<A> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const A* from = read_run(array, at, count, to);
  if (from == to) return;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
  for (; i < count; ++i) to[i] = from[i];
}

// Runs are too short for the CPU to see the next one coming.
constexpr int kAhead = 4;
HWY_INLINE void prefetch_run(const Array& array, int64_t at, int64_t count) {
  const int bytes = size_of(array.dtype);
  for (int64_t i = 0; i < count * bytes; i += 64) hwy::Prefetch(array.as<char>() + at * bytes + i);
}

template <class A>
struct Tile {
  static constexpr int kLanes = hn::MaxLanes(hn::ScalableTag<A>()), kPanel = kVectors * kLanes;
  static_assert(kCpuTile.rows % kRowsAtOnce == 0 && kCpuTile.columns % kPanel == 0);

  int64_t rows, columns, width;
  A *left, *right, *sums;  // right is [panels, depth, kPanel], and sums [rows, width]

  Tile(const CpuTiles& tiles, int worker, int64_t rows, int64_t columns)
      : rows(min_of(rows, kCpuTile.rows)),
        columns(min_of(columns, kCpuTile.columns)),
        width(round_up(this->columns, kPanel)),
        left(reinterpret_cast<A*>(tiles.memory) + worker * CpuTiles::kEach),
        right(left + CpuTiles::kLeft),
        sums(right + CpuTiles::kRight) {}

  // Row `k` of `depth` comes from the array's elements at `at`.
  void pack_right(const Array& array, int64_t at, int64_t k, int64_t depth) const {
    for (int64_t column = 0; column < columns; column += kPanel) {
      A* to = right + column * depth + k * kPanel;
      const int64_t count = min_of(columns - column, kPanel);
      copy_run(array, at + column, count, to);
      std::fill(to + count, to + kPanel, A{});
    }
  }

  // Element (row, k) of the left factor is at `row_of(row)[k * step]`.
  template <class RowOf>
  void multiply(RowOf row_of, int64_t step, int64_t depth, bool is_first) const {
    for (int64_t column = 0; column < columns; column += kPanel) {
      for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
        const A* from[kRowsAtOnce];
        for (int i = 0; i < kRowsAtOnce; ++i) from[i] = row_of(min_of(row + i, rows - 1));
        add_products(from, step, right + column * depth, depth, sums + row * width + column,
                     is_first);
      }
    }
  }

  HWY_NOINLINE void add_products(const A* const (&from)[kRowsAtOnce], int64_t step, const A* panel,
                                 int64_t depth, A* to, bool is_first) const {
    const hn::ScalableTag<A> d;
    hn::Vec<decltype(d)> totals[kRowsAtOnce * kVectors], factors[kVectors];
    _Pragma("GCC unroll 24") for (auto& total : totals) total = hn::Zero(d);
    for (int64_t at = 0; depth--; at += step, panel += kPanel) {
      FASTOPS_UNROLL for (int v = 0; v < kVectors; ++v) factors[v] =
          hn::Load(d, panel + v * kLanes);
      FASTOPS_UNROLL for (int i = 0; i < kRowsAtOnce; ++i) {
        const auto factor = hn::Set(d, from[i][at]);
        FASTOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          totals[i * kVectors + v] = hn::MulAdd(factor, factors[v], totals[i * kVectors + v]);
        }
      }
    }
    _Pragma("GCC unroll 24") for (int i = 0; i < kRowsAtOnce * kVectors; ++i) {
      A* sum = to + i / kVectors * width + i % kVectors * kLanes;
      hn::Store(is_first ? totals[i] : hn::Add(totals[i], hn::Load(d, sum)), d, sum);
    }
  }

  void clear() const { std::fill_n(sums, rows * width, A{}); }
};

template <class A>
void multiply_tile(const SegmentMatmul& p, const Piece& piece, int64_t column,
                   const Tile<A>& tile) {
  const Array x(p.x, p.dtype), kernels(p.other, p.dtype), output(p.output, p.dtype);
  const int64_t inputs = piece.segment < 0 ? 0 : p.inputs;
  if (inputs == 0) tile.clear();
  for (int64_t done = 0; done < inputs; done += kCpuTile.depth) {
    const int64_t depth = min_of(inputs - done, kCpuTile.depth);
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t at = (piece.segment * inputs + done + k) * p.outputs + column;
      if (k + kAhead < depth) prefetch_run(kernels, at + kAhead * p.outputs, tile.columns);
      tile.pack_right(kernels, at, k, depth);
    }
    for (int64_t row = 0; row < tile.rows; ++row) {
      const auto start = [&](int64_t i) { return p.runs.row_at(piece.begin + i) * inputs + done; };
      if (row + kAhead < tile.rows) prefetch_run(x, start(row + kAhead), depth);
      copy_run(x, start(row), depth, tile.left + row * depth);
    }
    tile.multiply([&](int64_t row) { return tile.left + row * depth; }, 1, depth, done == 0);
  }
  for (int64_t row = 0; row < tile.rows; ++row) {
    const int64_t at = p.runs.row_at(piece.begin + row) * p.outputs + column;
    write_run(output, at, tile.columns, tile.sums + row * tile.width);
  }
}

template <class A>
void sum_tile(const SegmentOuter& p, const PartialSums& partial, const Piece& piece, int64_t row,
              int64_t column, const Tile<A>& tile) {
  const Array x(p.x, p.dtype), y(p.other, p.dtype);
  if (piece.begin == piece.end) tile.clear();
  for (int64_t begin = piece.begin; begin < piece.end; begin += kCpuTile.depth) {
    const int64_t depth = min_of(piece.end - begin, kCpuTile.depth);
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t from = p.runs.row_at(begin + k);
      copy_run(x, from * p.inputs + row, tile.rows, tile.left + k * tile.rows);
      tile.pack_right(y, from * p.outputs + column, k, depth);
    }
    tile.multiply([&](int64_t i) { return tile.left + i; }, tile.rows, depth, begin == piece.begin);
  }
  const Array to = piece.is_whole() ? Array(p.output, p.dtype) : Array(partial.sums, dtype_of<A>());
  const int64_t matrix = piece.is_whole() ? piece.segment : partial.slot(piece.begin, piece.first);
  for (int64_t i = 0; i < tile.rows; ++i) {
    const int64_t at = (matrix * p.inputs + row + i) * p.outputs + column;
    write_run(to, at, tile.columns, tile.sums + i * tile.width);
  }
}

template <class A>
void run_in(const SegmentMatmul& p, Arena& arena, const Threads& threads) {
  const CpuTiles tiles(arena, p);
  const int64_t across = ceil_div(p.outputs, kCpuTile.columns);
  parallel_for(threads, p.runs.pieces(kCpuTile.rows) * across, [&](int64_t task, int worker) {
    Piece piece;
    if (!p.runs.find(task / across, kCpuTile.rows, piece) || piece.begin == piece.end) return;
    const int64_t column = task % across * kCpuTile.columns;
    const Tile<A> tile(tiles, worker, piece.end - piece.begin, p.outputs - column);
    multiply_tile(p, piece, column, tile);
  });
}

template <class A>
void run_in(const SegmentOuter& p, Arena& arena, const Threads& threads) {
  const CpuTiles tiles(arena, p);
  const PartialSums partial(arena, p, Device::cpu);
  const int64_t across = ceil_div(p.outputs, kCpuTile.columns);
  const int64_t each = across * ceil_div(p.inputs, kCpuTile.rows);
  parallel_for(threads, p.runs.pieces(partial.length) * each, [&](int64_t task, int worker) {
    Piece piece;
    if (!p.runs.find(task / each, partial.length, piece) || piece.segment < 0) return;
    const int64_t row = task % each / across * kCpuTile.rows;
    const int64_t column = task % across * kCpuTile.columns;
    sum_tile(p, partial, piece, row, column,
             Tile<A>(tiles, worker, p.inputs - row, p.outputs - column));
  });
  parallel_for(threads, partial.sums ? p.runs.rows / partial.length : 0, [&](int64_t window, int) {
    Piece piece;
    if (!partial.find_long(p.runs, window, piece)) return;
    for (int64_t at = 0; at < p.inputs * p.outputs; ++at) partial.add_up<A>(p, piece, at);
  });
}

}  // namespace

void run(const SegmentMatmul& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  p.dtype == DType::f64 ? run_in<double>(p, arena, threads) : run_in<float>(p, arena, threads);
}

void run(const SegmentOuter& p, void* scratch, const Threads& threads) {
  Arena arena(scratch);
  p.dtype == DType::f64 ? run_in<double>(p, arena, threads) : run_in<float>(p, arena, threads);
}

}  // namespace fastops::segment_products::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
