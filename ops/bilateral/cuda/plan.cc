#include "bilateral/cuda/plan.h"
#include "bilateral/sample.h"
#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

// Leaves room for several blocks on a multiprocessor, so that some load while others compute.
constexpr int kSharedBudget = 40 << 10;
constexpr int kShortestRun = 128;

RunShape run_shape(const Sampling& p, int pixels) {
  const int x_stride = round_up(p.z.nodes * p.quads() + 4, 8) - 4;
  return {.pixels = pixels,
          .x_stride = x_stride,
          .table_quads = p.nodes_under(pixels) * x_stride,
          .by_width = Divisor<int>(p.width),
          .by_height = Divisor<int>(p.height),
          .by_x_nodes = Divisor<int>(p.x.nodes),
          .by_node_quads = Divisor<int>(p.z.nodes * p.quads()),
          .by_row_quads = Divisor<int>(p.row_quads),
          .by_units = Divisor<int>(output_units(p))};
}

int64_t shared_bytes(const Sampling& p, const RunShape& run, int64_t pixel_bytes) {
  return run.table_quads * 4 * computed_size_of(p.dtype) + run.pixels * pixel_bytes;
}

// The bytes that a warp leaves for one piece, or for one corner of a tile.
int64_t sum_bytes(const Sampling& p) { return kSums * computed_size_of(p.dtype); }

int cell_pixels(const Sampling& p, const Axis& axis, int pixels) {
  return ceil_div(pixels, max_of(axis.nodes - p.align_corners, 1));
}

AxisTiles cut_axis(const Sampling& p, const Axis& axis, int pixels, int tile) {
  const bool align = p.align_corners;
  const int in_cell = cell_pixels(p, axis, pixels), tiles_per_cell = ceil_div(in_cell, tile);
  AxisTiles cut{.nodes = axis.nodes,
                .pixels = pixels,
                .cell_pixels = in_cell,
                .tile = tile,
                .tiles_per_cell = tiles_per_cell,
                .by_cell_tiles = Divisor<int>(tiles_per_cell),
                .step = align ? pixels - 1 : 2 * int64_t{pixels},
                .start = align ? 0 : pixels - axis.nodes,
                .divisor = Divisor<int64_t>(align ? axis.nodes - 1 : 2 * int64_t{axis.nodes})};
  cut.extra_tiles = max_of(ceil_div(cut.begin(1), tile) - tiles_per_cell, 0);
  return cut;
}

// Takes a lattice that is not empty.
Tiling tiling_of(const Splat& p) {
  const int across = cell_pixels(p, p.x, p.width), down = cell_pixels(p, p.y, p.height);
  // The widest warp that leaves at most a ninth of its lanes idle.
  int lane_bits = 5;
  while (lane_bits > 3 && 8 * int64_t{round_up(across, 1 << lane_bits)} > 9 * int64_t{across}) {
    --lane_bits;
  }
  const int tallest = part_size(64 << (5 - lane_bits), 5), slabs = ceil_div(p.z.nodes, kSlab);
  const AxisTiles x = cut_axis(p, p.x, p.width, 1 << lane_bits);
  const AxisTiles y = cut_axis(p, p.y, p.height, ceil_div(down, ceil_div(down, tallest)));
  Tiling tiling{.x = x,
                .y = y,
                .slabs = slabs,
                .lane_bits = lane_bits,
                .band_nodes = y.nodes,
                .by_parts = Divisor<int>(p.row_quads),
                .by_rows = Divisor<int>(p.rows),
                .by_slabs = Divisor<int>(slabs),
                .by_x_tiles = Divisor<int>(x.tiles()),
                .by_x_nodes = Divisor<int>(x.nodes)};
  // A band of n rows of nodes takes the tiles of n + 1 rows of cells.
  const int64_t rows = p.scratch_limit / max_of(tiling.warps_in_row(p) * 4 * sum_bytes(p), 1);
  if (rows < y.tiles())
    tiling.band_nodes = max_of((rows - y.extra_tiles) / y.tiles_per_cell - 1, 1);
  tiling.band_nodes = part_size(tiling.band_nodes, 2);
  return tiling;
}

// Otherwise tiles are mostly empty, or finding a grid's items takes longer than summing them.
bool tiles_are_full(const Splat& p, const Tiling& tiling) {
  return tiling.slabs <= 8 && tiling.x.cell_pixels >= 4 &&
         int64_t{tiling.x.cell_pixels} * tiling.y.cell_pixels >= 32 * tiling.slabs &&
         (!p.has_bank || p.batch <= 256);
}

Pieces all_pieces(const Splat& p, int64_t pixels) {
  const int64_t cells = p.grids * p.nodes();
  return {cells, pixels, static_cast<int>(part_size(10, 6)), 0, pixels <= cells};
}

// The scratch without the pieces' sums.
int64_t sort_bytes(const Splat& p, const Pieces& pieces) {
  return bytes_of<SortBuffers>(p, pieces) - pieces.slots() * p.quads() * sum_bytes(p);
}

// As few sorts as leave the sums some room. More would not help where the nodes fill the scratch.
Pieces fitting_pieces(const Splat& p) {
  for (int sorts = part_size(1, 3); sorts <= 8; ++sorts) {
    const Pieces pieces = all_pieces(p, ceil_div(p.pixels, sorts));
    if (sort_bytes(p, pieces) <= p.scratch_limit - p.scratch_limit / 16) return pieces;
  }
  return all_pieces(p, p.pixels);
}

