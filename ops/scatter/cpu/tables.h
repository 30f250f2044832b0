// The two strategies that read the rows in their own order, into a table with a cell for each key.
#pragma once

#include <atomic>
#include <numeric>

#include "scatter/cpu/folding.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// The cells of keys [low, high) of one block.
template <class Value>
class Table {
 public:
  Table(const Folding<Value>& job, int64_t block, int64_t number, int64_t low, int64_t high)
      : job_(job),
        block_(job.problem.layout(), job.plan.blocking, block),
        cell_bytes_(job.cells.bytes(block_.size)),
        table_bytes_(table_cells(job.problem.layout(), job.plan) * job.plan.cell_bytes),
        memory_(job.buffers.cells + number * table_bytes_),
        low_(low),
        high_(high) {}

  // Returns how many of rows [begin, end) it took.
  int64_t fill(int64_t begin, int64_t end) const {
    const Membership& members = job_.problem.members;
    const Reader<Value> reader(members.layout, job_.problem.source, job_.cells, block_);
    const Leaps leaps{.rows = high_ - low_ < members.layout.keys && !members.layout.is_narrow(),
                      .cells = (high_ - low_) * cell_bytes_ > kCachedTableBytes};
    job_.cells.clear(memory_, high_ - low_ + 1, block_.size);
    if (const Value* values = rows_in_place(); values && job_.cells.folds_directly(block_.size)) {
      return job_.cells.fold_directly(memory_, {values, members.index, begin, end, high_},
                                      block_.size);
    }
    int64_t taken = 0;
    for (Batch batch; begin < end; taken += batch.size) {
      if (members.layout.flat) {
        members.index.visit([&](const auto* index) HWY_ATTR {
          begin = pick_rows(batch, begin, end, [=](int64_t row) { return int64_t{index[row]}; });
        });
      } else {
        begin = pick_rows(batch, begin, end, [&](int64_t row) { return members.key_of(row); });
      }
      reader.fold(batch, memory_, leaps);
    }
    return taken;
  }

  // Keys [begin, end), after merging in those of the `others` tables that follow this one.
  void hand_over(int64_t begin, int64_t end, int64_t others, const Sink& sink) const {
    uint32_t keys[Block::kMostMatrixRows];
    for (; begin < end; begin += block_.matrix_rows()) {
      const int count = min_of(end - begin, block_.matrix_rows());
      char* cells = memory_ + (begin - low_) * cell_bytes_;
      for (int64_t other = 1; other <= others; ++other) {
        job_.cells.merge(cells, cells + other * table_bytes_, count, block_.size);
      }
      std::iota(keys, keys + count, begin);
      sink({block_, cells, count, keys});
    }
  }

 private:
  // The tensor of plain rows, if they are all this table's and need no converting.
  const Value* rows_in_place() const {
    const Layout& layout = job_.problem.layout();
    const auto* plain = std::get_if<PlainRows>(&job_.problem.source);
    const bool whole = layout.flat && high_ - low_ == layout.keys && block_.size == layout.width;
    return plain && whole && stores_directly<Value>(plain->values)
               ? plain->values.template as<Value>() + block_.in_rows[0]
               : nullptr;
  }

  // Fills the batch with the next rows that have one of these keys, and returns where it stopped.
  // No branch depends on a key.
  template <class KeyOf>
  HWY_INLINE int64_t pick_rows(Batch& batch, int64_t row, int64_t end, KeyOf key_of) const {
    const uint64_t low = low_, span = high_ - low_;
    int64_t size = 0;
    while (row < end && size < Batch::kRows * 3 / 4) {
      for (const int64_t stop = min_of(end, row + Batch::kRows - size); row < stop; ++row) {
        const uint64_t cell = key_of(row) - low;
        batch.rows[size] = row, batch.cells[size] = cell;
        size += cell < span;
      }
    }
    batch.size = size;
    return row;
  }

  const Folding<Value>& job_;
  const Block block_;
  const int64_t cell_bytes_, table_bytes_;
  char* const memory_;
  const int64_t low_, high_;
};

// The sink gets every key. Returns whether every row had a segment and a source.
template <class Value>
bool fold_by_tables(const Folding<Value>& job, const Sink& sink) {
  const int64_t rows = job.problem.layout().rows, keys = job.problem.layout().keys;
  const int64_t parts = job.plan.parts, blocks = job.plan.blocking.count;
  std::atomic<int64_t> taken = 0;
  if (job.plan.strategy == CpuStrategy::key_ranges) {
    parallel_for(job.threads, blocks * parts, [&](int64_t task, int worker) HWY_ATTR {
      const int64_t low = share(keys, task % parts, parts);
      const int64_t high = share(keys, task % parts + 1, parts);
      const Table<Value> table(job, task / parts, worker, low, high);
      const int64_t count = table.fill(0, rows);
      if (task < parts) taken += count;
      table.hand_over(low, high, 0, sink);
    });
    return taken == rows;
  }
  parallel_for(job.threads, blocks * parts, [&](int64_t task, int) HWY_ATTR {
    const int64_t count =
        Table<Value>(job, task / parts, task, 0, keys)
            .fill(share(rows, task % parts, parts), share(rows, task % parts + 1, parts));
    if (task < parts) taken += count;
  });
  const int64_t ranges = clamp(keys * job.plan.cell_bytes / part_size(1 << 16, 8), 1, parts);
  parallel_for(job.threads, blocks * ranges, [&](int64_t task, int) HWY_ATTR {
    const int64_t block = task / ranges, range = task % ranges;
    Table<Value>(job, block, block * parts, 0, keys)
        .hand_over(share(keys, range, ranges), share(keys, range + 1, ranges), parts - 1, sink);
  });
  return taken == rows;
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
