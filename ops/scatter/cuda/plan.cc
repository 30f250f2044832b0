#include "scatter/cuda/plan.h"

#include "core/strategy.h"
#include "scatter/steps.h"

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

// What message passing reads at random, for each column. 0 if it reads few rows twice.
int64_t reused_column_bytes(const Segmented& p) {
  const Messages* messages = messages_in(p.source);
  if (!messages || p.layout().rows < 4 * messages->nodes) return 0;
  const bool has_winners = std::holds_alternative<WinningMessages>(p.source);
  return messages->nodes * (size_of(p.dtype) + has_winners * sizeof(uint32_t));
}

// Of the strategies that give each segment a team.
Teams teams_of_one_row_lane(const Segmented& p) {
  const int64_t width = p.layout().width;
  if (p.layout().is_narrow()) return Teams({1, width});
  Teams teams(Vectors::for_moving(p.dtype, width, run_of(p)));
  if (teams.vector > 1) teams.column_bits = max_of(teams.column_bits, kVectorBatchBits);
  return teams;
}

// Narrower, if the cache can then hold their slice of all the nodes.
Teams streaming_teams(const Segmented& p) {
  const Vectors vectors = Vectors::for_moving(p.dtype, p.layout().width, run_of(p));
  const int64_t bytes = vectors.vector * reused_column_bytes(p);
  for (int bits = 5; bits >= 3 && !vectors.step; --bits) {
    if (bytes << bits <= part_size(kCachedBytes, 4096)) return Teams(vectors, bits);
  }
  return Teams(vectors);
}

// Whether `row_streams`, `even_tiles` and `short_segments` have a kernel.
bool is_common(const Segmented& p, const Reduced& output, const Teams& teams) {
  return teams.vector > 1 && (p.reducer.is_sum() || p.reducer.is_extreme()) && !output.initial &&
         p.layout().is_matrix() && p.layout().width <= 1 << 20;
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
      teams = Teams(Vectors(teams), teams.column_bits - 1);
      teams.row_bits = row_bits;
    }
    ++teams.row_bits;
  }
  return teams;
}

