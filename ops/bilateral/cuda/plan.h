// How the CUDA kernels sum the grid's gradient, and the scratch that they need.
#pragma once

#include "bilateral/problem.h"
#include "core/cuda/sort.h"

namespace fastops::bilateral {

// Depths whose sums a thread keeps in registers.
inline constexpr int kSlab = 8;
// Sums that a warp leaves for one corner of a tile, or for one piece: 8 nodes of a quad.
inline constexpr int kSums = 32;

// Cuts the pixels along x or y into cells (those with the same lower node), and cells into tiles.
struct Cuts {
  int nodes, pixels;
  int typical;                            // pixels in a cell; the first has half as many again
  int tile, tiles_per_cell, extra_tiles;  // the extra ones are the first cell's
  Divisor<int> by_cell_tiles;
  int64_t step, start;
  Divisor<int64_t> divisor;

  Cuts(const Axis& axis, int pixels, bool align)
      : nodes(axis.nodes),
        pixels(pixels),
        typical(ceil_div(pixels, max_of(nodes - align, 1))),
        step(align ? pixels - 1 : 2 * int64_t{pixels}),
        start(align ? 0 : pixels - nodes),
        divisor(align ? nodes - 1 : 2 * int64_t{nodes}) {}

  void set_tile(int size) {
    tile = max_of(size, 1);
    tiles_per_cell = ceil_div(typical, tile);
    extra_tiles = max_of(ceil_div(begin(1), tile) - tiles_per_cell, 0);
    by_cell_tiles = Divisor<int>(tiles_per_cell);
  }

  FASTOPS_INLINE int begin(int cell) const {
    if (cell == 0) return 0;
    if (cell >= nodes) return pixels;
    if (step == 0) return pixels;  // one aligned pixel reads node 0
    return divisor.quotient(max_of(cell * step + start + divisor.value - 1, 0));
  }
  FASTOPS_INLINE int first_tile(int cell) const {
    return cell > 0 ? extra_tiles + cell * tiles_per_cell : 0;
  }
  FASTOPS_INLINE int tiles() const { return first_tile(nodes); }

  struct Span {
    int cell, begin, end;
  };
  // A cell's last tiles may be empty.
  FASTOPS_INLINE Span span(int number) const {
    const int cell = by_cell_tiles.quotient(max_of(number - extra_tiles, 0));
    const int first = begin(cell) + (number - first_tile(cell)) * tile;
    return {cell, first, min_of(first + tile, begin(cell + 1))};
  }
};

// For pixels on a lattice: a warp sums one quad and one slab over a tile within one cell.
struct Tiling {
  Cuts x, y;
  int slabs;
  int lane_bits;  // a warp is 2^lane_bits pixels wide
  Divisor<int> by_parts, by_rows, by_slabs, by_x_tiles, by_y_tiles, by_x_nodes, by_y_nodes;

  explicit Tiling(const Problem& p)
      : x(p.x, p.width, p.align_corners),
        y(p.y, p.height, p.align_corners),
        slabs(ceil_div(p.z.nodes, kSlab)) {
    lane_bits = 5;
    while (lane_bits > 3 && 8 * round_up(x.typical, 1 << lane_bits) > 9 * int64_t{x.typical}) {
      --lane_bits;
    }
    x.set_tile(1 << lane_bits);
    const int tallest = 64 << (5 - lane_bits);
    y.set_tile(ceil_div(y.typical, max_of(ceil_div(y.typical, tallest), 1)));
    by_parts = Divisor<int>(p.row_quads), by_rows = Divisor<int>(p.rows),
    by_slabs = Divisor<int>(slabs);
    by_x_tiles = Divisor<int>(x.tiles()), by_y_tiles = Divisor<int>(y.tiles());
    by_x_nodes = Divisor<int>(x.nodes), by_y_nodes = Divisor<int>(y.nodes);
  }

  // Otherwise tiles are mostly empty, finding a grid's items takes longer than summing them, or
  // offsets within a tile pass 32 bits.
  bool suits(const Problem& p) const {
    return !p.coords && !p.derivative && slabs <= 8 && x.typical >= 4 &&
           int64_t{x.typical} * y.typical >= 32 * slabs && (!p.grid_index || p.batch <= 256) &&
           int64_t{y.tile} * p.width <= INT32_MAX / (1 + p.inputs + p.outputs);
  }

  int64_t warps(const Problem& p) const {
    return times(times(p.batch, y.tiles()), times(x.tiles(), slabs * p.quads()));
  }
};

// For pixels anywhere: they are sorted by cell, and a warp sums one quad over a piece of a cell.
struct Pieces {
  static constexpr int kPixels = 1024;
  int64_t cells, pixels;

  explicit Pieces(const Problem& p) : cells(p.grids * p.nodes()), pixels(p.pixels) {}

  // The slot of a cell's first piece, from where its pixels start. This leaves enough slots for
  // each cell without a scan.
  FASTOPS_INLINE int64_t first_slot(int64_t cell, int64_t start) const {
    return pixels <= cells ? start : cell + start / kPixels;
  }
  FASTOPS_INLINE int64_t slots() const { return first_slot(cells, pixels); }
};

struct CudaBuffers {
  Tiling tiling;
  Pieces pieces;
  bool tiled, sorted;
  Sorter sorter;
  uint32_t *keys, *order, *starts;
  char* sums;

  CudaBuffers(Arena& arena, const Problem& p)
      : tiling(p),
        pieces(p),
        tiled(p.is_backward && tiling.suits(p)),
        sorted(p.is_backward && !tiled),
        sorter(arena, sorted ? p.pixels : 0),
        keys(arena.take<uint32_t>(sorter.count)),
        order(arena.take<uint32_t>(sorter.count)),
        starts(arena.take<uint32_t>(sorted ? pieces.cells + 1 : 0)) {
    const int64_t groups = tiled ? 4 * tiling.warps(p) : sorted ? pieces.slots() * p.quads() : 0;
    sums = arena.take<char>(times(groups, kSums * computed_size_of(p.dtype)));
  }
};

// Forward, the output; backward, every gradient but the grid's.
void run_pixels(const Problem& p, Stream stream);
void splat_tiles(const Problem& p, const CudaBuffers& buffers, Stream stream);
void splat_sorted(const Problem& p, const CudaBuffers& buffers, Stream stream);

}  // namespace fastops::bilateral