// Leaves out as few pieces as it takes to need at most `slots`, and all that cannot fill a warp.
Pieces long_pieces(Pieces pieces, int64_t slots) {
  pieces.slots_by_position = true;
  pieces.shortest_bits = part_size(5, 2);
  while (pieces.slots() > slots && pieces.shortest() < pieces.length()) ++pieces.shortest_bits;
  return pieces;
}

}  // namespace

CudaPixelPlan plan_pixels_on_gpu(const Sampling& p, bool backward) {
  // What a kernel keeps of each pixel in shared memory, beside the table.
  const int64_t rgb_bytes = 3 * computed_size_of(p.dtype);
  const int64_t any_bytes =
      size_of(p.dtype) * (int64_t{1} + p.inputs + (backward || p.apply ? p.outputs : 0));
  const auto fits = [&](int pixels, int64_t pixel_bytes) {
    return p.allows_table() && shared_bytes(p, run_shape(p, pixels), pixel_bytes) <= kSharedBudget;
  };
  const bool repays_table =
      p.pixels >= kFewPixels && p.table_nodes_per_pixel() <= (p.rgb() ? 1.5 : 3);
  const CudaAccess access = choose<CudaAccess>({
      {CudaAccess::rgb_table, "bilateral.cuda.rgb_table", p.rgb() && fits(kShortestRun, rgb_bytes),
       repays_table},
      {CudaAccess::table, "bilateral.cuda.table", p.has_guide && fits(kShortestRun, any_bytes),
       repays_table},
      {CudaAccess::corners, "bilateral.cuda.corners", true},
  });
  if (access == CudaAccess::corners) return {access};

  const int64_t pixel_bytes = access == CudaAccess::rgb_table ? rgb_bytes : any_bytes;
  int pixels = part_size(kRunPixels, kShortestRun);
  while (!fits(pixels, pixel_bytes)) pixels /= 2;
  const RunShape run = run_shape(p, pixels);
  return {access, run, static_cast<int>(shared_bytes(p, run, pixel_bytes))};
}

CudaSumPlan plan_sums_on_gpu(const Splat& p) {
  // The sort's own buffers may take all of the limit; the sums then still need some room.
  const Pieces all = fitting_pieces(p);
  const int64_t slot_bytes = max_of(p.quads(), 1) * sum_bytes(p);
  const int64_t slots =
      max_of(p.scratch_limit - sort_bytes(p, all), p.scratch_limit / 16) / slot_bytes;
  const Pieces only_long = long_pieces(all, slots);
  const bool all_fit = all.slots() <= max_of(slots, only_long.slots());
  const int64_t sorted_bytes = bytes_of<SortBuffers>(p, all_fit ? all : only_long);

  const bool lattice = !p.has_coords && !p.derivative && p.pixels > 0;
  const Tiling tiling = lattice ? tiling_of(p) : Tiling{};
  // Offsets within a tile are 32-bit.
  const bool tiles =
      lattice && int64_t{tiling.y.tile} * p.width <= INT32_MAX / (1 + p.inputs + p.outputs);
  const bool tiles_win = tiles && tiles_are_full(p, tiling) &&
                         bytes_of<TileBuffers>(p, tiling) <= max_of(p.scratch_limit, sorted_bytes);
  const bool whole_quads = !p.apply && p.columns % 4 == 0;
  // A warp's tile and slab cost as much as the atomics of this many pixels.
  const double per_tile = p.columns % 4 == 0 ? 32 : 18;
  const bool few =
      tiles && p.pixels < per_tile * p.batch * tiling.x.tiles() * tiling.y.tiles() * tiling.slabs;
  const bool atomics_win = tiles_win ? few : few || p.pixels <= max_of(2 * all.cells, kFewPixels);
  const CudaSums sums = choose<CudaSums>({
      {CudaSums::atomics, "bilateral.cuda.atomics", !p.deterministic && size_of(p.dtype) >= 4,
       atomics_win},
      {CudaSums::rgb_tiles, "bilateral.cuda.rgb_tiles", tiles && p.rgb(), tiles_win},
      {CudaSums::quad_tiles, "bilateral.cuda.quad_tiles", tiles && whole_quads, tiles_win},
      {CudaSums::tiles, "bilateral.cuda.tiles", tiles && p.has_guide, tiles_win},
      {CudaSums::sorted, "bilateral.cuda.sorted", true, all_fit},
      {CudaSums::sorted_sparse, "bilateral.cuda.sorted_sparse", true},
  });
  return {sums, tiling, sums == CudaSums::sorted_sparse ? only_long : all};
}

TileBuffers::TileBuffers(Arena& arena, const Splat& p, const Tiling& tiling) {
  const int rows = tiling.y.first_tile(min_of(tiling.band_nodes + 1, tiling.y.nodes));
  sums = arena.take<char>(times(times(tiling.warps_in_row(p), rows), 4 * sum_bytes(p)));
}

SortBuffers::SortBuffers(Arena& arena, const Splat& p, const Pieces& pieces)
    : sorter(arena, pieces.pixels),
      keys(arena.take<uint32_t>(pieces.pixels)),
      order(arena.take<uint32_t>(pieces.pixels)),
      starts(arena.take<uint32_t>(pieces.cells + 1)),
      sums(arena.take<char>(times(times(pieces.slots(), p.quads()), sum_bytes(p)))),
      carried(arena.take<char>(pieces.pixels < p.pixels
                                   ? times(pieces.cells, p.channels * computed_size_of(p.dtype))
                                   : 0)) {}

}  // namespace fastops::bilateral
