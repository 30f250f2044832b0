// The grid's gradient for pixels anywhere. Sorting them by cell avoids atomics, which would not
// repeat and would crawl when a crop puts every pixel in a few cells.
#include "bilateral/cuda/sums.cuh"

namespace fastops::bilateral {
namespace {

// A cell is named by its lowest node. Pixels with no grid go last, as does the padding of the last
// sort.
template <class T>
__global__ void find_cells(const __grid_constant__ Splat p, Pieces pieces, int64_t first_pixel,
                           Sorter::Pairs pairs) {
  const int64_t at = thread_index(), pixel = min_of(first_pixel + at, p.pixels - 1);
  if (at >= pieces.pixels) return;
  const Located<T> located(p, pixel);
  const bool counts = located.grid >= 0 && pixel == first_pixel + at;
  pairs.keys[at] = counts ? located.grid * p.nodes() + located.node(0) : pieces.cells;
  pairs.positions[at] = pixel;
}

// Where the sums of one sort go: on to the next sort, or into the gradient.
template <class T>
struct Carry {
  Computed<T>* sums;
  bool first, last;

  __device__ __forceinline__ void store(const Splat& p, int64_t node, int quad, int lane,
                                        double sum) const {
    const int row = quad / p.row_quads, column = quad % p.row_quads * 4 + lane;
    if (column >= p.columns) return;
    const int64_t at = node * p.channels + row * p.columns + column;
    if (!first) sum += sums[at];
    if (last) return store_sum<T>(p, node, row, column, sum);
    sums[at] = sum;
  }
};

__global__ void find_starts(Pieces pieces, const uint32_t* keys, uint32_t* starts) {
  const int64_t cell = thread_index();
  if (cell > pieces.cells) return;
  starts[cell] = first_where(pieces.pixels, [&](int64_t at) { return keys[at] >= cell; });
}

template <class T>
__device__ __forceinline__ Quad<Computed<T>> quad_to_add(const Splat& p, int64_t pixel, int quad) {
  return matrix_grad(p, pixel_in<T>(p.input, pixel, p.inputs),
                     pixel_in<T>(p.backprop, pixel, p.outputs), quad / p.row_quads,
                     quad % p.row_quads);
}

// A warp takes one quad of one piece. Each lane sums all eight corners for its pixels.
template <class T>
__global__ void __launch_bounds__(kSumWarps* kWarp)
    sum_pieces(const __grid_constant__ Splat p, Pieces pieces, const uint32_t* order,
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
  const int64_t begin = start + ((slot - pieces.first_slot(cell, start)) << pieces.length_bits);
  const int64_t end = min_of(begin + pieces.length(), starts[cell + 1]);
  if (end - begin < pieces.shortest()) return;

  Quad<A> totals[8] = {};
  for (int64_t at = begin + lane; at < end; at += kWarp) {
    const int64_t pixel = order[at];
    const Located<T> located(p, pixel);
    const Quad<A> grad = quad_to_add<T>(p, pixel, quad);
#pragma unroll
    for (int c = 0; c < kSums; ++c) totals[c / 4][c % 4] += located.weight(c / 4) * grad[c % 4];
  }
  Transposer<A>& transposer = transposers[threadIdx.x / kWarp];
  transposer.put(totals);
  A total = 0;
  for (int from = 0; from < kWarp; ++from) total += transposer.get(from);
  sums[warp * kSums + lane] = total;
}

// Calls `body(cell, corner)` for each cell that has `node` as a corner. Bits 2, 1 and 0 of the
// corner say that the cell lies below the node in y, x and z.
template <class Body>
__device__ __forceinline__ void for_cells_around(const Splat& p, int64_t node, Body body) {
  const int within = node % p.nodes(), column = within / p.z.nodes;
  // There is no cell below node 0.
  const int missing =
      (column < p.x.nodes) * 4 + (column % p.x.nodes == 0) * 2 + (within % p.z.nodes == 0);
  for (int corner = 0; corner < 8; ++corner) {
    if (corner & missing) continue;
    body(node - (corner / 4 * p.x.nodes + corner / 2 % 2) * p.z.nodes - corner % 2, corner);
  }
}

// A thread adds up one channel of one node, from the pieces of the eight cells around it.
template <class T>
__global__ void add_pieces(const __grid_constant__ Splat p, Pieces pieces, const uint32_t* starts,
                           const Computed<T>* sums, Carry<T> carry) {
  const int64_t node = thread_index() / (4 * p.quads());
  const int quad = thread_index() / 4 % p.quads(), lane = threadIdx.x % 4;
  if (node >= pieces.cells) return;
  double total = 0;
  for_cells_around(p, node, [&](int64_t cell, int corner) {
    const int64_t start = starts[cell], count = pieces.count_in(starts[cell + 1] - start);
    const Computed<T>* first =
        sums + (pieces.first_slot(cell, start) * p.quads() + quad) * kSums + corner * 4 + lane;
#pragma unroll 4
    for (int64_t piece = 0; piece < count; ++piece) total += first[piece * p.quads() * kSums];
  });
  carry.store(p, node, quad, lane, total);
}

// A thread adds up one quad of one node, from the pieces and from the pixels that had no warp.
template <class T>
__global__ void add_pieces_and_pixels(const __grid_constant__ Splat p, Pieces pieces,
                                      const uint32_t* order, const uint32_t* starts,
                                      const Computed<T>* sums, Carry<T> carry) {
  using A = Computed<T>;
  const int64_t node = thread_index() / p.quads();
  const int quad = thread_index() % p.quads();
  if (node >= pieces.cells) return;
  double totals[4] = {};
  const auto add = [&](const Quad<A>& sum) {
#pragma unroll
    for (int c = 0; c < 4; ++c) totals[c] += sum[c];
  };
  for_cells_around(p, node, [&](int64_t cell, int corner) {
    const int64_t start = starts[cell], end = starts[cell + 1],
                  count = pieces.count_in(end - start);
    const A* first =
        sums + (pieces.first_slot(cell, start) * p.quads() + quad) * kSums + corner * 4;
    for (int64_t piece = 0; piece < count; ++piece) {
      add(load_pack<4>(first + piece * p.quads() * kSums));
    }
    Quad<A> rest{};
    for (int64_t at = start + (count << pieces.length_bits); at < end; ++at) {
      const int64_t pixel = order[at];
      const A weight = Located<T>(p, pixel).weight(corner);
      const Quad<A> grad = quad_to_add<T>(p, pixel, quad);
#pragma unroll
      for (int c = 0; c < 4; ++c) rest[c] += weight * grad[c];
    }
    add(rest);
  });
#pragma unroll
  for (int c = 0; c < 4; ++c) carry.store(p, node, quad, c, totals[c]);
}

}  // namespace

void splat_sorted(const Splat& p, const CudaSumPlan& plan, Arena arena, Stream stream) {
  const Pieces& pieces = plan.pieces;
  require(p.pixels <= UINT32_MAX && pieces.cells < UINT32_MAX, "this gradient sorts ", p.pixels,
          " pixels into ", pieces.cells, " cells; each number must be below 2^32 on a GPU");
  const SortBuffers b(arena, p, pieces);
  const Sorter::Pairs sorted{b.keys, b.order};
  visit_float(p.dtype, [&]<class T>(T) {
    auto* sums = reinterpret_cast<Computed<T>*>(b.sums);
    int64_t first = 0;
    do {  // with no pixels, once
      const Carry<T> carry{reinterpret_cast<Computed<T>*>(b.carried), first == 0,
                           first + pieces.pixels >= p.pixels};
      launch(find_cells<T>, grid_for(pieces.pixels), stream, p, pieces, first,
             b.sorter.input(pieces.cells, sorted));
      b.sorter.sort(pieces.cells, sorted, stream);
      launch(find_starts, grid_for(pieces.cells + 1), stream, pieces, b.keys, b.starts);
      launch(sum_pieces<T>, {ceil_div(pieces.slots() * p.quads(), kSumWarps), kSumWarps * kWarp},
             stream, p, pieces, b.order, b.starts, sums);
      if (plan.sums == CudaSums::sorted) {
        launch(add_pieces<T>, grid_for(pieces.cells * p.quads() * 4), stream, p, pieces, b.starts,
               sums, carry);
      } else {
        launch(add_pieces_and_pixels<T>, grid_for(pieces.cells * p.quads()), stream, p, pieces,
               b.order, b.starts, sums, carry);
      }
    } while ((first += pieces.pixels) < p.pixels);
  });
}

}  // namespace fastops::bilateral
