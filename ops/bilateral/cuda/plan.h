// How the CUDA kernels cut up a call, and the scratch that they need. Every GPU has the shared
// memory that these plans ask for, so they depend on shapes alone.
#pragma once

#include "bilateral/problem.h"
#include "core/cuda/sort.h"

namespace fastops::bilateral {

// How a pixel reads its nodes, for the output and for every gradient but the grid's.
enum class CudaAccess {
  rgb_table,  // as `table`, with four pixels in a thread's registers
  table,      // from shared memory; wins for many pixels, with few of the table's nodes each
  corners,    // all eight through the caches; serves every call
};

// How a grid's gradient is summed. With all but `atomics`, results repeat.
enum class CudaSums {
  atomics,        // in any order; wins where the pixels are too few to meet often at a node
  rgb_tiles,      // as `tiles`, for RGB with an offset
  quad_tiles,     // as `tiles`, for a plain slice whose channels load as whole quads
  tiles,          // a warp for each tile of a cell; wins on a lattice where cells fill a warp
  sorted,         // pixels are sorted by cell, with a warp for each piece of one; serves every call
  sorted_sparse,  // short pieces get no warp; wins where the sums of all would not fit the scratch
};

// The most pixels that share a table: those of a block.
inline constexpr int kRunPixels = 1024;
// Few pixels that read the grid itself wait for memory, so small blocks spread them over the GPU.
inline constexpr int kSpreadBlock = 64, kFewPixels = 1 << 16;
// Depths whose sums a thread keeps in registers.
inline constexpr int kSlab = 8;
// Sums that a warp leaves for one corner of a tile, or for one piece: 8 nodes of a quad.
inline constexpr int kSums = 32;

// The table of a block's run of pixels.
struct RunShape {
  int pixels;
  // In quads. Neighbours along x are half the banks apart, since one warp often reads both.
  int x_stride;
  int64_t table_quads;
  Divisor<int> by_width, by_height, by_x_nodes, by_node_quads, by_row_quads, by_units;
};

struct CudaPixelPlan {
  CudaAccess access;
  RunShape run;
  int shared_bytes;
};

// Cuts the pixels along x or y into cells (those with the same lower node), and cells into tiles.
// A node takes its sums from the tiles of the cell before it and of its own:
//
//   nodes         0           1           2           3
//   pixels   |....:...........|...........|...........|....|
//   cells    |       0        |     1     |     2     | 3  |
//   tiles    |  0  |  1  | 2  |  3  |  4  |  5  |  6  | 7  | 8 is empty
//
// Pixel i is at position (i + 1/2) * nodes / pixels - 1/2, so cell c begins at the least i with
// 2 * nodes * i >= 2 * pixels * c + pixels - nodes. With aligned corners that is
// (nodes - 1) * i >= (pixels - 1) * c. Both read `divisor * i >= step * c + start`.
struct AxisTiles {
  int nodes, pixels;
  int cell_pixels;                        // at most; but the first cell has half as many again
  int tile, tiles_per_cell, extra_tiles;  // the extra ones are the first cell's
  Divisor<int> by_cell_tiles;
  int64_t step, start;
  Divisor<int64_t> divisor;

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

// Rows of nodes that are summed together, and the rows of tiles that reach them.
struct TileBand {
  int first_node, first_tile;
  Divisor<int> by_nodes, by_tiles;
};

// For pixels on a lattice: a warp sums one quad and one slab over a tile within one cell.
struct Tiling {
  AxisTiles x, y;
  int slabs;
  int lane_bits;   // a warp is 2^lane_bits pixels wide
  int band_nodes;  // all the rows, unless their sums would not fit the scratch
  Divisor<int> by_parts, by_rows, by_slabs, by_x_tiles, by_x_nodes;

  TileBand band_from(int node) const {
    const int nodes = min_of(band_nodes, y.nodes - node), first = y.first_tile(node - 1);
    return {node, first, Divisor<int>(nodes), Divisor<int>(y.first_tile(node + nodes) - first)};
  }
  int64_t warps_in_row(const Sampling& p) const {
    return times(times(p.batch, x.tiles()), times(slabs, p.quads()));
  }
};

// For pixels anywhere: they are sorted by cell, and a warp sums one quad over a piece of a cell.
// A cell's last piece gets no warp if it is shorter than `shortest()`.
struct Pieces {
  int64_t cells;
  int64_t pixels;  // sorted at once: all, unless that would not fit the scratch
  int length_bits, shortest_bits;
  bool slots_by_position;

  FASTOPS_INLINE int length() const { return 1 << length_bits; }
  FASTOPS_INLINE int shortest() const { return 1 << shortest_bits; }
  FASTOPS_INLINE int64_t count_in(int64_t cell_pixels) const {
    return (cell_pixels + length() - shortest()) >> length_bits;
  }
  // The slot for the sums of a cell's first piece, from where its pixels start. Either form leaves
  // enough slots for each cell without a scan: n pieces span at least n * shortest() pixels, and
  // more than (n - 1) * length().
  FASTOPS_INLINE int64_t first_slot(int64_t cell, int64_t start) const {
    return slots_by_position ? start >> shortest_bits : cell + (start >> length_bits);
  }
  FASTOPS_INLINE int64_t slots() const { return first_slot(cells, pixels); }
};

struct CudaSumPlan {
  CudaSums sums;
  Tiling tiling;
  Pieces pieces;

  bool sorts() const { return sums == CudaSums::sorted || sums == CudaSums::sorted_sparse; }
};

CudaPixelPlan plan_pixels_on_gpu(const Sampling& p, bool backward);
CudaSumPlan plan_sums_on_gpu(const Splat& p);

struct TileBuffers {
  char* sums;

  TileBuffers(Arena& arena, const Splat& p, const Tiling& tiling);
};

struct SortBuffers {
  Sorter sorter;
  uint32_t *keys, *order, *starts;
  char* sums;
  char* carried;  // the grids' sums over the earlier sorts, if there are several

  SortBuffers(Arena& arena, const Splat& p, const Pieces& pieces);
};

}  // namespace fastops::bilateral
