// The steps of the filter's grid, over runs of indices. A run of pixels is placed among the levels
// once, in vectors.
#pragma once

#include "bilateral/cpu/images.h"
#include "bilateral/filter_grid.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {

// Calls `body(line, part)` for the indices of each line of `length` that lie in [index, end).
template <class Body>
HWY_INLINE void for_lines(int64_t index, int64_t end, int length, Body body) {
  for (int64_t line = index / length; line * length < end; ++line) {
    const int64_t first = line * length;
    body(line, Range{int(max_of(index - first, 0)), int(min_of(end - first, length))});
  }
}

template <class T>
struct PlacedPixels {
  using A = Unit<T>;
  static constexpr int kMost = 128, kNoLevel = 2 * kFarLevel;
  int levels[kMost];
  A guides[kMost], weights[3][kMost];

  HWY_NOINLINE PlacedPixels(const FilterPass& pass, int64_t pixel, int count, int order) {
    const BilateralFilter p = pass.p;
    const GuideSpan span = pass.span;
    const FilterGroup group = pass.group;
    if (p.source != GuideSource::luma) {
      for (int i = 0; i < count; ++i) guides[i] = p.grey_at<T>(pixel + i, group);
    } else {
      const T* colours = pixel_in<T>(p.image, pixel, 3);
      for (int64_t i = 0; i < count; ++i) guides[i] = luma(colours + 3 * i);
    }
    for (int i = 0; i < count; ++i) {
      const A guide = is_finite(guides[i]) ? guides[i] : 0;
      const int level = span.level_of(guide);
      const LevelWeights<A> in_level(span, guide, level, order);
      levels[i] = is_finite(guides[i]) ? level : kNoLevel;
      for (int k = 0; k < 3; ++k) weights[k][i] = in_level.of[k];
    }
  }
};

template <class T, class A>
HWY_NOINLINE void read_quads(const BilateralFilter p, int64_t pixel, int count,
                             const FilterGroup group, Quad<A>* HWY_RESTRICT quads) {
  if (p.channels != 3) {
    for (int i = 0; i < count; ++i) quads[i] = p.values_at<T>(pixel + i, group);
    return;
  }
  A buffer[3 * PlacedPixels<T>::kMost];
  const A* colours = read_image({p.image, p.dtype}, 3 * pixel, 3 * count, buffer);
  const typename Planes<A>::D d;
  for (int i = 0; i < count; i += Planes<A>::kLanes) {
    const auto rgb = Planes<A>::load(colours + 3 * i, count - i);
    hn::StoreInterleaved4(rgb.of[0], rgb.of[1], rgb.of[2], hn::Set(d, 1), d, &quads[i][0]);
  }
}

// Adds one line of pixels to the nodes of `columns`, in the row that begins at `nodes`.
template <class T, class A>
HWY_INLINE void splat_line(const SplatStep<T>& step, int64_t line, A in_y, Range columns,
                           Quad<A>* nodes) {
  const BilateralFilter p = step.p;
  const int spacing = step.grid.spacing, held = step.span.held.size();
  const int lowest = step.span.held.begin + 1;
  const A per_pixel = step.grid.per_pixel.template as<A>();
  const int end = step.pixels_near(columns.end - 1, p.width).end;
  for (int x = step.pixels_near(columns.begin, p.width).begin; x < end;) {
    const int count = min_of(end - x, PlacedPixels<T>::kMost);
    const PlacedPixels<T> placed(step, line * p.width + x, count, p.write_order);
    Quad<A> run[PlacedPixels<T>::kMost];
    read_quads<T>(p, line * p.width + x, count, step.group, run);
    for (int i = 0, column = x / spacing, along = x % spacing; i < count; ++i, ++x, ++along) {
      if (along == spacing) ++column, along = 0;
      const Quad<A> values = run[i];
      const int first = placed.levels[i] - lowest;
      const auto add = [&](int node, A weight) HWY_ATTR {
        Quad<A>* sums = nodes + node * held;
        FASTOPS_UNROLL
        for (int k = 0; k < 3; ++k) {
          if (in_range(first + k, held))
            add_scaled(sums[first + k], weight * placed.weights[k][i], values);
        }
      };
      if (column >= columns.begin) add(column, in_y * (1 - along * per_pixel));
      if (along && column + 1 < columns.end) add(column + 1, in_y * (along * per_pixel));
    }
  }
}

template <class T>
void run_step(const SplatStep<T>& step, int64_t index, int64_t end) {
  const int held = step.span.held.size(), rows = step.held_rows.size();
  std::fill(step.nodes + index * held, step.nodes + end * held, Quad<Unit<T>>{});
  for_lines(index, end, step.grid.columns, [&](int64_t line, Range columns) HWY_ATTR {
    const int row = step.held_rows.begin + line % rows;
    const int64_t top = (step.first_item + line / rows) * step.p.height;
    const Range down = step.pixels_near(row, step.p.height);
    for (int y = down.begin; y < down.end; ++y) {
      splat_line(step, top + y, step.tent_at(y, row), columns,
                 step.nodes + line * step.grid.columns * held);
    }
  });
}

