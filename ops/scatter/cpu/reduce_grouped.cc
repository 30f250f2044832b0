// A task folds an equal share of the sorted rows, whatever the sizes of the segments. It leaves the
// segments that it shares with its neighbours as partials, which are then merged in order.
#include "scatter/cpu/columns.h"
#include "scatter/cpu/passes.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

constexpr int kRowsAhead = 12;  // rows lie anywhere in memory, so the hardware cannot foresee them

// Some columns of one copy.
struct Block {
  int64_t column, in_src, in_reduced;
  int size;
  bool counts;  // one block records the counts for all

  Block(const Layout& layout, int64_t number) : counts(number == 0) {
    const int64_t per_copy = ceil_div(layout.width, kBlockColumns), copy = number / per_copy;
    column = number % per_copy * kBlockColumns;
    size = min_of(layout.width - column, kBlockColumns);
    in_src = layout.row_copy(copy) + column, in_reduced = layout.key_copy(copy) + column;
  }
};

template <class A>
HWY_INLINE const A* read_row(const Problem& p, const Block& block, const Entry& entry, A* buffer) {
  const A* values = read_run(p.src, entry.offset + block.in_src, block.size, buffer);
  if (!p.weights) return values;
  for (int i = 0, head = block.column / p.head_width; i < block.size; ++head) {
    const A weight = p.weights.get<A>(entry.row * p.heads + head);
    const int end = min_of<int64_t>((head + 1) * p.head_width - block.column, block.size);
    for (; i < end; ++i) buffer[i] = values[i] * weight;
  }
  return buffer;
}

template <class Policy>
class Reducer {
  using A = typename Policy::Value;
  using Shared = Partial<Policy, 1>;

 public:
  Reducer(const Problem& p, const CpuBuffers& b, int64_t block)
      : p_(p), b_(b), number_(block), block_(p.layout, block), columns_(p_, block_.size, memory_) {
    columns_.clear();
  }

  void fold_part(int64_t part) {
    const Problem p = p_;
    const Columns<Policy> columns(p_, block_.size, memory_);  // so that stores cannot alias it
    const int64_t begin = start(part), end = start(part + 1);
    const int bytes = size_of(p.dtype);
    bool first = true;
    A buffer[kBlockColumns];
    for (int64_t at = begin; at < end; ++at) {
      const int64_t ahead = p.grouped(min_of(at + kRowsAhead, end - 1)).offset + block_.in_src;
      if (ahead >= 0) prefetch(p.src.as<char>() + ahead * bytes, block_.size * bytes);
      const Entry entry = p.grouped(at);
      if (entry.offset >= 0) columns.fold(read_row(p, block_, entry, buffer), entry.row, count_++);
      if (at + 1 < p.layout.rows && p.grouping.keys[at + 1] == p.grouping.keys[at]) continue;
      if (first && part > 0) {
        save(part, kHead);
      } else {
        emit(entry.key);
      }
      if (first && b_.states) {  // all but the last of the other segments were streamed
        const uint32_t* rest = p.grouping.keys + at + 1;
        at += first_where(end - at - 1,
                          [&](int64_t i) { return rest[i] == p.grouping.keys[end - 1]; });
      }
      first = false;
    }
    if (b_.parts > 1) save(part, kTail);
  }

  // Ends the first segment of each part, which the tails before it belong to.
  void join_parts() {
    const uint32_t* keys = p_.grouping.keys;
    for (int64_t part = 0; part < b_.parts; ++part) {
      const int64_t begin = start(part), last = min_of(start(part + 1), p_.layout.rows - 1);
      const bool ends =
          part + 1 == b_.parts || std::any_of(keys + begin, keys + last + 1,
                                              [&](uint32_t key) { return key != keys[begin]; });
      if (part > 0 && ends) {
        append(part, kHead);
        emit(keys[begin]);
      }
      append(part, kTail);
    }
  }

  void fill_empty(int64_t begin, int64_t end) const {
    for (int64_t key = begin; key < end; ++key) {
      if (p_.counts[key] == 0) columns_.emit(p_.layout.key_offset(key) + block_.in_reduced, 0);
    }
  }

 private:
  enum End { kHead, kTail };

  int64_t start(int64_t part) const { return share(p_.layout.rows, part, b_.parts); }
  Shared* shared(int64_t part, End end) const {
    return reinterpret_cast<Shared*>(b_.partials) +
           ((number_ * b_.parts + part) * 2 + end) * b_.block_columns;
  }

  void save(int64_t part, End end) {
    Shared* to = shared(part, end);
    for (int i = 0; i < block_.size; ++i) to[i] = {{columns_.get(i)}, count_};
    columns_.clear(), count_ = 0;
  }
  void append(int64_t part, End end) {
    const Shared* from = shared(part, end);
    for (int i = 0; i < block_.size; ++i) {
      columns_.set(i, Policy::merge(columns_.get(i), count_, from[i].states[0], from->count));
    }
    count_ += from->count;
  }
  void emit(uint32_t key) {
    if (key < p_.layout.keys) {
      columns_.emit(p_.layout.key_offset(key) + block_.in_reduced, count_);
      if (block_.counts) p_.counts[key] = count_;
    }
    columns_.clear(), count_ = 0;
  }

  const Problem p_;
  const CpuBuffers& b_;
  const int64_t number_;
  const Block block_;
  HWY_ALIGN A memory_[Columns<Policy>::elements(kBlockColumns)];
  const Columns<Policy> columns_;
  uint32_t count_ = 0;
};

template <class Policy>
void run(const Problem& p, const CpuBuffers& b, const Threads& threads) {
  parallel_for(threads, b.blocks * b.parts, [&](int64_t task, int) HWY_ATTR {
    Reducer<Policy>(p, b, task / b.parts).fold_part(task % b.parts);
  });
  parallel_for(threads, b.parts > 1 ? b.blocks : 0,
               [&](int64_t block, int) HWY_ATTR { Reducer<Policy>(p, b, block).join_parts(); });
  const int64_t keys = p.layout.keys, ranges = ceil_div(keys, 1 << 13);
  parallel_for(threads, b.blocks * ranges, [&](int64_t task, int) HWY_ATTR {
    Reducer<Policy>(p, b, task / ranges)
        .fill_empty(share(keys, task % ranges, ranges), share(keys, task % ranges + 1, ranges));
  });
}

}  // namespace

void reduce_grouped(const Problem& p, const CpuBuffers& b, const Threads& threads) {
  visit_computed(p.dtype, [&](auto tag) {
    visit_policy<decltype(tag)>(p.reduce,
                                [&](auto policy) { run<decltype(policy)>(p, b, threads); });
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
