#include "scatter/cpu/columns.h"
#include "scatter/ops.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

template <class A>
void dot_range(const EdgeDot& p, int64_t begin, int64_t end) {
  const hn::ScalableTag<A> d;
  A left_buffer[kBlockColumns], right_buffer[kBlockColumns];
  for (int64_t dot = begin, in_left = 0, in_right = 0; dot < end; ++dot) {
    auto sum = hn::Zero(d);
    const int64_t width = p.locate(dot, in_left, in_right) ? p.head_width : 0;
    for (int64_t column = 0; column < width; column += kBlockColumns) {
      const int size = min_of(width - column, kBlockColumns);
      const A* left = read_run(p.left, in_left + column, size, left_buffer);
      const A* right = read_run(p.right, in_right + column, size, right_buffer);
      for_vectors(left, size, [&](int at, auto x) HWY_ATTR {
        sum = hn::MulAdd(x, hn::LoadN(d, right + at, size - at), sum);
      });
    }
    p.dots.set<A>(dot, hn::ReduceSum(d, sum));
  }
}

}  // namespace

void edge_dot(const Call& call, const Threads& threads) {
  const EdgeDot p(call);
  parallel_ranges(threads, p.source.size * p.heads, (1 << 16) / (p.head_width + 1),
                  [&](int64_t begin, int64_t end) {
                    (p.dots.dtype == DType::f64 ? dot_range<double> : dot_range<float>)(p, begin,
                                                                                        end);
                  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
