// How each device walks a graph, and the scratch of each op. Plain C++, so that scratch can be
// sized without a device.
#pragma once

#include "core/scratch.h"
#include "graph/term_gradient.h"
#include "scatter/cuda/plan.h"
#include "scatter/steps.h"

namespace fastops::graph {

// A warp takes one node. A *lane* has `vector` neighbouring columns of one head, and a *team* of
// lanes has some heads. The teams of a warp take turns at the node's edges. Further heads, and the
// *chunks* of a head that is too wide for a warp, are further *slices*.
//
//   lane = ((team << team_bits) + (head << head_bits) + vector of that head)
struct Lanes {
  int vector, head_bits, team_bits;
  uint32_t heads;
  Divisor<int32_t> by_chunks;
  uint32_t slices;

  Lanes(int vector, int64_t heads, int64_t widest);
  // No state is larger.
  static constexpr int state_bytes(int vector, int value_bytes) {
    return (2 * vector + 2) * value_bytes;
  }
};

enum class CudaWalk {
  // One launch. A node that is longer than a piece has a whole block. Wins on a small graph,
  // where a launch costs as much as the work.
  whole_nodes,
  // As walk.h has it, with a second launch to merge the slots. Work is even, whatever the skew.
  cut_nodes,
};

struct CudaWalkPlan {
  Lanes lanes;
  CudaWalk strategy;
  Pieces pieces;
  int64_t slot_bytes = 0;

  CudaWalkPlan(const Graph& graph, const Lanes& lanes);
};

Lanes lanes_for(const Attention& p);
Lanes lanes_for(const GatherScatter& p);

// A worker has a state, and rows into which it converts and expands what it reads.
struct CpuWalkPlan {
  static constexpr int kWorkRows = 6;

  Pieces pieces;
  int64_t state_bytes, row_bytes, nodes_in_task, slots_in_task;

  explicit CpuWalkPlan(const Attention& p);
  explicit CpuWalkPlan(const GatherScatter& p);
  int64_t slot_tasks() const { return ceil_div(pieces.slots(), slots_in_task); }
  int64_t tasks(int64_t nodes) const { return slot_tasks() + ceil_div(nodes, nodes_in_task); }
  int64_t worker_bytes() const { return state_bytes + kWorkRows * row_bytes; }

 private:
  CpuWalkPlan(const Graph& graph, int64_t state_bytes, int64_t row_elements);
};

struct WalkBuffers {
  char* slots;
  char* workers = nullptr;

  WalkBuffers(Arena& arena, const Attention& p, Device device);
  WalkBuffers(Arena& arena, const GatherScatter& p, Device device);
};

// One pass of messages with terms. Without a grouping it takes atomics, or sorts and then walks.
struct SendingBuffers {
  std::optional<AtomicBuffers> atomics;
  std::optional<OwnSort> sort;
  std::optional<WalkBuffers> walk;

  template <class Problem>
  SendingBuffers(Arena& arena, const Problem& p, Device device)
      : SendingBuffers(arena, p, p.as_reduction(), device) {}
  // After the sort, if there is one.
  Walk grouped(Walk walk) const {
    return walk.grouping = sort ? sort->grouping() : walk.grouping, walk;
  }

 private:
  SendingBuffers(Arena& arena, const GatherScatter& p, const Reduction& sum, Device device);
};

// Adds up the rows of a matrix in the computed type: first those of each band, then the bands.
struct RowSum {
  int64_t rows, columns, rows_in_band, bands;
  Array matrix, band_sums;

  RowSum(Arena& arena, int64_t rows, int64_t columns, DType dtype);
};

struct AttentionBuffers {
  WalkBuffers walk;
  void* records;   // a TargetRecord for each target and head
  void* of_edges;  // for each edge and head: what the gradient of its query is multiplied by
  // As leaky_relu(z) = slope * z, the gradient of `attention` is a sum of one term for each query,
  // and then one for each key.
  RowSum attention_terms;

  AttentionBuffers(Arena& arena, const AttentionGradient& p, Device device);
};

struct GatherScatterBuffers {
  struct Term {
    TermGradient sums;
    RowSum shares;

    Term(Arena& arena, const GatherScatterGradient& p, bool of_weights);
    const Array& destination() const { return sums.is_shared ? shares.matrix : sums.gradient; }
  };

  SendingBuffers sending;
  Term terms[2];

  GatherScatterBuffers(Arena& arena, const GatherScatterGradient& p, Device device);
};

}  // namespace fastops::graph
