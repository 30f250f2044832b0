#include "hadamard/quantized_matmul.h"

#include "core/strategy.h"
#include "hadamard/hadamard_quantize.h"

namespace fastops::hadamard {

Shapes infer_quantized_matmul(const Call& call) {
  constexpr int64_t kLongestRow = 1 << 28;  // the kernels count within a round in 32 bits
  const Shape weights = infer_hadamard_dequantize(call).at("y");
  require(weights.may_have_rank(2), "codes has shape ", call.shape("codes"),
          "; the weights must be a matrix, with a row for each output");
  Shape y = call.shape("x");
  const int64_t length = y.ranked ? y[resolve_axis(-1, y, "x")] : kUnknown;
  require(compatible(length, weights[1]), "x has shape ", y, "; its last size must be ", weights[1],
          ", the length of the weights' rows");
  require(either(length, weights[1]) <= kLongestRow, "the weights have shape ", weights,
          "; a row may have at most 2^28 values");
  if (y.ranked) y.dims.back() = weights[0];
  return {{"y", y}};
}

QuantizedMatmul quantized_matmul_of(const Call& call) {
  const Tensor &x = call.input("x"), &codes = call.input("codes"), &scales = call.input("scales");
  const int length = x.shape.dims.back(), groups = scales.shape[1];
  return {.x = {x.data, x.dtype},
          .y = {call.write("y"), x.dtype},
          .signs = call.read<float>("signs"),
          .codes = call.read<uint8_t>("codes"),
          .scales = scales.data,
          .format = stored_format(call, codes, scales),
          .rows = x.shape.elements() / length,
          .units = codes.shape[0],
          .length = length,
          .block = static_cast<int>(block_of(call, length)),
          .group = length / groups,
          .groups = groups,
          .row_bytes = static_cast<int>(codes.shape[1])};
}

QuantizedMatmul QuantizedMatmul::part(int64_t first, int64_t count) const {
  QuantizedMatmul part = *this;
  part.x = from_element(x, first * length);
  part.y = from_element(y, first * units);
  part.rows = count;
  return part;
}

int64_t QuantizedMatmul::round(int bytes) const {
  constexpr int64_t kBytes = 32 << 20, kShortestCounted = 128;  // a CPU pads rows to that
  const int64_t most = kBytes / bytes / round_up<int64_t>(length, kShortestCounted);
  return ceil_div(rows, ceil_div(rows, part_size(max_of(most, 1), 70)));
}

}  // namespace fastops::hadamard
