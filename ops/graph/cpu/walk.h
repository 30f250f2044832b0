// Runs a *program* on every node: see graph/walk.h. Each task has a copy of it, which offers
//   empty(state)                        the state of no edges
//   enter(node)                         reads what all the node's edges share
//   prefetch(edge), fold(state, edge)
//   merge(state, later)
//   finish(node, state)                 writes the node's results; it may change the state
#pragma once

#include "core/cpu/simd.h"
#include "graph/entries.h"
#include "scatter/cpu/matrix.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::graph::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;
using namespace fastops::scatter::FASTOPS_TARGET;

// The work rows of one worker.
template <class Value>
struct WorkRows {
  char* memory;
  int64_t row_bytes;

  Value* operator[](int row) const { return reinterpret_cast<Value*>(memory + row * row_bytes); }
};

HWY_INLINE void prefetch_row(const Array& array, int64_t row, int64_t elements) {
  const int64_t bytes = elements * size_of(array.dtype);
  if (array) prefetch(array.as<char>() + row * bytes, min_of(bytes, 1024));
}

template <class Value>
HWY_INLINE void add_scaled(Value* HWY_RESTRICT sums, Value factor, const Value* HWY_RESTRICT terms,
                           int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * terms[i];
}

template <class Program>
void fold_part(const Walk& walk, Program& program, const Part& part, char* state) {
  constexpr uint32_t kRowsAhead = 4, kEndsAhead = 16;
  program.empty(state);
  if (part.span.size()) program.enter(part.node);
  const char* other_ends = static_cast<const char*>(walk.other_ends.data);
  for (uint32_t at = part.span.begin; at < part.span.end; ++at) {
    if (walk.edges - at > kEndsAhead) {
      const int64_t later = walk.grouping.row_at(at + kEndsAhead);
      __builtin_prefetch(other_ends + later * (walk.other_ends.is_64 ? 8 : 4));
      if (const Edge soon = walk.edge_at(at + kRowsAhead)) program.prefetch(soon);
    }
    if (const Edge edge = walk.edge_at(at)) program.fold(state, edge);
  }
}

// `make(work rows)` gives a program.
template <class Value, class Make>
void walk_edges(const Walk& walk, const CpuWalkPlan& plan, const WalkBuffers& buffers,
                const Threads& threads, Make make) {
  const Pieces& pieces = plan.pieces;
  const auto slot = [&](int64_t number) { return buffers.slots + number * plan.state_bytes; };
  const auto state_of = [&](int worker) { return buffers.workers + worker * plan.worker_bytes(); };
  const auto program_of = [&](int worker) HWY_ATTR {
    return make(WorkRows<Value>{state_of(worker) + plan.state_bytes, plan.row_bytes});
  };

  parallel_for(threads, plan.tasks(walk.nodes), [&](int64_t task, int worker) HWY_ATTR {
    auto program = program_of(worker);
    const bool of_slots = task < plan.slot_tasks();
    const int64_t count = of_slots ? plan.slots_in_task : plan.nodes_in_task;
    const int64_t first = (of_slots ? task : task - plan.slot_tasks()) * count;
    for (int64_t at = first; at < min_of(first + count, of_slots ? pieces.slots() : walk.nodes);
         ++at) {
      const Part part = of_slots ? pieces.in_slot(walk, at) : pieces.whole(walk, at);
      if (!part) continue;
      fold_part(walk, program, part, of_slots ? slot(at) : state_of(worker));
      if (!of_slots) program.finish(part.node, state_of(worker));
    }
  });

  // In pairs, so that no chain of additions is long. One thread does it, as it is little work.
  if (pieces.count == 0) return;
  auto program = program_of(0);
  for (int64_t piece = 0; piece < pieces.count; ++piece) {
    const Part part = pieces.starting_in(walk, piece);
    if (!part) continue;
    const int64_t slots = pieces.slots_of(part.span);
    for (int64_t distance = 1; distance < slots; distance *= 2) {
      for (int64_t step = 0; step + distance < slots; step += 2 * distance) {
        program.merge(slot(Pieces::slot_at(piece, step)),
                      slot(Pieces::slot_at(piece, step + distance)));
      }
    }
    program.finish(part.node, slot(Pieces::slot_at(piece, 0)));
  }
}

// A program whose state is `size` sums.
template <class Value>
struct Summing {
  int64_t size;

  static Value* sums(char* state) { return reinterpret_cast<Value*>(state); }
  void empty(char* state) const { std::fill_n(sums(state), size, 0); }
  void merge(char* state, char* later) const {
    add_scaled(sums(state), Value(1), sums(later), size);
  }
};

inline void clear_padding(const PaddedRows& padded, const Threads& threads) {
  parallel_ranges(threads, padded.edges(), 1 << 16, [&](int64_t edge, int64_t end) {
    for (; edge < end; ++edge) {
      if (!padded.is_padding(edge)) continue;
      for (const auto& [data, bytes] : padded.tensors) {
        if (data) std::memset(static_cast<char*>(data) + edge * bytes, 0, bytes);
      }
    }
  });
}

template <class Value>
void add_rows(const RowSum& sum, const Array& result, const Threads& threads) {
  if (sum.columns == 0) return;
  const int64_t columns = sum.columns;
  Value* bands = sum.band_sums.as<Value>();
  parallel_ranges(threads, sum.rows, sum.rows_in_band, [&](int64_t row, int64_t end) HWY_ATTR {
    Value* band = bands + row / sum.rows_in_band * columns;
    std::fill_n(band, columns, 0);
    for (; row < end; ++row) {
      add_scaled(band, Value(1), sum.matrix.as<Value>() + row * columns, columns);
    }
  });
  for (int64_t column = 0; column < columns; ++column) {
    double total = 0;
    for (int64_t band = 0; band < sum.bands; ++band) total += bands[band * columns + column];
    result.set(column, Value(total));
  }
}

template <class Body>
void visit_value(DType dtype, Body body) {
  visit_among<float, double>(traits_of(dtype).computed_in, body);
}

}  // namespace fastops::graph::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
