#include "scatter/cuda/plan.h"

#include "core/strategy.h"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

constexpr int64_t kSmallRows = 1 << 15;
constexpr int64_t kBusyThreads = 1 << 16;   // enough to keep a large GPU's memory busy
constexpr int64_t kCachedBytes = 48 << 20;  // of random reads, in the L2 cache of a large GPU
constexpr int kTileBytes = 16 << 10;
constexpr int64_t kSortBlocks = 128;  // about one for each multiprocessor of a large GPU

int64_t partial_bytes(const Segmented& p, int vector) {
  int64_t bytes = 0;
  visit_policy<Device::cuda>(p.dtype, p.reducer, [&]<class Policy>(const Policy&) {
    bytes = vector == 4 ? sizeof(Partial<Policy, 4>) : sizeof(Partial<Policy, 1>);
  });
  return bytes;
}

int64_t piece_bytes(const Segmented& p, const Teams& teams) {
  return 2 * p.layout().copies * teams.row_vectors * partial_bytes(p, teams.vector);
}

// An extreme and its row must share 64 bits.
int64_t atomic_cell_bytes(const Segmented& p) {
  return p.layout().key_elements() * (p.reducer.is_extreme() ? 8 : computed_size_of(p.dtype));
}

bool allows_atomics(const Segmented& p) {
  const bool sum = p.reducer.is_sum() && !p.deterministic;
  const bool extreme = p.reducer.is_extreme() && p.dtype != DType::f64;
  return (sum || extreme) && is_float(p.dtype) && p.has_plain_rows() && p.layout().is_narrow() &&
         !p.grouping && p.layout().key_elements() <= kMaxKeys;
}

const Messages* messages_of(const Segmented& p) {
  const Messages* winning = std::get_if<WinningMessages>(&p.source);
  return winning ? winning : std::get_if<Messages>(&p.source);
}

// What message passing reads at random, for each column. 0 if it reads few rows twice.
int64_t reused_column_bytes(const Segmented& p) {
  const Messages* messages = messages_of(p);
  if (!messages || p.layout().rows < 4 * messages->nodes) return 0;
  const bool has_winners = std::holds_alternative<WinningMessages>(p.source);
  return messages->nodes * (size_of(p.dtype) + has_winners * sizeof(uint32_t));
}

int vector_of(const Segmented& p) {
  const int64_t run = messages_of(p) ? messages_of(p)->head_width : p.layout().width;
  return p.layout().is_narrow() ? 1 : Teams::vector_for(p.dtype, run);
}

Teams teams_of_one_row_lane(const Segmented& p, int most_column_bits = 5) {
  Teams teams(vector_of(p), p.layout().width, most_column_bits);
  if (teams.vector > 1) teams.column_bits = max_of(teams.column_bits, kVectorBatchBits);
  return teams;
}

// Narrower, if the cache can then hold their slice of all the nodes.
Teams streaming_teams(const Segmented& p) {
  const int64_t bytes = vector_of(p) * reused_column_bytes(p);
  for (int bits = 5; bits >= 3; --bits) {
    if (bytes << bits <= part_size(kCachedBytes, 4096)) return teams_of_one_row_lane(p, bits);
  }
  return teams_of_one_row_lane(p);
}

// Whether the two strategies for wide rows have a kernel.
bool is_common(const Segmented& p) {
  const Layout& layout = p.layout();
  const bool few_nodes = !messages_of(p) || messages_of(p)->nodes <= kMaxKeys;
  return vector_of(p) > 1 && (p.reducer.is_sum() || p.reducer.is_extreme()) && !p.has_initial &&
         layout.flat && layout.copies == 1 && layout.width <= 1 << 20 && few_nodes;
}

// As many row lanes as the usual segment gives a few batches each. Where that leaves the GPU short
// of threads, column lanes give way to more.
Teams teams_for(const Segmented& p, int64_t segments) {
  const Layout& layout = p.layout();
  const int64_t usual_rows = layout.rows / max_of(segments, 1);
  Teams teams = teams_of_one_row_lane(p);
  const int vector = teams.vector;
  while (usual_rows >> teams.row_bits >= (vector > 1 ? 12 : 24)) {
    if (teams.bits() == 5) {
      const int64_t threads = segments * layout.copies * teams.row_slices() * 32;
      if (threads >= kBusyThreads || teams.column_bits <= 3 || layout.rows > kSmallRows) break;
      const int row_bits = teams.row_bits;
      teams = Teams(vector, layout.width, teams.column_bits - 1);
      teams.row_bits = row_bits;
    }
    ++teams.row_bits;
  }
  return teams;
}

