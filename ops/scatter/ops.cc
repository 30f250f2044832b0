#include "scatter/ops.h"

#include "scatter/cpu/plan.h"
#include "scatter/cuda/plan.h"
#include "scatter/shapes.h"

namespace fastops::scatter {
namespace {

using Arguments = std::vector<Argument>;

constexpr char kDataTypes[] = "T: {half, bfloat16, float, double, int32, int64}";
constexpr char kIndexTypes[] = "Tindex: {int32, int64, uint32}";
constexpr char kSourceTypes[] = "Tsource: {int32, int64, uint32}";
constexpr char kValidate[] = "validate: bool = true";
constexpr char kAxis[] = "axis: int = -1";
constexpr char kReduce[] = "reduce: string = 'sum'";

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The parts of a Segments. An empty `keys` means none, and an empty `order` a sorted index.
Arguments grouping_of(const std::string& prefix) {
  return {{prefix + "order", "uint32", Argument::optional},
          {prefix + "keys", "uint32", Argument::optional},
          {prefix + "offsets", "int64", Argument::optional}};
}

template <class Cpu, class Cuda>
int64_t scratch_of(const Call& call, Device device) {
  const Problem problem(call);
  return device == Device::cpu ? bytes_of<Cpu>(call, problem) : bytes_of<Cuda>(call, problem);
}

bool validates(const Call& call) { return call.flag("validate"); }

int64_t report_scratch(const Call&, Device) { return 0; }

}  // namespace

std::vector<OpDescription> ops() {
  const Argument index{"index", "Tindex"}, segments{"num_segments", "Tsize", Argument::size};
  const Arguments edges{{"source", "Tsource"}, {"target", "Tindex"}};
  const Arguments grouping = grouping_of("");
  const Arguments output{{"output", "T"}};
  // An op that has a gradient returns each uint32 as a pair of uint16: a tape makes zeros like
  // every output, and TensorFlow cannot fill a uint32 tensor on a GPU.
  const Arguments grouped{{"grouped_order", "uint16"}, {"grouped_keys", "uint16"}};
  // `arg` is empty unless the reduction is min or max, and `count` unless it is mean or std.
  const Arguments reduced = output + Arguments{{"arg", "int64"}, {"count", "uint16"}};
  return {
      {.name = "FastopsScatter",
       .inputs = Arguments{{"src", "T"}, index, segments, {"initial", "T", Argument::optional}} +
                 grouping,
       .outputs = reduced + grouped,
       .attributes = {kDataTypes, kIndexTypes, kSizeTypes, kReduce, kAxis, "unbiased: bool = true",
                      kValidate},
       .infer = infer_scatter,
       .scratch_bytes = scratch_of<CpuBuffers, CudaBuffers>,
       .cpu = reduce_cpu,
       .cuda = FASTOPS_CUDA_ENTRY(reduce_cuda),
       .waits = validates},
      {.name = "FastopsScatterSoftmax",
       .inputs = Arguments{{"src", "T"}, index, segments} + grouping,
       .outputs = output + grouped,
       .attributes = {kFloatTypes, kIndexTypes, kSizeTypes, "log: bool = false", kAxis, kValidate},
       .infer = infer_softmax,
       .scratch_bytes = scratch_of<CpuBuffers, CudaBuffers>,
       .cpu = softmax_cpu,
       .cuda = FASTOPS_CUDA_ENTRY(softmax_cuda),
       .waits = validates},
      // With `arg`, only the position that it names gets the value: the gradient of min and max.
      {.name = "FastopsGather",
       .inputs = Arguments{{"values", "T"}, index, {"arg", "int64", Argument::optional}} + grouping,
       .outputs = output,
       .attributes = {kDataTypes, kIndexTypes, kAxis, kValidate},
       .infer = infer_gather,
       .scratch_bytes = report_scratch,
       .cpu = gather_cpu,
       .cuda = FASTOPS_CUDA_ENTRY(gather_cuda),
       .waits = validates},
      // The grouping of the source is there for the gradient.
      {.name = "FastopsGatherScatter",
       .inputs = Arguments{{"values", "T"}} + edges +
                 Arguments{segments, {"weights", "T", Argument::optional}} + grouping +
                 grouping_of("source_"),
       .outputs = reduced,
       .attributes = {kDataTypes, kSourceTypes, kIndexTypes, kSizeTypes, kReduce, kValidate},
       .infer = infer_gather_scatter,
       .scratch_bytes = scratch_of<CpuBuffers, CudaBuffers>,
       .cpu = reduce_cpu,
       .cuda = FASTOPS_CUDA_ENTRY(reduce_cuda),
       .waits = validates},
      // The gradient of message passing in its weights. An edge with an end out of range gives 0.
      {.name = "FastopsEdgeDot",
       .inputs = Arguments{{"left", "T"}, {"right", "T"}} + edges,
       .outputs = output,
       .attributes = {kFloatTypes, kSourceTypes, kIndexTypes, "per_head: bool = false"},
       .infer = infer_edge_dot,
       .scratch_bytes = [](const Call&, Device) { return int64_t{0}; },
       .cpu = edge_dot_cpu,
       .cuda = FASTOPS_CUDA_ENTRY(edge_dot_cuda)},
      {.name = "FastopsSegments",
       .inputs = {index, segments},
       .outputs = {{"checked_index", "uint32"},
                   {"grouped_order", "uint32"},
                   {"grouped_keys", "uint32"},
                   {"offsets", "int64"}},
       .attributes = {kIndexTypes, kSizeTypes, "sorted: bool = false", kValidate},
       .infer = infer_segments,
       .scratch_bytes = scratch_of<CpuSegmentsBuffers, CudaSegmentsBuffers>,
       .cpu = segments_cpu,
       .cuda = FASTOPS_CUDA_ENTRY(segments_cuda),
       .waits = validates},
      // The segment of each of `length` positions. `cover` demands that the offsets end there.
      {.name = "FastopsExpandOffsets",
       .inputs = {{"offsets", "Tindex"}, {"length", "Tsize", Argument::size}},
       .outputs = {{"checked_offsets", "int64"}, {"keys", "uint32"}},
       .attributes = {kIndexTypes, kSizeTypes, "cover: bool = true", kValidate},
       .infer = infer_expand_offsets,
       .scratch_bytes = report_scratch,
       .cpu = expand_offsets_cpu,
       .cuda = FASTOPS_CUDA_ENTRY(expand_offsets_cuda),
       .waits = validates},
  };
}

}  // namespace fastops::scatter
