// The launches that the entries are made of.
#pragma once

#include "bilateral/cuda/plan.h"

namespace fastops::bilateral {

void write_outputs(const Slice& p, Stream stream);
void write_outputs(const ApplyBilateralGrid& p, Stream stream);
// Every gradient but the grid's.
void write_pixel_gradients(const SliceGrad& p, Stream stream);

void splat_tiles(const Splat& p, const CudaSumPlan& plan, Arena arena, Stream stream);
// Every gradient, from all eight corners.
void write_gradients_by_atomics(const SliceGrad& p, Stream stream);
void splat_atomics(const Splat& p, Stream stream);
void splat_sorted(const Splat& p, const CudaSumPlan& plan, Arena arena, Stream stream);

}  // namespace fastops::bilateral
