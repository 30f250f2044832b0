// The steps of the filter's grid.
#pragma once

#include "bilateral/filter_grid.h"
#include "core/cuda/launch.cuh"

namespace fastops::bilateral {

inline constexpr int kSplatThreads = 128;

// A block sums some neighbouring nodes of one row, over a slab of the levels.
struct SplatShape {
  int nodes, blocks_in_row;
  Divisor<int> by_slab;
};

// The tents are separable. A thread sums one column of pixels into levels of its own, in shared
// memory, and then a thread for each node and level sums the columns.
template <class T>
__global__ void __launch_bounds__(kSplatThreads)
    splat_levels(const __grid_constant__ SplatStep<T> step, const SplatShape shape) {
  using A = Unit<T>;
  constexpr int kStride = kSplatThreads + 1, kLines = 5;
  const BilateralFilter& p = step.p;
  const int t = threadIdx.x, held = step.span.held.size(), slab = shape.by_slab.value;
  const int lowest = blockIdx.y * slab, levels = min_of(slab, held - lowest);
  const int line = blockIdx.x / shape.blocks_in_row;
  const int first_node = (blockIdx.x - line * shape.blocks_in_row) * shape.nodes;
  const int nodes = min_of(shape.nodes, step.grid.columns - first_node);
  const int row = step.held_rows.begin + line % step.held_rows.size();
  const int64_t top = (step.first_item + line / step.held_rows.size()) * p.height;
  const Range down = step.pixels_near(row, p.height);
  const int begin = step.pixels_near(first_node, p.width).begin;
  const int end = step.pixels_near(first_node + nodes - 1, p.width).end;
  Quad<A>* columns = shared_memory<Quad<A>>();
  Quad<A>* totals = step.nodes + (line * step.grid.columns + first_node) * held + lowest;

  int left = begin;
  do {
    for (int level = 0; level < levels; ++level) columns[level * kStride + t] = {};
    for (int y = down.begin; left + t < end && y < down.end; y += kLines) {
      A guides[kLines];
      Quad<A> values[kLines];
      // A branch between the loads would make each wait for the last.
      const auto pixel = [&](int i) {
        return (top + min_of(y + i, down.end - 1)) * p.width + left + t;
      };
      const auto load = [&](auto guide_at) {
#pragma unroll
        for (int i = 0; i < kLines; ++i) guides[i] = guide_at(pixel(i));
      };
      p.source == GuideSource::given
          ? load([&](int64_t at) { return *pixel_in<A>(p.guide, at, 1); })
          : load([&](int64_t at) { return p.guide_at<T>(at); });
#pragma unroll
      for (int i = 0; i < kLines; ++i) values[i] = p.values_at<T>(pixel(i), step.group);
#pragma unroll
      for (int i = 0; i < kLines; ++i) {
        if (y + i >= down.end || !is_finite(guides[i] + p.hole_in<T>(values[i]))) continue;
        const int level = step.span.level_of(guides[i]);
        const int first = level - 1 - step.span.held.begin - lowest;
        const LevelWeights<A> in_level(step.span, guides[i], level, p.write_order);
        const A in_y = step.tent_at(y + i, row);
#pragma unroll
        for (int k = 0; k < 3; ++k) {
          if (static_cast<unsigned>(first + k) < levels) {
            add_scaled(columns[(first + k) * kStride + t], in_y * in_level.of[k], values[i]);
          }
        }
      }
    }
    __syncthreads();
    for (int work = t; work < nodes * slab; work += kSplatThreads) {
      const int node = shape.by_slab.quotient(work), level = work - node * slab;
      if (level >= levels) continue;
      const Range across =
          step.pixels_near(first_node + node, p.width).within({left, left + kSplatThreads});
      Quad<A> sum = left == begin ? Quad<A>{} : totals[node * held + level];
      for (int x = across.begin; x < across.end; ++x) {
        add_scaled(sum, step.tent_at(x, first_node + node), columns[level * kStride + x - left]);
      }
      totals[node * held + level] = sum;
    }
    __syncthreads();
  } while ((left += kSplatThreads) < end);
}

template <class T>
void launch_step(const SplatStep<T>& step, int64_t, Stream stream) {
  constexpr int kLevelBytes = (kSplatThreads + 1) * sizeof(Quad<Unit<T>>);
  const int held = step.span.held.size(), slabs = ceil_div(held, kPlainSharedBytes / kLevelBytes);
  const int slab = ceil_div(held, slabs);
  const int nodes = max_of((kSplatThreads + 1) / step.grid.spacing - 1, 1);
  const SplatShape shape{nodes, ceil_div(step.grid.columns, nodes), Divisor<int>(slab)};
  const int64_t blocks = int64_t{step.items} * step.held_rows.size() * shape.blocks_in_row;
  launch(splat_levels<T>, {blocks, kSplatThreads, slab * kLevelBytes, slabs}, stream, step, shape);
}

// A thread blurs kRun consecutive nodes of the axis, which share their loads.
template <class A, int kRun>
__global__ void __launch_bounds__(kBlock)
    blur_nodes(const __grid_constant__ BlurStep<A> step, Divisor<int> by_runs, int count) {
  static_assert(kRun <= BlurStep<A>::kPadding);
  const int index = blockIdx.x * kBlock + threadIdx.x;
  if (index >= count) return;
  const int stride = step.by_stride.value, nodes = step.by_nodes.value;
  const int run = step.by_stride.quotient(index), outer = by_runs.quotient(run);
  const int node = (run - outer * by_runs.value) * kRun;
  const int first = (outer * nodes + node) * stride + index - run * stride;
  Quad<A> sums[kRun] = {};
#pragma unroll 4
  for (int shift = -step.radius; shift < kRun + step.radius; ++shift) {
    const bool exists = static_cast<unsigned>(node + shift) < nodes;
    const Quad<A> quad = exists ? step.from[first + shift * stride] : Quad<A>{};
#pragma unroll
    for (int i = 0; i < kRun; ++i) add_scaled(sums[i], step.taps[abs(shift - i)], quad);
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (node + i < nodes) step.to[first + i * stride] = sums[i];
  }
}

template <class A>
void launch_step(const BlurStep<A>& step, int64_t quads, Stream stream) {
  // Along the levels, neighbouring threads must take neighbouring nodes.
  const int run = step.by_stride.value == 1 || quads < 1 << 18 ? 1 : 4;
  const int nodes = step.by_nodes.value, runs = ceil_div(nodes, run), count = quads / nodes * runs;
  launch(run == 1 ? blur_nodes<A, 1> : blur_nodes<A, 4>, grid_for(count), stream, step,
         Divisor<int>(runs), count);
}

// A thread reads the grid for one pixel, and a block takes a part of one line.
template <class T>
__global__ void __launch_bounds__(kBlock)
    slice_levels(const __grid_constant__ SliceStep<T> step, Divisor<int> by_parts,
                 Divisor<int> by_lines) {
  using A = Unit<T>;
  const BilateralFilter& p = step.p;
  const FilterGrid& grid = step.grid;
  const GuideSpan& span = step.span;
  const int line = by_parts.quotient(blockIdx.x), item = by_lines.quotient(line);
  const int x = (blockIdx.x - line * by_parts.value) * blockDim.x + threadIdx.x;
  const int y = step.lines.begin + line - item * by_lines.value;
  if (x >= p.width) return;
  const int64_t pixel = ((step.first_item + item) * p.height + y) * p.width + x;
  const A guide = p.grey_at<T>(pixel, step.group);
  if (!span.serves(guide)) {
    if (span.serves_holes && !is_finite(guide)) p.store<T>(pixel, step.group, {}, true);
    return;
  }
  const int level = clamp(span.level_of(guide), span.served.begin, span.served.end - 1);
  const LevelWeights<A> in_level(span, guide, level, p.read_order);
  const int column = grid.by_spacing.quotient(x), row = grid.by_spacing.quotient(y);
  const A right = (x - column * grid.spacing) * grid.per_pixel.as<A>();
  const A down = (y - row * grid.spacing) * grid.per_pixel.as<A>();
  const int held = span.held.size();
  const int plane =
      (item * step.held_rows.size() + row - step.held_rows.begin) * grid.columns + column;
  const Quad<A>* first = step.nodes + plane * held + (level - 1 - span.held.begin);
  Quad<A> sums{};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const A in_x = corner & 1 ? right : 1 - right, in_y = corner & 2 ? down : 1 - down;
    const Quad<A>* at = first + (corner / 2 * grid.columns + corner % 2) * held;
#pragma unroll
    for (int i = 0; i < 3; ++i) add_scaled(sums, in_x * in_y * in_level.of[i], at[i]);
  }
  p.store<T>(pixel, step.group, sums);
}

template <class T>
void launch_step(const SliceStep<T>& step, int64_t pixels, Stream stream) {
  const int width = step.p.width, parts = ceil_div(width, kBlock);
  launch(slice_levels<T>, {pixels / width * parts, round_up(ceil_div(width, parts), kWarp)}, stream,
         step, Divisor<int>(parts), Divisor<int>(step.lines.size()));
}

}  // namespace fastops::bilateral