EdgeAccess edge_access(const Segmented& p) {
  const Messages* messages = messages_of(p);
  if (!messages) return EdgeAccess::through_order;
  const bool possible = !p.grouping || p.grouping->order;
  const int64_t rows = p.layout().rows,
                table = messages->nodes * p.layout().width * size_of(p.dtype);
  return choose<EdgeAccess>({
      {EdgeAccess::lined_up, "scatter.cuda.lined_up_edges", possible,
       rows >= 1 << 18 && table > kCachedBytes / 2},
      {EdgeAccess::through_order, "scatter.cuda.edges_through_order", true},
  });
}

// Short pieces keep small input parallel, and long ones leave less to join.
int piece_bits_for(const Segmented& p, const Teams& teams, int64_t threads, int longest) {
  const Layout& layout = p.layout();
  const int64_t lanes = layout.rows * layout.copies * teams.row_slices() << teams.column_bits;
  return teams.row_bits + part_size(clamp(ceil_log2(lanes / threads), 4, longest), 1);
}

bool slots_fit(const Segmented& p, const Teams& teams, int piece_bits) {
  return (p.layout().rows >> piece_bits) * piece_bytes(p, teams) <= p.scratch_limit / 2;
}

CudaPlan with_pieces(const Segmented& p, CudaPlan plan, int bits) {
  plan.piece_bits = bits, plan.pieces = ceil_div(p.layout().rows, int64_t{1} << bits);
  return plan;
}

int64_t sort_bytes(const Layout& layout) {
  return bytes_of<CudaSort::Buffers>(CudaSort(layout), layout.rows);
}

int64_t scratch_of(const Segmented& p, bool has_output) {
  if (!has_output) return p.returned_grouping ? sort_bytes(p.layout()) : 0;
  const CudaPlan plan = plan_on_gpu(p);
  const bool sorts = plan.strategy != CudaStrategy::atomics && !p.grouping;
  return bytes_of<CudaBuffers>(p, plan) + (sorts ? sort_bytes(p.layout()) : 0);
}

}  // namespace

CudaSort::CudaSort(const Layout& layout) {
  const int64_t rows = layout.rows, keys = layout.keys + 1;  // one is for padding
  const int range = clamp(ceil_div(keys, part_size(kSortBlocks, 3)), 1, 1 << kMostDigitBits);
  const int64_t ranges = ceil_div(keys, range), waves = ceil_div(ranges, kSortBlocks);
  // One for each key of the range, and no more than 32 KB of counters.
  const int range_threads =
      clamp(1 << ceil_log2(max_of(rows / 8, range)), 128, range <= 256 ? 1024 : 512);
  strategy = choose<SortStrategy>({
      // A thread has a bit for each of its steps.
      {SortStrategy::key_ranges, "scatter.cuda.key_range_sort",
       rows <= 64 * range_threads && rows * ranges <= 1 << 28, (rows + 4096) * waves <= 56 << 10},
      {SortStrategy::digits, "scatter.cuda.digit_sort", rows <= 1 << 21},
      {SortStrategy::cub, "scatter.cuda.cub_sort", true},
  });
  if (strategy == SortStrategy::key_ranges) {
    blocks = ranges, threads = range_threads, passes = 1;
    digits = range, digit_bits = ceil_log2(range);
  } else if (strategy == SortStrategy::digits) {
    const int bits = max_of(ceil_log2(keys), 1);
    passes = ceil_div<int>(bits, part_size(kMostDigitBits, 3));
    digit_bits = max_of(ceil_div(bits, passes), 3), digits = 1 << digit_bits;
    const int tile = 1 << clamp(ceil_log2(ceil_div(rows, kSortBlocks)), 11, 13);
    threads = tile > 4096 ? 1024 : 512, steps = tile / threads;
    blocks = ceil_div(rows, steps * threads);
  }
}

CudaSort::Buffers::Buffers(Arena& arena, const CudaSort& sort, int64_t rows)
    : counts(arena.take<uint16_t>(sort.strategy == SortStrategy::digits ? sort.blocks * sort.digits
                                                                        : 0)),
      spare{arena.take<uint32_t>(sort.passes > 1 ? rows : 0),
            arena.take<uint32_t>(sort.passes > 1 ? rows : 0)},
      sorter(arena, sort.strategy == SortStrategy::cub ? rows : 0) {}

bool is_plain_sum(const Segmented& p) {
  return p.reducer.reduce == Reduce::sum && !p.has_initial &&
         p.dtype == traits_of(p.dtype).computed_in;
}

