// A colour look-up table, interpolated trilinearly with its corners aligned.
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

// The eight nodes around a colour. A corner's bits 2, 1 and 0 choose the upper red, green and blue.
template <class A>
struct LutCell {
  Tent<A> r, g, b;
  int greens, blues;

  FASTOPS_INLINE int node(int corner) const {
    return (r.node(corner & 4) * greens + g.node(corner & 2)) * blues + b.node(corner & 1);
  }
  FASTOPS_INLINE A weight(int corner) const {
    return r.weight(corner & 4) * g.weight(corner & 2) * b.weight(corner & 1);
  }
};

struct ApplyLut {
  const DType dtype;            // of the image
  const int64_t pixels, nodes;  // of all images, and of all tables
  const Axis red, green, blue;
  const Divisor<int64_t> by_table_pixels;  // those that one table serves
  const LutAccess access;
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

  template <class A>
  FASTOPS_INLINE LutCell<A> cell_of(const A* colour) const {
    return {tent(red, finite(colour[0])), tent(green, finite(colour[1])),
            tent(blue, finite(colour[2])), green.nodes, blue.nodes};
  }
};

OpDescription describe_apply_lut();
int64_t scratch_bytes(const ApplyLut& p, Device device);
FASTOPS_RUN_ON_CPU(ApplyLut)
void run_on_cuda(const ApplyLut& p, void* scratch, Stream stream);

}  // namespace fastops::bilateral
