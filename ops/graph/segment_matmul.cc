#include "graph/segment_matmul.h"

#include "core/cpu/parallel.h"
#include "core/strategy.h"

namespace fastops::segment_products {
namespace {

constexpr int64_t kWidest = 1 << 30;

// The number of rows.
int64_t check_rows(const Call& call, int64_t segments) {
  const Shape &x = call.shape("x"), &index = call.shape("indices"), &order = call.shape("order");
  const Shape& offsets = call.shape("offsets");
  require(x.may_have_rank(2), "x has shape ", x, "; it must be [N, K]");
  require(x[0] <= INT32_MAX && x[1] <= kWidest, "x has shape ", x,
          "; it must have below 2^31 rows, of at most 2^30");
  require(index.matches({x[0]}), "index has shape ", index, ", but x has ", x,
          "; it must have an entry for each row");
  require(order.matches({0}) || order.matches({x[0]}), "order has shape ", order,
          "; it must be empty, or have an entry for each row");
  require(offsets.may_have_rank(1) && offsets[0] != 0, "offsets has shape ", offsets,
          "; it must be a vector that is not empty");
  require(segments <= INT32_MAX, "there are ", segments, " kernels; there must be below 2^31");
  if (known(segments) && known(offsets[0])) {
    require(offsets[0] - 1 <= segments, "index has ", offsets[0] - 1, " segments, but there are ",
            segments, " kernels; each must have one");
  }
  return either(x[0], index[0]);
}

Shapes infer_segment_matmul(const Call& call) {
  const Shape &x = call.shape("x"), &kernels = call.shape("kernels");
  require(kernels.may_have_rank(3), "kernels has shape ", kernels, "; it must be [S, K, F]");
  require(kernels[2] <= kWidest, "kernels has shape ", kernels, "; F must be at most 2^30");
  const int64_t rows = check_rows(call, kernels[0]);
  require(compatible(x[1], kernels[1]), "kernels has shape ", kernels, ", but x has ", x,
          "; they must be [S, K, F] and [N, K]");
  return {{"output", {rows, kernels[2]}}};
}

Shapes infer_segment_outer(const Call& call) {
  const int64_t segments = call.integer("num_segments"), rows = check_rows(call, segments);
  const Shape& y = call.shape("y");
  require(y.matches({rows, kUnknown}), "y has shape ", y, "; it must have a row for each of x");
  require(y[1] <= kWidest, "y has shape ", y, "; its rows must be at most 2^30 long");
  return {{"output", {segments, call.shape("x")[1], y[1]}}};
}

Product product_of(const Call& call, const char* other, int64_t segments) {
  const Tensor& x = call.input("x");
  return {x.dtype,
          call.flag("tensor_float"),
          {x.shape[0], segments, call.shape("offsets")[0], call.read<int64_t>("offsets"),
           call.read<uint32_t>("order")},
          x.shape[1],
          call.shape(other).dims.back(),
          x.data,
          call.read(other),
          call.write("output")};
}

SegmentMatmul read_segment_matmul(const Call& call) {
  return {product_of(call, "kernels", call.shape("kernels")[0])};
}

SegmentOuter read_segment_outer(const Call& call) {
  return {product_of(call, "y", call.integer("num_segments"))};
}

template <auto kRead>
OpDescription multiplying(OpDescription op) {
  op.scratch_bytes = [](const Call& call, Device device) {
    const auto p = kRead(call);
    Arena arena;
    if (call.outputs.at("output").shape.elements() == 0) return arena.bytes();
    if (device == Device::cpu) CpuTiles(arena, p);
    if constexpr (std::is_same_v<decltype(p), const SegmentOuter>) PartialSums(arena, p, device);
    return arena.bytes();
  };
  op.cpu = [](const Call& call, const Threads& threads) {
    if (call.write("output")) run_on_cpu(kRead(call), call.scratch, threads);
  };
#ifdef FASTOPS_WITH_CUDA
  op.cuda = [](const Call& call, Stream stream) {
    if (call.write("output")) run_on_cuda(kRead(call), call.scratch, stream);
  };
#endif
  return op;
}

}  // namespace

// Pieces enough to fill the device, whose sums take at most 48 MB.
PartialSums::PartialSums(Arena& arena, const SegmentOuter& p, Device device) {
  const int64_t bytes = times(p.inputs, p.outputs) * computed_size_of(p.dtype);
  const int64_t tiles = ceil_div(p.inputs, kGpuTile) * ceil_div(p.outputs, kGpuTile);
  const int64_t wanted = device == Device::cpu ? 256 / tiles : 528 / tiles;
  const int64_t pieces = max_of(min_of(wanted, 24'000'000 / bytes - 1), 1);
  length = max_of(ceil_div(p.runs.rows, pieces), part_size(512, 5));
  sums = arena.take<char>(length < p.runs.rows ? 2 * (p.runs.rows / length + 1) * bytes : 0);
}

CpuTiles::CpuTiles(Arena& arena, const Product& p)
    : memory(arena.take<char>(workers_for(kMaxWorkers) * kEach * computed_size_of(p.dtype))) {}

std::vector<OpDescription> ops() {
  // The fields of a Segments. `indices` only tells the number of rows.
  const Argument indices{"indices", "uint32"}, order{"order", "uint32"};
  const Argument offsets{"offsets", "int64"}, x{"x", "T"}, output{"output", "T"};
  const std::string tensor_float = "tensor_float: bool = false";
  return {
      multiplying<read_segment_matmul>({.name = "FastopsSegmentMatmul",
                                        .inputs = {x, {"kernels", "T"}, indices, order, offsets},
                                        .outputs = {output},
                                        .attributes = {kFloatTypes, tensor_float},
                                        .infer = infer_segment_matmul}),
      multiplying<read_segment_outer>(
          {.name = "FastopsSegmentOuter",
           .inputs =
               {x, {"y", "T"}, indices, order, offsets, {"num_segments", "Tsize", Argument::size}},
           .outputs = {output},
           .attributes = {kFloatTypes, kSizeTypes, tensor_float},
           .infer = infer_segment_outer}),
  };
}

}  // namespace fastops::segment_products
