// What the descriptions of this family's ops share.
#pragma once

#include "core/number.h"
#include "core/op.h"

namespace fastops::bilateral {

// Positions within one image or one grid are 32-bit.
inline constexpr int64_t kMaxSide = int64_t{1} << 30, kMaxGridElements = int64_t{1} << 28;

// [B, H, W] of the input `name`.
inline Shape pixels_of(const Call& call, const char* name) {
  const Shape& shape = call.shape(name);
  require(shape[1] <= kMaxSide && shape[2] <= kMaxSide, name, " has shape ", shape,
          "; H and W must be at most ", kMaxSide);
  return {shape[0], shape[1], shape[2]};
}

inline Shape check_rgb_image(const Call& call) {
  require(call.shape("image").matches({kUnknown, kUnknown, kUnknown, 3}), "image has shape ",
          call.shape("image"), "; it must be RGB, [B, H, W, 3]");
  return pixels_of(call, "image");
}

inline void check_grid_size(const Shape& grid, const char* name) {
  require(grid[1] != 0 && grid[2] != 0 && grid[3] != 0, name, " has shape ", grid,
          "; GH, GW and D must each be at least 1");
  double elements = 1;  // at least
  for (int axis = 1; axis < grid.rank(); ++axis) elements *= max_of(grid[axis], 1);
  require(elements <= kMaxGridElements, name, " has shape ", grid, "; one grid may have at most ",
          kMaxGridElements, " elements");
}

// The start of a description, for an op whose struct `kBuild(call, kArguments...)` gives.
template <auto kBuild, auto... kArguments>
OpDescription with_entries(Shapes (*infer)(const Call&)) {
  return {.infer = infer,
          .scratch_bytes =
              [](const Call& call, Device device) {
                return scratch_bytes(kBuild(call, kArguments...), device);
              },
          .cpu =
              [](const Call& call, const Threads& threads) {
                run_on_cpu(kBuild(call, kArguments...), call.scratch, threads);
              },
          .cuda = FASTOPS_CUDA_ENTRY(([](const Call& call, Stream stream) {
            run_on_cuda(kBuild(call, kArguments...), call.scratch, stream);
          }))};
}

}  // namespace fastops::bilateral
