// The dot product of the two ends of each edge.
#pragma once

#include <array>
#include <atomic>

#include "core/strategy.h"
#include "graph/cpu/walk.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::graph::FASTOPS_TARGET {

template <class Value>
HWY_INLINE Value dot_run(const Value* left, const Value* right, int count) {
  const hn::ScalableTag<Value> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const int whole = (count - 1) / kLanes * kLanes;
  auto sums = hn::Mul(hn::LoadN(d, left + whole, count - whole),
                      hn::LoadN(d, right + whole, count - whole));
  for (int at = 0; at < whole; at += kLanes)
    sums = hn::MulAdd(hn::LoadU(d, left + at), hn::LoadU(d, right + at), sums);
  return hn::ReduceSum(d, sums);
}

// Adds the dots of the rows at those places.
template <class Value>
void add_dots(const EdgeDot& p, const Places& from, const Places& to, Value* HWY_RESTRICT dots) {
  const int columns = from.columns;
  if (columns > 4 && stores_directly<Value>(p.left)) {
    const Value *left = p.left.as<Value>(), *right = p.right.as<Value>();
    const Lookahead ahead(columns * sizeof(Value));
    for (int i = 0; i < from.count; ++i) {
      if (from.far) prefetch(left + from.offsets[i + ahead.rows], ahead.bytes);
      if (to.far) prefetch(right + to.offsets[i + ahead.rows], ahead.bytes);
      dots[i] += dot_run(left + from.offsets[i], right + to.offsets[i], columns);
    }
    return;
  }
  from.for_matrices([&](int first, const Places& places) HWY_ATTR {
    Value left[kMatrixElements], right[kMatrixElements];
    read_matrix(p.left, places, left), read_matrix(p.right, to.part(first, places.count), right);
    const auto add_short = [&](int width) HWY_ATTR {
      for (int i = 0; i < places.count; ++i) {
        for (int c = i * width; c < (i + 1) * width; ++c) dots[first + i] += left[c] * right[c];
      }
    };
    if (columns <= 4)  // a constant width lets several edges fill a vector
      return columns == 1   ? add_short(1)
             : columns == 2 ? add_short(2)
             : columns == 3 ? add_short(3)
                            : add_short(4);
    for (int i = 0; i < places.count; ++i)
      dots[first + i] += dot_run(left + i * columns, right + i * columns, columns);
  });
}

// Dots [first, first + count). Returns whether none is padding.
template <class Value>
bool dot_batch(const EdgeDot& p, int64_t first, int count) {
  int64_t from[kMatrixRows + kAhead], to[kMatrixRows + kAhead];
  const auto locate = [&](const Indices& end, int64_t nodes, int64_t* offsets) HWY_ATTR {
    const int64_t heads = p.heads, width = p.head_width;
    end.visit([&](const auto* entries) HWY_ATTR {
      for (int i = 0; heads == 1 && i < count; ++i)
        offsets[i] = in_range(entries[first + i], nodes) ? entries[first + i] * width : -1;
      if (heads == 1 && count == kMatrixRows) prefetch_batch(entries + first + count);
      for (int64_t i = 0, edge = first / heads, head = first % heads; heads > 1 && i < count; ++i) {
        offsets[i] = in_range(entries[edge], nodes) ? (entries[edge] * heads + head) * width : -1;
        if (++head == heads) head = 0, ++edge;
      }
    });
    std::fill_n(offsets + count, kAhead, 0);
  };
  locate(p.source, p.left_rows, from), locate(p.target, p.right_rows, to);
  int32_t exists[kMatrixRows], all = 1;
  for (int i = 0; i < count; ++i) {
    all &= exists[i] = (from[i] | to[i]) >= 0;
    from[i] = max_of(from[i], 0), to[i] = max_of(to[i], 0);
  }

  Value buffer[kMatrixRows], *dots = staging(p.dots, first, buffer);
  std::fill_n(dots, count, 0);
  const int64_t bytes = p.heads * p.head_width * size_of(p.left.dtype);
  for (int64_t left = p.left && p.right ? p.head_width : 0; left > 0;) {
    const int columns = min_of(left, kMatrixElements / 2);
    add_dots(p, {from, count, columns, false, is_far(p.left_rows * bytes)},
             {to, count, columns, false, is_far(p.right_rows * bytes)}, dots);
    left -= columns;
    for (int i = 0; left > 0 && i < count; ++i) from[i] += columns, to[i] += columns;
  }
  const Value scale = p.scale.as<Value>(), of_padding = p.of_padding.as<Value>();
  for (int i = 0; i < count; ++i) dots[i] = exists[i] ? dots[i] * scale : of_padding;
  write_run(p.dots, first, count, dots);
  return all;
}

// As `dot_batch`, for one head of a few numbers, whose dot costs less than listing its edge.
template <class Value, int kWidth>
bool dot_unlisted(const EdgeDot& problem, int64_t first, int count) {
  const EdgeDot p = problem;
  const Value *left = p.left.as<Value>(), *right = p.right.as<Value>();
  const Value scale = p.scale.as<Value>(), of_padding = p.of_padding.as<Value>();
  Value buffer[kMatrixRows], *dots = staging(p.dots, first, buffer);
  bool all = true;
  p.source.visit([&](const auto* sources) HWY_ATTR {
    p.target.visit([&](const auto* targets) HWY_ATTR {
      for (int i = 0; i < count; ++i) {
        const int64_t from = sources[first + i], to = targets[first + i];
        if (!p.joins(from, to)) {
          dots[i] = of_padding, all = false;
          continue;
        }
        Value dot = 0;
        for (int c = 0; c < kWidth; ++c) dot += left[from * kWidth + c] * right[to * kWidth + c];
        dots[i] = dot * scale;
      }
    });
  });
  write_run(p.dots, first, count, dots);
  return all;
}

template <class Value>
bool edge_dot(const EdgeDot& p, const Threads& threads) {
  const std::array by_width{dot_unlisted<Value, 1>, dot_unlisted<Value, 2>, dot_unlisted<Value, 3>,
                            dot_unlisted<Value, 4>};
  const bool is_short = p.left && p.right && stores_directly<Value>(p.left) && p.heads == 1 &&
                        in_range(p.head_width - 1, by_width.size());
  const bool lists = choose<bool>(
      {{false, "graph.cpu.unlisted_dots", is_short}, {true, "graph.cpu.listed_dots", true}});
  const auto dot = lists ? dot_batch<Value> : by_width[p.head_width - 1];
  const int64_t grain = part_size((1 << 19) / (p.head_width + 8), 3);
  std::atomic<bool> clean = true;
  parallel_ranges(threads, p.source.size * p.heads, grain, [&](int64_t at, int64_t end) HWY_ATTR {
    for (; at < end; at += kMatrixRows) {
      if (!dot(p, at, min_of(end - at, kMatrixRows))) clean = false;
    }
  });
  return clean;
}

}  // namespace fastops::graph::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