CudaPlan plan_on_gpu(const Segmented& p) {
  const Layout& layout = p.layout();
  const bool small = layout.rows <= kSmallRows;
  const bool sparse = layout.keys > max_of(4 * layout.rows, kBusyThreads);
  const bool has_offsets = p.grouping || !sparse;
  const int64_t segments = min_of(layout.keys, layout.rows);
  const Teams teams = teams_for(p, segments), streamers = streaming_teams(p);
  const int stream_bits =
      piece_bits_for(p, streamers, 2 * kBusyThreads,
                     min_of(ceil_log2(CudaPlan::kMostStreamedRows / CudaPlan::kStreamThreads) +
                                streamers.column_bits,
                            7));

  // Without adding in place, atomics take three launches and a cell for each output.
  const bool atomics_win =
      is_plain_sum(p) || (!sparse && layout.row_elements() > kSmallRows &&
                          atomic_cell_bytes(p) + 4 * layout.keys < p.scratch_limit);
  const bool allows_tiles = p.grouping && !p.grouping->order && p.has_plain_rows() &&
                            layout.is_narrow() && layout.flat && layout.copies == 1 &&
                            !p.reducer.is_softmax();
  const CudaStrategy strategy = choose<CudaStrategy>({
      {CudaStrategy::atomics, "scatter.cuda.atomics", allows_atomics(p), atomics_win},
      {CudaStrategy::sorted_tiles, "scatter.cuda.sorted_tiles", allows_tiles,
       !small && layout.rows >= 2 * layout.keys},
      {CudaStrategy::row_streams, "scatter.cuda.row_streams", is_common(p) && layout.rows > 0,
       !small && has_offsets && slots_fit(p, streamers, stream_bits)},
      {CudaStrategy::short_segments, "scatter.cuda.short_segments",
       is_common(p) && small && layout.keys <= 1 << 26,
       has_offsets && layout.rows <= 6 * layout.keys},
      {CudaStrategy::whole_segments, "scatter.cuda.whole_segments", small,
       layout.rows <= 32 * segments << teams.row_bits || layout.rows <= 256},
      {CudaStrategy::cut_segments, "scatter.cuda.cut_segments", true},
  });
  // A block takes its long segments one by one, so with many teams it must have few.
  const auto in_one_launch = [&](Bounds bounds, const Teams& shape) {
    const uint32_t longest = part_size(max_of(48 << shape.row_bits, 256 >> shape.bits()), 2);
    return CudaPlan{
        .strategy = strategy, .bounds = bounds, .teams = shape, .longest_for_a_team = longest};
  };
  switch (strategy) {
    case CudaStrategy::atomics:
      return {strategy, Bounds::offsets, teams};
    case CudaStrategy::sorted_tiles:
      return with_pieces(
          p, {strategy, Bounds::offsets, teams},
          part_size(ceil_log2(kTileBytes / computed_size_of(p.dtype)) - teams.column_bits, 2));
    case CudaStrategy::row_streams:
      return with_pieces(p, {strategy, Bounds::offsets, streamers, edge_access(p)}, stream_bits);
    case CudaStrategy::short_segments:
      return in_one_launch(Bounds::offsets, teams_of_one_row_lane(p));
    default:
      break;
  }

  // Runs trust the keys, so they must be this op's own.
  const Bounds bounds = choose<Bounds>({
      {Bounds::runs, "scatter.cuda.runs", !p.grouping, sparse},
      {Bounds::offsets, "scatter.cuda.offsets", true},
  });
  if (strategy == CudaStrategy::whole_segments) return in_one_launch(bounds, teams);
  int bits = piece_bits_for(p, teams, 4 * kBusyThreads, layout.rows > 256 * segments ? 7 : 6);
  while (!slots_fit(p, teams, bits)) ++bits;
  return with_pieces(p, {strategy, bounds, teams}, min_of(bits, 30));
}

CudaBuffers::CudaBuffers(Arena& arena, const Segmented& p, const CudaPlan& plan) {
  const Layout& layout = p.layout();
  if (plan.strategy == CudaStrategy::atomics) {
    cells = arena.take<char>(is_plain_sum(p) ? 0 : atomic_cell_bytes(p));
    counts = arena.take<uint32_t>(p.reducer.reduce == Reduce::mean ? layout.keys : 0);
    return;
  }
  partials = arena.take<char>(times(plan.pieces, piece_bytes(p, plan.teams)));
  owners = arena.take<uint32_t>(plan.pieces);
  if (plan.edges == EdgeAccess::lined_up) {
    const bool shared_weights = messages_of(p)->weights && messages_of(p)->heads == 1;
    nodes = arena.take<uint32_t>(layout.rows);
    weights = arena.take<char>(shared_weights ? layout.rows * size_of(p.dtype) : 0);
  }
  if (p.grouping) return;
  offsets = arena.take<int64_t>(plan.bounds == Bounds::offsets ? layout.keys + 1 : 0);
  sorted = p.returned_grouping
               ? *p.returned_grouping
               : SortedRows{arena.take<uint32_t>(layout.rows), arena.take<uint32_t>(layout.rows)};
}

int64_t cuda_scratch(const Reduction& p) { return scratch_of(p, bool(p.output.values)); }
int64_t cuda_scratch(const Softmax& p) { return scratch_of(p, bool(p.output)); }
int64_t cuda_scratch(const MakeSegments& p) {
  return p.task == MakeSegments::Task::sort ? sort_bytes(p.members.layout) : 0;
}

}  // namespace fastops::scatter