// `count` adjacent quads, whose neighbours at each of `shifts` all exist.
template <class A>
HWY_INLINE void blur_run(const BlurStep<A>& step, Range shifts, const Quad<A>* from, Quad<A>* to,
                         int64_t count) {
  const int64_t stride = step.by_stride.value;
  int64_t at = 0;
  const auto blur_by = [&]<int kQuads>() HWY_ATTR {
    const hn::CappedTag<A, 4 * kQuads> d;
    constexpr int kLanes = hn::MaxLanes(d), kVectors = 4 * kQuads / kLanes;
    for (; at + kQuads <= count; at += kQuads) {
      hn::Vec<decltype(d)> sums[kVectors];
      for (auto& sum : sums) sum = hn::Zero(d);
      for (int i = shifts.begin; i < shifts.end; ++i) {
        const auto tap = hn::Set(d, step.taps[std::abs(i)]);
        const A* shifted = reinterpret_cast<const A*>(from + at + i * stride);
        FASTOPS_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums[v] = hn::MulAdd(tap, hn::LoadU(d, shifted + v * kLanes), sums[v]);
      }
      FASTOPS_UNROLL
      for (int v = 0; v < kVectors; ++v)
        hn::StoreU(sums[v], d, reinterpret_cast<A*>(to + at) + v * kLanes);
    }
  };
  blur_by.template operator()<4 * HWY_MAX_BYTES / sizeof(Quad<A>)>();
  blur_by.template operator()<max_of(HWY_MAX_BYTES / sizeof(Quad<A>), 1)>();
  blur_by.template operator()<1>();
}

// Most levels are near an end, so each node's are copied between zeros.
template <class A>
void blur_levels(const BlurStep<A>& step, int64_t index, int64_t end) {
  const int held = step.by_nodes.value;
  Quad<A> padded[kMostLevels + 2 * kLevelRadius] = {};
  for_lines(index, end, held, [&](int64_t line, Range levels) HWY_ATTR {
    std::copy_n(step.from + line * held, held, padded + kLevelRadius);
    blur_run(step, {-kLevelRadius, kLevelRadius + 1}, padded + kLevelRadius + levels.begin,
             step.to + line * held + levels.begin, levels.size());
  });
}

template <class A>
void run_step(const BlurStep<A>& step, int64_t index, int64_t end) {
  const int nodes = step.by_nodes.value, stride = step.by_stride.value, radius = step.radius;
  if (stride == 1) return blur_levels(step, index, end);
  while (index < end) {
    const int line = step.by_stride.quotient(index), node = step.by_nodes.remainder(line);
    // All the nodes that are clear of both ends have the same shifts.
    const int alike = node < radius ? 1 : max_of(nodes - radius - node, 1);
    const int64_t count = min_of(int64_t{line + alike} * stride, end) - index;
    blur_run(step, Range{-radius, radius + 1}.within({-node, nodes - node}), step.from + index,
             step.to + index, count);
    index += count;
  }
}

// `nodes` is the row of nodes above the line, and `down` the way to the next.
template <class T, class A>
HWY_INLINE void slice_line(const SliceStep<T>& step, int64_t line, A down, Range pixels,
                           const Quad<A>* nodes) {
  const BilateralFilter p = step.p;
  const int spacing = step.grid.spacing, held = step.span.held.size();
  const int lowest = step.span.held.begin + 1;
  const FilterGroup group = step.group;
  const int row_stride = step.grid.columns * held;
  const GuideSpan span = step.span;
  const A per_pixel = step.grid.per_pixel.template as<A>();
  for (int x = pixels.begin; x < pixels.end;) {
    const int count = min_of(pixels.end - x, PlacedPixels<T>::kMost);
    const PlacedPixels<T> placed(step, line * p.width + x, count, p.read_order);
    for (int i = 0, column = x / spacing, along = x % spacing; i < count; ++i, ++x, ++along) {
      if (along == spacing) ++column, along = 0;
      if (!span.serves(placed.guides[i])) {
        if (placed.levels[i] == placed.kNoLevel && span.serves_holes)
          p.store<T>(line * p.width + x, group, {}, true);
        continue;
      }
      const A right = along * per_pixel;
      const Quad<A>* first = nodes + column * held + clamp(placed.levels[i] - lowest, 0, held - 3);
      Quad<A> sums{};
      FASTOPS_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        const Quad<A>* at = first + corner / 2 * row_stride + corner % 2 * held;
        Quad<A> in_corner{};
        FASTOPS_UNROLL
        for (int k = 0; k < 3; ++k) add_scaled(in_corner, placed.weights[k][i], at[k]);
        add_scaled(sums, (corner & 1 ? right : 1 - right) * (corner & 2 ? down : 1 - down),
                   in_corner);
      }
      p.store<T>(line * p.width + x, group, sums);
    }
  }
}

template <class T>
void run_step(const SliceStep<T>& step, int64_t index, int64_t end) {
  const FilterGrid& grid = step.grid;
  for_lines(index, end, step.p.width, [&](int64_t line, Range pixels) HWY_ATTR {
    const int item = line / step.lines.size(), y = step.lines.begin + line % step.lines.size();
    const int row = item * step.held_rows.size() + y / grid.spacing - step.held_rows.begin;
    slice_line(step, (step.first_item + item) * step.p.height + y,
               y % grid.spacing * grid.per_pixel.as<Unit<T>>(), pixels,
               step.nodes + row * grid.columns * step.span.held.size());
  });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
