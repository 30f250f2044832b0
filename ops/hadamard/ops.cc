#include "hadamard/ops.h"

#include "hadamard/base.h"
#include "hadamard/plan.h"

namespace fastops::hadamard {
namespace {

Shapes infer(const Call& call) {
  Shape x = call.shape("x");
  const int64_t block = call.integer("block_size");
  parse_scale(call.text("scale"));
  check_base(call.text("base"));
  require(block >= 0, "block_size is ", block, "; it must be positive, or 0 for the whole axis");
  if (block) base_order(block, call.text("base"));
  if (!x.ranked) return {{"y", x}};

  int64_t& length = x.dims[resolve_axis(call.integer("axis"), x, "x")];
  if (call.has("signs")) {
    require(call.shape("signs").matches({length}), "signs has shape ", call.shape("signs"),
            "; it must be a vector as long as the axis, ", Shape{length});
    length = either(length, call.shape("signs")[0]);
  }
  if (length > 0 && block) {
    require(length % block == 0, "block_size is ", block, "; it must divide the axis, of length ",
            length);
  } else if (length > 0) {
    base_order(length, call.text("base"));
  }
  return {{"y", x}};
}

bool is_empty(const Call& call) { return call.shape("x").elements() == 0; }

int64_t scratch_bytes(const Call& call, Device device) {
  return is_empty(call) ? 0 : Buffers(transform_of(call), device).bytes;
}

}  // namespace

std::vector<OpDescription> ops() {
  return {{.name = "FastopsHadamard",
           .inputs = {{"x", "T"}, {"signs", "T", Argument::optional}},
           .outputs = {{"y", "T"}},
           // The scale is text because a float attribute has only 32 bits.
           .attributes = {kFloatTypes, "scale: string = '1'", "normalize: bool = false",
                          "axis: int = -1", "transpose: bool = false", "block_size: int = 0",
                          "base: string = ''"},
           .infer = infer,
           .scratch_bytes = scratch_bytes,
           .cpu =
               [](const Call& call, const Threads& threads) {
                 if (!is_empty(call)) run_on_cpu(transform_of(call), call.scratch, threads);
               },
           .cuda = FASTOPS_CUDA_ENTRY([](const Call& call, Stream stream) {
             if (!is_empty(call)) run_on_cuda(transform_of(call), call.scratch, stream);
           })}};
}

}  // namespace fastops::hadamard
