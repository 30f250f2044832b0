// A float32 sum of short rows by an index that turns out to be sorted: one pass, with no table and
// no branch on a key. The running sum restarts where the key changes, and is stored after every
// row, so a segment's last row leaves its total. As in the Sum policy, it is kept in float64.
#pragma once

#include <atomic>
#include <vector>

#include "core/strategy.h"
#include "scatter/cpu/block.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

template <class Index>
class SortedRuns {
 public:
  static constexpr int kMostWidth = 32;

  SortedRuns(const Reduction& p, const Index* index)
      : layout_(p.layout()),
        index_(index),
        values_(std::get<PlainRows>(p.source).values.as<float>()),
        output_(p.output.values.as<float>()) {}

  // Returns false, with the output undefined, unless the index is valid and ascends between any
  // padding at its ends.
  bool sum(const Threads& threads) const {
    int64_t begin = 0, end = layout_.rows;
    while (begin < end && index_[begin] < 0) ++begin;
    while (begin < end && index_[end - 1] < 0) --end;
    if (begin == end || index_[end - 1] >= layout_.segments) return false;

    // Shares whose first keys ascend write to different rows, whatever else the index holds.
    std::vector<Share> shares(min_of(useful_threads(layout_, threads.count), end - begin));
    const int64_t count = shares.size();
    for (int64_t i = 0; i < count; ++i) {
      Share& part = shares[i];
      part.begin = begin + share(end - begin, i, count);
      part.end = begin + share(end - begin, i + 1, count);
      part.key_before = i ? index_[part.begin - 1] : -1;
      const int64_t first = index_[part.begin];
      if (first < part.key_before || first > index_[part.end - 1]) return false;
    }
    std::atomic<bool> sorted = true;
    parallel_for(threads, count, [&](int64_t i, int) HWY_ATTR {
      if (!sum_share(shares[i])) sorted = false;
    });
    if (!sorted) return false;
    join(shares);
    clear_keys(index_[end - 1] + 1, layout_.keys);
    return true;
  }

 private:
  static constexpr int kChunkRows = 256;

  // A neighbour may have more rows of its first segment and of its last.
  struct alignas(64) Share {
    int64_t begin, end, key_before;
    double first_sums[kMostWidth] = {}, last_sums[kMostWidth] = {};
  };

  void clear_keys(int64_t begin, int64_t end) const {
    if (begin < end) std::fill(output_ + begin * layout_.width, output_ + end * layout_.width, 0.f);
  }

  bool sum_share(Share& part) const {
    const int64_t width = layout_.width, last_key = index_[part.end - 1];
    int64_t row = part.begin;
    const Index first_key = index_[row];
    uint64_t goes_on[kChunkRows];  // all ones where a row has the key of the row before it
    std::fill_n(goes_on, kChunkRows, ~uint64_t{0});
    for (int64_t count = kChunkRows; count == kChunkRows; row += count) {
      count = 0;
      while (count < min_of(kChunkRows, part.end - row) && index_[row + count] == first_key)
        ++count;
      float unwanted[kMostWidth];
      add_columns(row, count, goes_on, part.first_sums, [&](int64_t) { return unwanted; });
    }
    for (; row < part.end; row += kChunkRows) {
      const int64_t count = min_of(kChunkRows, part.end - row);
      const Index* keys = index_ + row;
      Index falls = 0;
      for (int64_t i = 0; i < count; ++i) {
        falls |= keys[i] < keys[i - 1];
        goes_on[i] = -uint64_t{keys[i] == keys[i - 1]};
      }
      if (falls || keys[count - 1] > last_key) return false;
      clear_keys(int64_t{keys[-1]} + 1, keys[count - 1]);
      add_columns(row, count, goes_on, part.last_sums,
                  [=, output = output_](int64_t i) { return output + keys[i] * width; });
    }
    clear_keys(part.key_before + 1, first_key);
    return true;
  }

  // As many columns at a time as a vector holds, and then halves of that.
  template <int kLanes = HWY_MAX_BYTES / sizeof(double), class Destination>
  HWY_INLINE void add_columns(int64_t row, int64_t count, const uint64_t* goes_on, double* sums,
                              Destination destination, int64_t column = 0) const {
    const hn::FixedTag<double, kLanes> doubles;
    const hn::Rebind<float, decltype(doubles)> floats;
    const hn::Rebind<uint64_t, decltype(doubles)> words;
    const int64_t width = layout_.width;
    for (; column + kLanes <= width; column += kLanes) {
      const float* values = values_ + row * width + column;
      auto sum = hn::LoadU(doubles, sums + column);
      for (int64_t i = 0; i < count; ++i) {
        sum = hn::And(sum, hn::BitCast(doubles, hn::Set(words, goes_on[i])));
        sum += hn::PromoteTo(doubles, hn::LoadU(floats, values + i * width));
        hn::StoreU(hn::DemoteTo(floats, sum), floats, destination(i) + column);
      }
      hn::StoreU(sum, doubles, sums + column);
    }
    if constexpr (kLanes > 1)
      add_columns<kLanes / 2>(row, count, goes_on, sums, destination, column);
  }

  // Writes the segments that the shares begin with.
  void join(std::vector<Share>& shares) const {
    const double* open = nullptr;  // the sums so far of the segment that the last share ended with
    for (Share& part : shares) {
      const int64_t key = index_[part.begin];
      for (int64_t column = 0; column < layout_.width; ++column) {
        if (key == part.key_before) part.first_sums[column] += open[column];
        output_[key * layout_.width + column] = part.first_sums[column];
      }
      open = key == index_[part.end - 1] ? part.first_sums : part.last_sums;
    }
  }

  const Layout& layout_;
  const Index* index_;
  const float* values_;
  float* output_;
};

// Returns whether it did the whole job. Trying costs a shuffled index next to nothing.
inline bool sum_if_sorted(const Reduction& p, const Threads& threads) {
  const Layout& layout = p.layout();
  const bool possible = p.dtype == DType::f32 && p.reducer.reduce == Reduce::sum &&
                        p.has_plain_rows() && !p.has_initial && !p.output.counts && layout.flat &&
                        layout.copies == 1 && layout.width <= SortedRuns<int64_t>::kMostWidth;
  bool done = choose<bool>({
      {true, "scatter.cpu.sorted_runs", possible, layout.rows >= 4096 && !is_mostly_empty(layout)},
      {false, "scatter.cpu.any_order", true},
  });
  if (!done) return false;
  p.members.index.visit([&](const auto* index)
                            HWY_ATTR { done = SortedRuns(p, index).sum(threads); });
  return done;
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
