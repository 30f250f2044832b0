// Reading rows by segment leaps about the data, and in a large tensor each leap costs a walk of
// page tables that no cache holds. Here each task owns a range of keys and reads their rows in
// memory order, so the leaps are in a table of states, which is many times smaller.
#include "scatter/cpu/columns.h"
#include "scatter/cpu/passes.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

constexpr int kBatchRows = 1024, kRowsAhead = 8;
constexpr uint32_t kLeftOut = kNone;  // in place of a count

template <class Policy>
class Streamer {
  using A = typename Policy::Value;
  using Row = Columns<Policy>;

 public:
  Streamer(const Problem& p, const CpuBuffers& b, int worker, int64_t low, int64_t high)
      : p_(p),
        table_(reinterpret_cast<A*>(b.states) + worker * b.slice * Row::elements(p.layout.width)),
        width_(p.layout.width),
        stride_(Row::elements(width_)),
        low_(low),
        high_(high) {}

  void run() {
    for (int64_t key = low_; key < high_; ++key) state(key).clear();
    for (int64_t row = 0; row < p_.layout.rows;) {
      fold(p_.index.is_64 ? collect<int64_t>(row) : collect<int32_t>(row));
    }
    for (int64_t key = low_; key < high_; ++key) {
      if (const uint32_t count = p_.counts[key]; count && count != kLeftOut) {
        state(key).emit(key * width_, count);
      }
    }
  }

 private:
  HWY_INLINE A* states_of(int64_t key) const { return table_ + (key - low_) * stride_; }
  HWY_INLINE Row state(int64_t key) const { return {p_, width_, states_of(key)}; }

  // Takes the next rows that have one of this task's keys. No branch depends on a key.
  template <class Index>
  int collect(int64_t& next) {
    const Index* index = static_cast<const Index*>(p_.index.data);
    const uint64_t low = low_, span = high_ - low_;
    const int64_t rows = p_.layout.rows;
    int64_t row = next, size = 0, kept = 0;
    for (; row < rows && size < kBatchRows; ++row) {
      rows_[size] = row;
      size += static_cast<uint64_t>(int64_t{index[row]}) - low < span;
    }
    for (int i = 0; i < size; ++i) {
      const uint32_t taken = rows_[i], key = index[taken];
      rows_[kept] = taken, keys_[kept] = key;
      kept += p_.counts[key] != kLeftOut;
    }
    next = row;
    return kept;
  }

  void fold(int size) {
    const int bytes = size_of(p_.dtype);
    A buffer[kBlockColumns];
    for (int i = 0; i < size; ++i) {
      const int ahead = min_of(i + kRowsAhead, size - 1);
      prefetch(p_.src.as<char>() + int64_t{rows_[ahead]} * width_ * bytes, width_ * bytes);
      prefetch(states_of(keys_[ahead]), stride_ * sizeof(A));
      const A* values = read_run(p_.src, int64_t{rows_[i]} * width_, width_, buffer);
      state(keys_[i]).fold(values, rows_[i], p_.counts[keys_[i]]++);
    }
  }

  const Problem p_;
  A* const table_;
  const int width_, stride_;
  const int64_t low_, high_;
  uint32_t rows_[kBatchRows], keys_[kBatchRows];
};

}  // namespace

void reduce_streamed(const Problem& p, const CpuBuffers& b, const Threads& threads) {
  const int64_t rows = p.layout.rows, keys = p.layout.keys;
  const auto key_at = [&](int64_t at) { return min_of<int64_t>(p.grouping.keys[at], keys); };
  for (int64_t part = 0; part < b.parts; ++part) {
    for (int64_t at : {share(rows, part, b.parts), share(rows, part + 1, b.parts) - 1}) {
      if (key_at(at) < keys) p.counts[key_at(at)] = kLeftOut;
    }
  }
  // Equal shares of the rows that are not padding, cut into slices. Even forged keys give no two
  // tasks one key.
  const int64_t used = first_where(rows, [&](int64_t at) { return key_at(at) == keys; });
  std::vector<int64_t> bounds{0};
  for (int task = 1; task <= threads.count; ++task) {
    const int64_t at = share(used, task, threads.count), low = bounds.back();
    const int64_t span = (at < used ? key_at(at) : keys) - low, slices = ceil_div(span, b.slice);
    for (int64_t i = 1; i <= slices; ++i) bounds.push_back(low + share(span, i, slices));
  }

  visit_computed(p.dtype, [&](auto tag) {
    visit_policy<decltype(tag)>(p.reduce, [&](auto policy) {
      parallel_for(threads, bounds.size() - 1, [&](int64_t task, int worker) HWY_ATTR {
        Streamer<decltype(policy)>(p, b, worker, bounds[task], bounds[task + 1]).run();
      });
    });
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
