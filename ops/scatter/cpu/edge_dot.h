// The dot product of the two ends of each edge.
#pragma once

#include "core/cpu/simd.h"
#include "core/strategy.h"
#include "scatter/cpu/plan.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

template <class Value>
HWY_INLINE Value dot_rows(const EdgeDot& p, int64_t in_left, int64_t in_right) {
  const hn::ScalableTag<Value> d;
  Value left_buffer[kBlockColumns], right_buffer[kBlockColumns];
  double total = 0;
  for (int64_t column = 0; column < p.head_width; column += kBlockColumns) {
    const int size = min_of(p.head_width - column, kBlockColumns);
    const Value* left = read_run(p.left, in_left + column, size, left_buffer);
    const Value* right = read_run(p.right, in_right + column, size, right_buffer);
    auto sums = hn::Zero(d);
    int at = 0;
    for (constexpr int kLanes = hn::MaxLanes(d); at + kLanes <= size; at += kLanes) {
      sums = hn::MulAdd(hn::LoadU(d, left + at), hn::LoadU(d, right + at), sums);
    }
    total += hn::ReduceSum(d, sums);
    for (; at < size; ++at) total += left[at] * right[at];
  }
  return total;
}

// Heads of one column: an edge's dots are the product of its two rows.
template <class Value>
void multiply_rows(const EdgeDot& p, int64_t edge) {
  Value left_buffer[kBlockColumns], right_buffer[kBlockColumns], buffer[kBlockColumns];
  int64_t in_left = 0, in_right = 0;
  const bool exists = p.locate(edge, 0, in_left, in_right);
  for (int64_t column = 0; column < p.heads; column += kBlockColumns) {
    const int size = min_of(p.heads - column, kBlockColumns);
    Value* products = staging(p.dots, edge * p.heads + column, buffer);
    if (exists) {
      const Value* left = read_run(p.left, in_left + column, size, left_buffer);
      const Value* right = read_run(p.right, in_right + column, size, right_buffer);
      for (int i = 0; i < size; ++i) products[i] = left[i] * right[i];
    } else {
      std::fill_n(products, size, 0);
    }
    write_run(p.dots, edge * p.heads + column, size, products);
  }
}

template <class Value>
void edge_dot_as(const EdgeDot& p, const Threads& threads) {
  const int64_t grain = part_size(1 << 16, 4) / (p.heads * (p.head_width + 1));
  parallel_ranges(threads, p.source.size, grain, [&](int64_t edge, int64_t end) HWY_ATTR {
    for (int64_t in_left, in_right; edge < end; ++edge) {
      if (p.head_width == 1) {
        multiply_rows<Value>(p, edge);
        continue;
      }
      for (int64_t head = 0; head < p.heads; ++head) {
        const bool exists = p.locate(edge, head, in_left, in_right);
        p.dots.set<Value>(edge * p.heads + head,
                          exists ? dot_rows<Value>(p, in_left, in_right) : 0);
      }
    }
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
