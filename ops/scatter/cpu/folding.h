// What the strategies of plan.h share. Each folds every segment, and hands the cells to a Sink.
#pragma once

#include "scatter/cpu/reader.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// Segments whose cells are complete: at most `block.matrix_rows()`, in the order of their keys.
struct Finished {
  const Block& block;
  char* cells;
  int count;
  const uint32_t* keys;  // one that is out of range is padding
  // If the rows are grouped, segment i is at positions [bounds[i], bounds[i + 1]).
  const uint32_t* bounds = nullptr;
};

// Where those segments are in a tensor with an entry for each key.
class KeyPlaces {
 public:
  KeyPlaces(const Layout& layout, const Finished& done)
      : places{done.block, done.block.in_keys, offsets_, done.count} {
    for (int i = 0; i < done.count; ++i) {
      offsets_[i] = done.keys[i] < layout.keys ? layout.key_offset(done.keys[i]) : -1;
    }
    const int64_t first = offsets_[0], last = offsets_[done.count - 1];
    places.adjacent = done.block.size == layout.width && first >= 0 &&
                      last - first == (done.count - 1) * layout.width;
  }

  Places places;

 private:
  int64_t offsets_[Block::kMostMatrixRows];
};

// Several threads call it at once.
using Sink = std::function<void(const Finished&)>;

template <class Value>
struct Folding {
  const Segmented& problem;
  const CpuPlan plan;
  const CpuBuffers buffers;
  const std::unique_ptr<Cells<Value>> owned_cells;
  const Cells<Value>& cells;
  const Threads threads;

  Folding(const Segmented& problem, Arena& arena, const Threads& all)
      : problem(problem),
        plan(plan_on_cpu(problem, all.count)),
        buffers(arena, problem, plan),
        owned_cells(Cells<Value>::of(problem.reducer)),
        cells(*owned_cells),
        threads{plan.threads, all.schedule} {}
};

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
