#include "hadamard/ops.h"

#include "hadamard/cpu/plan.h"
#include "hadamard/cpu/quantized_matmul_plan.h"
#include "hadamard/cuda/plan.h"
#include "hadamard/cuda/quantized_matmul_plan.h"
#include "hadamard/hadamard_quantize.h"

namespace fastops::hadamard {
namespace {

bool is_empty(const Call& call) { return call.shape("x").elements() == 0; }

int64_t scratch_bytes(const Call& call, Device device) {
  if (is_empty(call)) return 0;
  const Transform p = transform_of(call);
  return device == Device::cpu ? CpuBuffers(p).bytes : CudaBuffers(p).bytes;
}

// float64 is cast beforehand, since the rotation is in float32.
constexpr char kRowTypes[] = ": {half, bfloat16, float} = DT_FLOAT";
constexpr char kCodeTypes[] = "Tcodes: {int8, uint8} = DT_INT8";
constexpr char kScaleTypes[] = "Tscales: {float, uint8} = DT_FLOAT";

// The three ops of rotated quantisation differ only in their arguments.
OpDescription with_quantization_kernels(OpDescription op) {
  op.attributes.insert(op.attributes.begin(),
                       {concat("T", kRowTypes), "format: string = 'int8'", "block_size: int = 0"});
  op.scratch_bytes = [](const Call& call, Device device) {
    const auto q = quantization_of(call);
    return q ? QuantizationPlan(*q, device).bytes : 0;
  };
  op.cpu = [](const Call& call, const Threads& threads) {
    if (const auto q = quantization_of(call)) run_on_cpu(*q, call.scratch, threads);
  };
  op.cuda = FASTOPS_CUDA_ENTRY([](const Call& call, Stream stream) {
    if (const auto q = quantization_of(call)) run_on_cuda(*q, call.scratch, stream);
  });
  return op;
}

OpDescription hadamard_transform() {
  return {.name = "FastopsHadamard",
          .inputs = {{"x", "T"}, {"signs", "T", Argument::optional}},
          .outputs = {{"y", "T"}},
          // The scale is text because a float attribute has only 32 bits.
          .attributes = {kFloatTypes, "scale: string = '1'", "normalize: bool = false",
                         "axis: int = -1", "transpose: bool = false", "block_size: int = 0",
                         "base: string = ''"},
          .infer = infer_hadamard_transform,
          .scratch_bytes = scratch_bytes,
          .cpu =
              [](const Call& call, const Threads& threads) {
                if (!is_empty(call)) run_on_cpu(transform_of(call), call.scratch, threads);
              },
          .cuda = FASTOPS_CUDA_ENTRY([](const Call& call, Stream stream) {
            if (!is_empty(call)) run_on_cuda(transform_of(call), call.scratch, stream);
          })};
}

int64_t bytes_of_output(const Call& call) {
  const Tensor& y = call.outputs.at("y");
  return y.shape.elements() * size_of(y.dtype);
}

bool has_products(const Call& call) {
  return !is_empty(call) && call.shape("codes").elements() > 0;
}

OpDescription quantized_matmul() {
  return {.name = "FastopsQuantizedMatmul",
          .inputs = {{"x", "T"},
                     {"codes", "Tcodes"},
                     {"scales", "Tscales"},
                     {"signs", "float", Argument::optional}},
          .outputs = {{"y", "T"}},
          .attributes = {concat("T", kRowTypes), "format: string = 'int8'", "block_size: int = 0",
                         kCodeTypes, kScaleTypes},
          .infer = infer_quantized_matmul,
          .scratch_bytes = [](const Call& call, Device device) -> int64_t {
            if (!has_products(call)) return 0;
            const QuantizedMatmul p = quantized_matmul_of(call);
            return device == Device::cpu ? CpuMatmulPlan(p).bytes : CudaMatmulPlan(p).bytes;
          },
          .cpu =
              [](const Call& call, const Threads& threads) {
                if (has_products(call))
                  return run_on_cpu(quantized_matmul_of(call), call.scratch, threads);
                std::fill_n(call.write<char>("y"), bytes_of_output(call), 0);
              },
          .cuda = FASTOPS_CUDA_ENTRY([](const Call& call, Stream stream) {
            if (has_products(call))
              return run_on_cuda(quantized_matmul_of(call), call.scratch, stream);
            clear_on_cuda(call.write("y"), bytes_of_output(call), stream);
          })};
}

}  // namespace

std::vector<OpDescription> ops() {
  const Argument x{"x", "T"}, signs{"signs", "T", Argument::optional};
  const Argument codes{"codes", "Tcodes"}, scales{"scales", "Tscales"};
  const std::string group_size = "group_size: int = 0";
  // An integer format's default group is a block, or the whole row if a block is shorter than this.
  const std::string least_group = "least_group: int = 0";
  return {
      hadamard_transform(),
      with_quantization_kernels({.name = "FastopsHadamardQuantize",
                                 .inputs = {x, signs},
                                 .outputs = {codes, scales},
                                 .attributes = {group_size, kCodeTypes, kScaleTypes, least_group},
                                 .infer = infer_hadamard_quantize}),
      with_quantization_kernels({.name = "FastopsHadamardDequantize",
                                 .inputs = {codes, scales, signs},
                                 .outputs = {{"y", "Ty"}},
                                 .attributes = {kCodeTypes, kScaleTypes, concat("Ty", kRowTypes)},
                                 .infer = infer_hadamard_dequantize}),
      with_quantization_kernels({.name = "FastopsHadamardFakeQuantize",
                                 .inputs = {x, signs},
                                 .outputs = {{"y", "T"}},
                                 .attributes = {group_size, least_group},
                                 .infer = infer_hadamard_fake_quantize}),
      quantized_matmul()};
}

}  // namespace fastops::hadamard
