// The total variation of grids: the sum, over y, x and z, of the mean squared step between
// neighbouring nodes.
#pragma once

#include "core/cpu/entry.h"
#include "core/divisor.h"
#include "core/op.h"

namespace fastops::bilateral {

struct VariationAxis {
  int stride;         // between neighbours, in elements
  Divisor<int> span;  // the stride times the nodes
  Real weight;        // one over the number of steps
};

// How far an element's neighbours lie along each axis. It stands in for any that it lacks.
struct Neighbours {
  int before[3], after[3];
};

struct TotalVariation {
  const DType dtype;
  const int64_t elements;
  const Divisor<int64_t> by_grid;
  const VariationAxis axes[3];
  const int64_t parts;  // whose sums are added in order
  const void* const grids;
  void* const output;

  FASTOPS_INLINE Neighbours neighbours(int64_t element) const {
    const int in_grid = by_grid.remainder(element);
    Neighbours near;
    FASTOPS_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const int stride = axes[axis].stride, at = axes[axis].span.remainder(in_grid);
      near.before[axis] = at >= stride ? -stride : 0;
      near.after[axis] = at + stride < axes[axis].span.value ? stride : 0;
    }
    return near;
  }
};

// Its output has the shape of the grids.
struct TotalVariationGrad : TotalVariation {
  const void* const backprop;
};

OpDescription describe_total_variation(bool gradient);
int64_t scratch_bytes(const TotalVariation& p, Device device);
FASTOPS_RUN_ON_CPU(TotalVariation)
FASTOPS_RUN_ON_CPU(TotalVariationGrad)
void run_on_cuda(const TotalVariation& p, void* scratch, Stream stream);
void run_on_cuda(const TotalVariationGrad& p, void* scratch, Stream stream);

}  // namespace fastops::bilateral
