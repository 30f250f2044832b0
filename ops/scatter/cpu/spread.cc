// Rows are written in their own order: the output is the large tensor, and it streams.
#include "scatter/cpu/columns.h"
#include "scatter/cpu/passes.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

// Collects output that is contiguous in memory, so that narrow rows too end in whole vectors.
template <class A>
class Spreader {
 public:
  explicit Spreader(const Problem& p)
      : p_(p), padding_(p.is_softmax ? -std::numeric_limits<A>::infinity() : 0) {}

  // `from` is an offset in the tensors with an entry for each key, or -1 for padding.
  HWY_INLINE void add(int64_t row, int64_t from, int64_t to, int size) {
    if (to != start_ + size_ || size_ + size > kBlockColumns) flush(), start_ = to;
    A* HWY_RESTRICT results = results_ + size_;
    size_ += size;
    if (from < 0) {
      std::fill_n(results, size, padding_);
    } else {
      compute(row, from, to, size, results);
    }
  }

  // Rows of one element that are contiguous in both tensors, from `to` and `from` on.
  void add_scalars(int64_t first, int64_t past, int64_t from, int64_t to) {
    flush();
    visit_stored<A>(p_.reduced.dtype, [&](auto tag) HWY_ATTR {
      const auto* values = p_.reduced.as<decltype(tag)>() + from;
      for (int64_t row = first; row < past; row += kBlockColumns) {
        start_ = to + row, size_ = min_of(past - row, kBlockColumns);
        const A* src = p_.is_softmax ? read_run(p_.src, start_, size_, buffer_) : nullptr;
        for (int i = 0, size = size_; i < size; ++i) {
          const int64_t key = p_.index[row + i];
          if (!in_range(key, p_.layout.keys)) {
            results_[i] = padding_;
          } else if (src) {
            results_[i] = src[i] - widen(values[key]) - p_.log_sums.as<A>()[from + key];
          } else {
            results_[i] = !p_.arg || p_.arg[from + key] == row + i ? widen(values[key]) : 0;
          }
        }
        flush();
      }
    });
  }

  void flush() {
    if constexpr (std::is_floating_point_v<A>) {
      if (p_.is_softmax && !p_.log) exponentiate(results_, size_);
    }
    write_run(p_.spread, start_, size_, results_);
    size_ = 0;
  }

 private:
  HWY_INLINE void compute(int64_t row, int64_t from, int64_t to, int size,
                          A* HWY_RESTRICT results) {
    const A* values = read_run(p_.reduced, from, size, buffer_);
    if (p_.is_softmax) {
      const A *src = read_run(p_.src, to, size, buffer_), *log_sums = p_.log_sums.as<A>() + from;
      for (int i = 0; i < size; ++i) results[i] = src[i] - values[i] - log_sums[i];
    } else if (p_.arg) {
      const int64_t position = p_.layout.position(row), *arg = p_.arg + from;
      for (int i = 0; i < size; ++i) results[i] = arg[i] == position ? values[i] : 0;
    } else {
      std::copy_n(values, size, results);
    }
  }

  const Problem p_;
  const A padding_;
  int64_t start_ = 0;
  int size_ = 0;
  HWY_ALIGN A results_[kBlockColumns];
  A buffer_[kBlockColumns];
};

// Asks for the first lines of a later row's entry.
template <class A>
HWY_INLINE void prefetch_entry(const Problem& p, int64_t at) {
  const int bytes = size_of(p.reduced.dtype), size = min_of(p.layout.width, kBlockColumns);
  for (int i = 0; i < size; i += 16) {
    __builtin_prefetch(p.reduced.as<char>() + (at + i) * bytes);
    if (p.is_softmax) __builtin_prefetch(p.log_sums.as<A>() + at + i);
    if (p.arg) __builtin_prefetch(p.arg + at + i), __builtin_prefetch(p.arg + at + i + 8);
  }
}

template <class A>
void spread_rows(const Problem& problem, int64_t begin, int64_t end) {
  const Problem p = problem;  // so that stores cannot alias it
  const Layout& layout = p.layout;
  Spreader<A> spreader(p);
  while (begin < end) {
    const int64_t copy = begin / layout.rows, first = begin % layout.rows;
    const int64_t last = min_of(layout.rows, first + end - begin) - 1;
    const int64_t in_rows = layout.row_copy(copy), in_keys = layout.key_copy(copy);
    begin += last + 1 - first;
    if (layout.flat && layout.width == 1) {
      spreader.add_scalars(first, last + 1, in_keys, in_rows);
      continue;
    }
    for (int64_t row = first; row <= last; ++row) {
      const uint32_t key = p.key_of(row),
                     ahead = p.wide() ? p.key_of(min_of(row + 8, last)) : kNone;
      if (ahead != kNone) prefetch_entry<A>(p, in_keys + layout.key_offset(ahead));
      const int64_t from = key == kNone ? -1 : in_keys + layout.key_offset(key);
      const int64_t to = in_rows + layout.row_offset(row);
      for (int64_t column = 0; column < layout.width; column += kBlockColumns) {
        spreader.add(row, from < 0 ? -1 : from + column, to + column,
                     min_of(layout.width - column, kBlockColumns));
      }
    }
  }
  spreader.flush();
}

}  // namespace

void spread(const Problem& p, const Threads& threads) {
  if (!p.spread) return;
  visit_computed(p.dtype, [&](auto tag) {
    parallel_ranges(threads, p.layout.copies * p.layout.rows, (1 << 16) / p.layout.width,
                    [&](int64_t begin, int64_t end) { spread_rows<decltype(tag)>(p, begin, end); });
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
