// The strategy that reads the rows in the order of their keys. A task folds an equal share of them,
// whatever the sizes of the segments:
//
//   keys    0 0 1 1 1 2 2 | 2 2 2 2 2 2 2 | 2 3 3 5 5 6 6
//           ---       ---   -------------   -         ---   loose ends
//
// It hands over the segments inside its share. The loose ends are then merged, in order.
#pragma once

#include <utility>

#include "scatter/cpu/folding.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

template <class Value>
class GroupWalker {
 public:
  GroupWalker(const Folding<Value>& job, const Grouping& grouping, const Sink& sink, int64_t block)
      : job_(job),
        grouping_(grouping),
        sink_(sink),
        block_(job.problem.layout(), job.plan.blocking, block),
        first_end_(2 * block * job.plan.parts),
        cell_bytes_(job.cells.bytes(block_.size)) {}

  void fold_part(int64_t part) {
    const Layout& layout = job_.problem.layout();
    const Reader<Value> reader(layout, job_.problem.source, job_.cells, block_);
    const int64_t parts = job_.plan.parts, end = share(layout.rows, part + 1, parts);
    int64_t at = share(layout.rows, part, parts);
    bool leads = parts > 1;  // the open segment is the part's first
    if (parts > 1) job_.buffers.loose_ends[first_end_ + 2 * part].exists = false;

    // Cell 0 is the open segment, which the last batch left unfinished.
    keys_[0] = grouping_.keys[at], bounds_[0] = at;
    job_.cells.clear(cells_, 1, block_.size);
    for (Batch batch; at < end;) {
      const int finished = take_rows(batch, at, end);
      job_.cells.clear(cell(1), finished, block_.size);
      reader.fold(batch, cells_, {.rows = grouping_.order != nullptr, .cells = false});
      if (finished == 0) continue;
      if (leads) leave(2 * part);
      const int first = std::exchange(leads, false);
      if (finished > first) {
        sink_({block_, cell(first), finished - first, keys_ + first, bounds_ + first});
      }
      std::memcpy(cells_, cell(finished), cell_bytes_);
      keys_[0] = keys_[finished], bounds_[0] = bounds_[finished];
    }
    bounds_[1] = end;
    parts > 1 ? leave(2 * part + 1) : sink_({block_, cells_, 1, keys_, bounds_});
  }

  void join_loose_ends() {
    char* open = nullptr;
    for (int64_t number = 0; number < 2 * job_.plan.parts; ++number) {
      const LooseEnd& end = job_.buffers.loose_ends[first_end_ + number];
      if (!end.exists) continue;
      if (open && end.key == keys_[0] && end.begin == bounds_[1]) {
        job_.cells.merge(open, loose_cell(number), 1, block_.size);
      } else {
        if (open) sink_({block_, open, 1, keys_, bounds_});
        open = loose_cell(number), keys_[0] = end.key, bounds_[0] = end.begin;
      }
      bounds_[1] = end.end;
    }
    sink_({block_, open, 1, keys_, bounds_});
  }

 private:
  // No State is larger.
  static constexpr int kMostStateBytes = 24;
  static constexpr int kCellsBytes =
      (kMatrixElements + kBlockColumns) * kMostStateBytes + (Block::kMostMatrixRows + 1) * 8;

  char* cell(int number) { return cells_ + number * cell_bytes_; }
  char* loose_cell(int64_t number) const {
    return job_.buffers.cells + (first_end_ + number) * job_.plan.cell_bytes;
  }

  void leave(int64_t number) const {
    job_.buffers.loose_ends[first_end_ + number] = {true, keys_[0], bounds_[0], bounds_[1]};
    std::memcpy(loose_cell(number), cells_, cell_bytes_);
  }

  // Fills the batch from position `at` on. Returns the cell of its last segment, which is how many
  // segments end in it. No branch depends on a key.
  int take_rows(Batch& batch, int64_t& position, int64_t end) {
    const Grouping grouping = grouping_;
    const uint32_t keys = job_.problem.layout().keys, rows = job_.problem.layout().rows;
    const int64_t most = block_.matrix_rows();
    int64_t at = position, size = 0, segment = 0;
    uint32_t open_key = keys_[0];
    bounds_[1] = at;
    for (end = min_of(end, at + Batch::kRows); at < end && segment < most; ++at) {
      const uint32_t key = grouping.keys[at], row = grouping.row_at(at);
      segment += key != open_key;
      keys_[segment] = open_key = key, bounds_[segment + 1] = at + 1;
      batch.rows[size] = row, batch.cells[size] = segment;
      size += (key < keys) & (row < rows);
    }
    batch.size = size, position = at;
    return segment;
  }

  const Folding<Value>& job_;
  const Grouping grouping_;
  const Sink& sink_;
  const Block block_;
  const int64_t first_end_, cell_bytes_;
  uint32_t keys_[Block::kMostMatrixRows + 1], bounds_[Block::kMostMatrixRows + 2];
  alignas(64) char cells_[kCellsBytes];
};

// The grouping that the call has, or else a new one.
template <class Value>
Grouping grouping_of(const Folding<Value>& job, Arena& arena) {
  const Segmented& p = job.problem;
  if (p.grouping) return *p.grouping;
  if (p.returned_grouping) return {p.returned_grouping->keys, p.returned_grouping->order};
  CpuSort(p.layout(), job.threads.count).run(p.members, job.buffers.sorted, arena, job.threads);
  return {job.buffers.sorted.keys, job.buffers.sorted.order};
}

// The sink gets the keys that have rows, and the padding.
template <class Value>
void fold_by_groups(const Folding<Value>& job, const Grouping& grouping, const Sink& sink) {
  if (job.problem.layout().rows == 0) return;
  const int64_t parts = job.plan.parts, blocks = job.plan.blocking.count;
  parallel_for(job.threads, blocks * parts, [&](int64_t task, int) HWY_ATTR {
    GroupWalker<Value>(job, grouping, sink, task / parts).fold_part(task % parts);
  });
  parallel_for(job.threads, parts > 1 ? blocks : 0, [&](int64_t block, int) HWY_ATTR {
    GroupWalker<Value>(job, grouping, sink, block).join_loose_ends();
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
