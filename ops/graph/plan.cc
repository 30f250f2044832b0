#include "graph/plan.h"

#include "core/cpu/parallel.h"
#include "core/strategy.h"

namespace fastops::graph {
namespace {

constexpr int64_t kSmallEdges = 1 << 15;
constexpr int64_t kCacheLine = 64;

// From `bits` on, the shortest pieces whose slots fit.
Pieces pieces_for(const Graph& graph, int bits, int64_t slot_bytes) {
  while (times(Pieces(graph.edges(), bits).slots(), slot_bytes) > graph.scratch_limit / 4 &&
         bits < 31) {
    ++bits;
  }
  return {graph.edges(), bits};
}

int vector_for(DType dtype, std::initializer_list<int64_t> runs) {
  bool fits = traits_of(dtype).computed_in == DType::f32;
  for (const int64_t run : runs) fits &= run % 4 == 0;
  return fits ? 4 : 1;
}

template <class Problem>
void lay_out(WalkBuffers& buffers, Arena& arena, const Problem& p, Device device) {
  if (device == Device::cuda) {
    const CudaWalkPlan plan(p, lanes_for(p));
    buffers.slots = arena.take<char>(plan.pieces.slots() * plan.slot_bytes);
    return;
  }
  const CpuWalkPlan plan(p);
  const int64_t tasks = plan.tasks(max_of(p.by_source.nodes, p.by_target.nodes));
  buffers.slots = arena.take<char>(plan.pieces.slots() * plan.state_bytes);
  buffers.workers = arena.take<char>(times(workers_for(tasks), plan.worker_bytes()));
}

}  // namespace

Lanes::Lanes(int vector, int64_t heads, int64_t widest)
    : vector(vector),
      head_bits(min_of(ceil_log2(widest / vector), 5)),
      team_bits(min_of(head_bits + ceil_log2(heads), 5)),
      heads(heads),
      by_chunks(ceil_div(widest, vector << head_bits)),
      slices(ceil_div(heads, 1 << (team_bits - head_bits)) * by_chunks.value) {}

Lanes lanes_for(const Attention& p) {
  const int64_t depth = p.scoring.score == Score::additive ? 0 : p.depth;
  return {vector_for(p.dtype, {depth, p.width}), p.heads, max_of(depth, p.width)};
}

Lanes lanes_for(const GatherScatter& p) {
  return {vector_for(p.dtype, {p.weights.run, p.bias.run}), 1, p.width};
}

CudaWalkPlan::CudaWalkPlan(const Graph& graph, const Lanes& lanes)
    : lanes(lanes),
      strategy(choose<CudaWalk>({
          {CudaWalk::whole_nodes, "graph.cuda.whole_nodes", graph.edges() <= kSmallEdges},
          {CudaWalk::cut_nodes, "graph.cuda.cut_nodes", true},
      })) {
  if (strategy == CudaWalk::whole_nodes) {
    pieces = Pieces(graph.edges(), part_size(6, 1));
    return;
  }
  const int state_bytes = Lanes::state_bytes(lanes.vector, computed_size_of(graph.dtype));
  slot_bytes = times(lanes.slices, state_bytes << lanes.team_bits);
  // Short pieces keep a middling graph parallel, and long ones leave less to merge.
  const int bits = clamp(ceil_log2(graph.edges()) - 13, 5, 7);
  pieces = pieces_for(graph, part_size(bits, 1), slot_bytes);
}

// Pieces are short enough for sums in float32, and do not depend on the number of threads.
CpuWalkPlan::CpuWalkPlan(const Graph& graph, int64_t unaligned_state_bytes, int64_t row_elements)
    : state_bytes(round_up(unaligned_state_bytes, kCacheLine)),
      row_bytes(round_up(row_elements * computed_size_of(graph.dtype), kCacheLine)) {
  pieces = pieces_for(graph, part_size(8, 1), state_bytes);
  const int64_t rows_in_task = part_size(max_of((1 << 17) / (row_elements + 16), 64), 4);
  const int64_t nodes = max_of(min_of(graph.by_source.nodes, graph.by_target.nodes), 1);
  nodes_in_task = ceil_div(rows_in_task, 1 + min_of(graph.edges() / nodes, 1 << 8));
  slots_in_task = 2 * max_of(rows_in_task >> pieces.bits, part_size(16, 1));
}

CpuWalkPlan::CpuWalkPlan(const Attention& p)
    : CpuWalkPlan(p, times(p.heads, p.width + max_of(p.depth, 2)) * computed_size_of(p.dtype),
                  times(p.heads, max_of(p.width, max_of(p.depth, 1)))) {}

// A count, and for each column a float64 or an extreme with its edge.
CpuWalkPlan::CpuWalkPlan(const GatherScatter& p)
    : CpuWalkPlan(p, (p.width + 1) * 2 * computed_size_of(p.dtype), p.width) {}

WalkBuffers::WalkBuffers(Arena& arena, const Attention& p, Device device) {
  lay_out(*this, arena, p, device);
}

WalkBuffers::WalkBuffers(Arena& arena, const GatherScatter& p, Device device) {
  lay_out(*this, arena, p, device);
}

SendingBuffers::SendingBuffers(Arena& arena, const GatherScatter& p, const Reduction& sum,
                               Device device) {
  const bool possible = allows_atomics(sum) && sum.reducer.is_sum() && p.width > 0;
  if (device == Device::cuda && choose<bool>({{true, "graph.cuda.atomics", possible,
                                               possible && atomics_win(sum, sum.output)},
                                              {false, "graph.cuda.walk", true}})) {
    atomics.emplace(arena, sum, sum.output);
    return;
  }
  if (!sum.grouping) sort.emplace(arena, sum.members, MakeSegments::Task::sort, device);
  walk.emplace(arena, p, device);
}

RowSum::RowSum(Arena& arena, int64_t rows, int64_t columns, DType dtype)
    : rows(rows),
      columns(columns),
      rows_in_band(part_size(max_of(ceil_div(rows, 512), 128), 2)),
      bands(ceil_div(rows, rows_in_band)) {
  const auto take = [&](int64_t count) {
    return Array(arena.take<char>(times(count, columns) * computed_size_of(dtype)),
                 traits_of(dtype).computed_in);
  };
  matrix = take(rows), band_sums = take(bands);
}

AttentionBuffers::AttentionBuffers(Arena& arena, const AttentionGradient& p, Device device)
    : walk(arena, p, device),
      records(arena.take<char>(p.by_target.nodes * p.heads * 4 * computed_size_of(p.dtype))),
      of_edges(arena.take<char>(p.edges() * p.heads * computed_size_of(p.dtype))),
      attention_terms(arena, int64_t{p.by_target.nodes} + p.by_source.nodes,
                      p.attention_grad ? p.heads * p.depth : 0, p.dtype) {}

GatherScatterBuffers::Term::Term(Arena& arena, const GatherScatterGradient& p, bool of_weights)
    : sums(p, of_weights), shares(arena, sums.rows, sums.is_shared ? sums.columns : 0, p.dtype) {}

GatherScatterBuffers::GatherScatterBuffers(Arena& arena, const GatherScatterGradient& p,
                                           Device device)
    : sending(arena, p, device), terms{{arena, p, true}, {arena, p, false}} {}

}  // namespace fastops::graph
