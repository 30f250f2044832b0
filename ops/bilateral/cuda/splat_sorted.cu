// The grid's gradient for pixels anywhere. Sorting them by cell avoids atomics, which would not
// repeat and would crawl when a crop puts every pixel in a few cells.
#include "bilateral/cuda/sums.cuh"

namespace fastops::bilateral {
namespace {

// A cell is named by its lowest node. Pixels with no grid go last.
template <class T>
__global__ void find_cells(const __grid_constant__ Problem p, Sorter sorter) {
  const int64_t pixel = thread_index();
  if (pixel >= p.pixels) return;
  const Located<T> located(p, pixel);
  sorter.keys[pixel] =
      located.grid < 0 ? p.grids * p.nodes() : located.grid * p.nodes() + located.node(0);
  sorter.positions[pixel] = pixel;
}

__global__ void find_starts(Pieces pieces, const uint32_t* keys, uint32_t* starts) {
  const int64_t cell = thread_index();
  if (cell > pieces.cells) return;
  starts[cell] = first_where(pieces.pixels, [&](int64_t at) { return keys[at] >= cell; });
}

// A warp takes one quad of one piece. Each lane sums all eight corners for its pixels.
template <class T>
__global__ void __launch_bounds__(kSumWarps* kWarp)
    sum_pieces(const __grid_constant__ Problem p, Pieces pieces, const uint32_t* order,
               const uint32_t* starts, Computed<T>* sums) {
  using A = Computed<T>;
  __shared__ Transposer<A> transposers[kSumWarps];
  const int64_t warp = thread_index() / kWarp, slot = warp / p.quads();
  const int lane = threadIdx.x % kWarp, quad = warp % p.quads();
  if (slot >= pieces.slots()) return;
  const int64_t cell = first_where(pieces.cells - 1, [&](int64_t at) {
    return pieces.first_slot(at + 1, starts[at + 1]) > slot;
  });
  const int64_t start = starts[cell];
  const int64_t begin = start + (slot - pieces.first_slot(cell, start)) * Pieces::kPixels;
  const int64_t end = min_of(begin + Pieces::kPixels, starts[cell + 1]);
  if (begin >= end) return;

  Quad<A> totals[8] = {};
  for (int64_t at = begin + lane; at < end; at += kWarp) {
    const int64_t pixel = order[at];
    const Located<T> located(p, pixel);
    const Quad<A> grad = matrix_grad(p, pixel_in<T>(p.input, pixel, p.inputs),
                                     pixel_in<T>(p.backprop, pixel, p.outputs), quad / p.row_quads,
                                     quad % p.row_quads);
#pragma unroll
    for (int c = 0; c < kSums; ++c) totals[c / 4][c % 4] += located.weight(c / 4) * grad[c % 4];
  }
  Transposer<A>& transposer = transposers[threadIdx.x / kWarp];
  transposer.put(totals);
  A total = 0;
  for (int from = 0; from < kWarp; ++from) total += transposer.get(from);
  sums[warp * kSums + lane] = total;
}

// A thread adds up one channel of one node, from the pieces of the eight cells around it.
template <class T>
__global__ void add_pieces(const __grid_constant__ Problem p, Pieces pieces, const uint32_t* starts,
                           const Computed<T>* sums) {
  const int64_t node = thread_index() / (4 * p.quads());
  const int quad = thread_index() / 4 % p.quads(), lane = threadIdx.x % 4;
  if (node >= pieces.cells) return;
  const int within = node % p.nodes(), column = within / p.z.nodes;
  // There is no cell below node 0.
  const int missing =
      (column < p.x.nodes) * 4 + (column % p.x.nodes == 0) * 2 + (within % p.z.nodes == 0);
  double total = 0;
  for (int corner = 0; corner < 8; ++corner) {
    if (corner & missing) continue;
    const int64_t cell = node - (corner / 4 * p.x.nodes + corner / 2 % 2) * p.z.nodes - corner % 2;
    const int64_t start = starts[cell], count = ceil_div(starts[cell + 1] - start, Pieces::kPixels);
    const Computed<T>* first =
        sums + (pieces.first_slot(cell, start) * p.quads() + quad) * kSums + corner * 4 + lane;
#pragma unroll 4
    for (int64_t piece = 0; piece < count; ++piece) total += first[piece * p.quads() * kSums];
  }
  store_sum<T>(p, node, quad / p.row_quads, quad % p.row_quads * 4 + lane, total);
}

}  // namespace

void splat_sorted(const Problem& p, const CudaBuffers& b, Stream stream) {
  const Pieces& pieces = b.pieces;
  require(p.pixels <= UINT32_MAX && pieces.cells < UINT32_MAX, "this gradient sorts ", p.pixels,
          " pixels into ", pieces.cells, " cells; each number must be below 2^32 on a GPU");
  visit_float(p.dtype, [&](auto tag) {
    using T = decltype(tag);
    auto* sums = reinterpret_cast<Computed<T>*>(b.sums);
    launch(find_cells<T>, grid_for(p.pixels), stream, p, b.sorter);
    b.sorter.sort(pieces.cells, b.keys, b.order, stream);
    launch(find_starts, grid_for(pieces.cells + 1), stream, pieces, b.keys, b.starts);
    launch(sum_pieces<T>, {ceil_div(pieces.slots() * p.quads(), kSumWarps), kSumWarps * kWarp},
           stream, p, pieces, b.order, b.starts, sums);
    launch(add_pieces<T>, grid_for(pieces.cells * p.quads() * 4), stream, p, pieces, b.starts,
           sums);
  });
}

}  // namespace fastops::bilateral