EdgeAccess edge_access(const Segmented& p) {
  const Messages* messages = messages_in(p.source);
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

int64_t scratch_of(const Segmented& p, const Reduced& output) {
  const CudaPlan plan = plan_on_gpu(p, output);
  if (plan.strategy == CudaStrategy::atomics) return bytes_of<AtomicBuffers>(p, output);
  return bytes_of<CudaBuffers>(p, plan) + (p.grouping ? 0 : sort_bytes(p.layout()));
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

Vectors Vectors::apart(int64_t width) {
  Vectors vectors(4, width);
  vectors.step = min_of(ceil_div(width, 4), 32);
  vectors.row_vectors = width / 128 * 32 + min_of(width % 128, vectors.step);
  return vectors;
}

Vectors Vectors::for_moving(DType dtype, int64_t width, int64_t run) {
  if (traits_of(dtype).computed_in != DType::f32) return {1, width};
  if (run % 4 == 0) return {4, width};
  return run == width ? apart(width) : Vectors(1, width);
}

int64_t run_of(const Segmented& p) {
  const Messages* messages = messages_in(p.source);
  return messages ? messages->head_width : p.layout().width;
}

bool must_repeat(const Segmented& p) { return p.deterministic || p.grouping; }

bool allows_atomics(const Segmented& p) {
  const bool is_single = traits_of(p.dtype).computed_in == DType::f32;
  const bool adds = p.reducer.is_sum() || p.reducer.is_softmax();
  const bool has_kernel = is_single ? adds || p.reducer.is_extreme()
                                    : p.dtype == DType::f64 && p.reducer.reduce == Reduce::sum;
  const Layout& layout = p.layout();
  // With more rows, a softmax's fixed point would leave too few digits.
  const bool can_repeat = !adds || (p.reducer.is_softmax() && layout.rows <= 1 << 23);
  return has_kernel && (can_repeat || !must_repeat(p)) && layout.rows > 0 && layout.keys > 0 &&
         layout.key_elements() <= kMaxKeys;
}

// A sort has a dozen launches, and then costs about as much as moving 35 floats of each row.
bool atomics_win(const Segmented& p, const Reduced& output) {
  const Layout& layout = p.layout();
  if (bytes_of<AtomicBuffers>(p, output) > p.scratch_limit) return false;
  const int64_t columns = layout.width * layout.copies, elements = layout.row_elements();
  if (p.reducer.is_softmax())
    return layout.keys <= 4 * layout.rows && (!p.grouping || columns < 16);
  if (p.grouping) return layout.is_narrow() && p.grouping->order && elements < 1 << 23;
  if (p.reducer.names_winners) return columns < 16 || elements < (columns < 64 ? 1 << 25 : 1 << 23);
  return columns < 100 || elements < 50'000'000;
}

// Without a cache, a chain of atomics may be as long as the input, and lose digits.
bool caches_cells(const Layout& layout, CellReads reads) {
  const bool has_long_segments = layout.rows >= 256 * layout.keys;
  return choose<bool>({
      {false, "scatter.cuda.uncached_cells", !has_long_segments,
       layout.rows < 1 << 18 || reads == CellReads::of_repeated_keys},
      {true, "scatter.cuda.cached_cells", true},
  });
}

CellReads cell_reads(const Layout& layout) {
  const bool pays = layout.rows >= 8 * layout.keys && layout.row_elements() >= 1 << 21;
  return choose<CellReads>({
      {CellReads::all, "scatter.cuda.reads_all_cells", true, pays && layout.width < 16},
      {CellReads::of_repeated_keys, "scatter.cuda.reads_repeated_cells", true, pays},
      {CellReads::none, "scatter.cuda.reads_no_cells", true},
  });
}

bool suits_compact_form(const Layout& layout, DType dtype, int64_t nodes) {
  const int64_t most_rows = max_of(max_of(layout.rows, layout.keys), nodes) + 8;
  const bool possible = layout.is_matrix() && traits_of(dtype).computed_in == DType::f32 &&
                        most_rows <= (INT32_MAX - (1 << 24)) / max_of(layout.width, 1);
  return choose<bool>({
      {true, "scatter.cuda.compact_form", possible, true},
      {false, "scatter.cuda.general_form", true},
  });
}

AtomicBuffers::AtomicBuffers(Arena& arena, const Segmented& p, const Reduced& output) {
  const int64_t size = p.layout().key_elements();
  const bool serves = !p.reducer.is_softmax() && size_of(output.values.dtype) > 2;
  cells = serves ? output.values.data : arena.take<float>(size);
  if (p.reducer.is_softmax())
    sums = arena.take<float>(size << must_repeat(p)), gate = arena.take<int>(1);
  if (p.reducer.names_winners)
    winners = output.winners ? output.winners : arena.take<uint32_t>(size);
  if (p.reducer.reduce == Reduce::mean)
    counts = output.counts ? output.counts : arena.take<uint32_t>(p.layout().keys);
}

CudaPlan plan_on_gpu(const Segmented& p, const Reduced& output) {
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

  const bool allows_tiles = p.grouping && !p.grouping->order &&
                            std::holds_alternative<PlainRows>(p.source) && layout.is_narrow() &&
                            layout.is_matrix() && !p.reducer.is_softmax();
  const CudaStrategy strategy = choose<CudaStrategy>({
      {CudaStrategy::atomics, "scatter.cuda.atomics", allows_atomics(p), atomics_win(p, output)},
      {CudaStrategy::sorted_tiles, "scatter.cuda.sorted_tiles", allows_tiles,
       !small && layout.rows >= 2 * layout.keys},
      {CudaStrategy::short_segments, "scatter.cuda.short_segments",
       is_common(p, output, teams) && small && layout.keys <= 1 << 26,
       has_offsets && layout.rows <= (layout.width < 128 ? 3 : 6) * layout.keys},
      // One block takes a long segment, so its rows must be few or narrow.
      {CudaStrategy::even_tiles, "scatter.cuda.even_tiles",
       is_common(p, output, streamers) && layout.rows > 0,
       has_offsets && layout.rows <= 256 * layout.keys &&
           (small ? layout.width < 128 : layout.width < 16 && layout.rows <= 1 << 21)},
      {CudaStrategy::row_streams, "scatter.cuda.row_streams",
       is_common(p, output, streamers) && layout.rows > 0,
       !small && (!layout.is_narrow() || messages_in(p.source)) && has_offsets &&
           slots_fit(p, streamers, stream_bits)},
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
    case CudaStrategy::even_tiles:
      return {strategy, Bounds::offsets, Teams(Vectors(streamers), 3)};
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
  partials = arena.take<char>(times(plan.pieces, piece_bytes(p, plan.teams)));
  owners = arena.take<uint32_t>(plan.pieces);
  if (plan.edges == EdgeAccess::lined_up) {
    const bool shared_weights = messages_in(p.source)->weights && messages_in(p.source)->heads == 1;
    nodes = arena.take<uint32_t>(layout.rows);
    weights = arena.take<char>(
        shared_weights ? layout.rows * size_of(messages_in(p.source)->weights.dtype) : 0);
  }
  if (p.grouping) return;
  offsets = arena.take<int64_t>(plan.bounds == Bounds::offsets ? layout.keys + 1 : 0);
  sorted = {arena.take<uint32_t>(layout.rows), arena.take<uint32_t>(layout.rows)};
}

int64_t cuda_scratch(const Reduction& p) {
  return p.layout().key_elements() ? scratch_of(p, p.output) : 0;
}
int64_t cuda_scratch(const Softmax& p) { return p.output ? scratch_of(p, {}) : 0; }
int64_t cuda_scratch(const SoftmaxGradient& p) { return bytes_of<Tabulation>(p, Device::cuda); }
int64_t cuda_scratch(const Gather&) { return 0; }
int64_t cuda_scratch(const MakeSegments& p) {
  return p.task >= MakeSegments::Task::sort ? sort_bytes(p.members.layout) : 0;
}
int64_t cuda_scratch(const ExpandOffsets&) { return 0; }

}  // namespace fastops::scatter
