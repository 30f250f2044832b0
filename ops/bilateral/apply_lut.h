// A colour look-up table, with its corners aligned.
#pragma once

#include "bilateral/sample.h"
#include "core/cpu/entry.h"
#include "core/scratch.h"

namespace fastops::bilateral {

// How a pixel reads the table.
enum class LutAccess {
  padded,  // from a copy whose nodes are quads; wins where the pixels outnumber the nodes
  direct,  // channel by channel; serves every call
};

// The nodes that a colour reads, and their weights: 8 for a cube, or 4 for a tetrahedron.
template <class A, int kCorners>
struct LutCell {
  int nodes[kCorners];
  A weights[kCorners];

  FASTOPS_INLINE LutCell(Tent<A> r, Tent<A> g, Tent<A> b, int greens, int blues) {
    if constexpr (kCorners == 8) {
      FASTOPS_UNROLL
      for (int i = 0; i < 8; ++i) {
        nodes[i] = (r.node(i & 4) * greens + g.node(i & 2)) * blues + b.node(i & 1);
        weights[i] = r.weight(i & 4) * g.weight(i & 2) * b.weight(i & 1);
      }
    } else {
      // From the lowest node to the highest, first along the axis on which the colour is farthest.
      const int red = (r.high - r.low) * greens * blues, green = (g.high - g.low) * blues;
      const int blue = b.high - b.low;
      const A more = max_of(r.mix, g.mix), less = min_of(r.mix, g.mix);
      const A most = max_of(more, b.mix), least = min_of(less, b.mix),
              middle = clamp(b.mix, less, more);
      nodes[0] = (r.low * greens + g.low) * blues + b.low;
      nodes[3] = nodes[0] + red + green + blue;
      nodes[1] = nodes[0] + pick(b.mix > more, blue, pick(g.mix > r.mix, green, red));
      nodes[2] = nodes[3] - pick(b.mix <= less, blue, pick(g.mix > r.mix, red, green));
      weights[0] = 1 - most + 0 * (r.mix + g.mix + b.mix);  // a NaN must show
      weights[1] = most - middle, weights[2] = middle - least, weights[3] = least;
    }
  }
};

struct ApplyLut {
  const DType dtype;            // of the image
  const int64_t pixels, nodes;  // of all images, and of all tables
  const Axis red, green, blue;
  const Divisor<int64_t> by_table_pixels;  // those that one table serves
  const LutAccess access;
  const bool tetrahedral;
  const void *const image, *const table;
  void* const output;

  // The copy that `padded` reads.
  template <class A>
  Quad<A>* padded_in(Arena& arena) const {
    return arena.take<Quad<A>>(access == LutAccess::padded ? nodes : 0);
  }
  // Its last lane means nothing.
  template <class A>
  FASTOPS_INLINE Quad<A> node(int64_t at) const {
    const A* from = static_cast<const A*>(table) + 3 * at;
#ifndef __CUDACC__
    if (at + 1 < nodes) return {from[0], from[1], from[2], from[3]};  // as one load
#endif
    return {from[0], from[1], from[2], 0};
  }
  FASTOPS_INLINE int64_t first_node(int64_t pixel) const {
    return by_table_pixels.quotient(pixel) * (red.nodes * green.nodes * blue.nodes);
  }

  template <int kCorners, class A>
  FASTOPS_INLINE LutCell<A, kCorners> cell_of(const A* colour) const {
    return {tent(red, finite(colour[0])), tent(green, finite(colour[1])),
            tent(blue, finite(colour[2])), green.nodes, blue.nodes};
  }
};

OpDescription describe_apply_lut();
int64_t scratch_bytes(const ApplyLut& p, Device device);
FASTOPS_RUN_ON_CPU(ApplyLut)
void run_on_cuda(const ApplyLut& p, void* scratch, Stream stream);

}  // namespace fastops::bilateral
