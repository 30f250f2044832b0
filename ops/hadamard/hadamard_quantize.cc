#include "hadamard/hadamard_quantize.h"

#include <numeric>

#include "hadamard/base.h"

namespace fastops::hadamard {
namespace {

constexpr int64_t kLargestDefaultBlock = 32768, kMxfp4Group = 32;

struct FormatTraits {
  Format format;
  const char* name;
  int per_byte;
  DType codes, scales;
};

// In the order of the enum.
constexpr FormatTraits kFormats[] = {
    {Format::int8, "int8", 1, DType::i8, DType::f32},
    {Format::int4, "int4", 2, DType::u8, DType::f32},
    {Format::mxfp4, "mxfp4", 2, DType::u8, DType::u8},
};

const FormatTraits& format_of(const Call& call) {
  for (const FormatTraits& row : kFormats) {
    if (call.text("format") == row.name) return row;
  }
  reject("format is '", call.text("format"), "'; it must be 'int8', 'int4' or 'mxfp4'");
}

// An attribute that cuts the last axis into equal runs, or 0 for its default.
int64_t run_size(const Call& call, const char* name, int64_t length) {
  const int64_t size = call.integer(name);
  require(size >= 0, name, " is ", size, "; it must be positive, or 0 for the default");
  require(!size || !known(length) || length % size == 0, name, " is ", size,
          "; it must divide the last axis, of length ", length);
  return size;
}

int64_t group_of(const Call& call, int64_t length) {
  const int64_t block = block_of(call, length), group = run_size(call, "group_size", length);
  if (!known(length)) return kUnknown;
  if (group) return group;
  if (format_of(call).format == Format::mxfp4) return std::gcd(length, kMxfp4Group);
  return length && block < call.integer("least_group") ? length : block;
}

int64_t last_size(const Shape& shape, const char* name) {
  return shape.ranked ? shape[resolve_axis(-1, shape, name)] : kUnknown;
}

Shape with_last_size(Shape shape, int64_t size) {
  if (shape.ranked) shape.dims.back() = size;
  return shape;
}

int64_t quotient(int64_t length, int64_t size) { return known(length) ? length / size : kUnknown; }

// The length of the unpacked rows, which the signs may tell if the data does not.
int64_t length_with_signs(const Call& call, int64_t length) {
  if (!call.has("signs")) return length;
  const Shape& signs = call.shape("signs");
  require(signs.matches({length}), "signs has shape ", signs,
          "; it must be a vector as long as the axis, ", Shape{length});
  return either(length, signs[0]);
}

void check_dtype(const FormatTraits& format, const char* name, DType actual, DType wanted) {
  require(actual == wanted, name, " has dtype ", traits_of(actual).name, "; in the format ",
          format.name, " it must have ", traits_of(wanted).name);
}

}  // namespace

int64_t block_of(const Call& call, int64_t length) {
  if (const int64_t block = run_size(call, "block_size", length)) {
    base_order(block, "");
    return block;
  }
  return known(length) ? std::gcd(length, kLargestDefaultBlock) : kUnknown;
}

Format stored_format(const Call& call, const Tensor& codes, const Tensor& scales) {
  const FormatTraits& format = format_of(call);
  check_dtype(format, "codes", codes.dtype, format.codes);
  check_dtype(format, "scales", scales.dtype, format.scales);
  return format.format;
}

Shapes infer_hadamard_quantize(const Call& call) {
  const FormatTraits& format = format_of(call);
  const Shape& x = call.shape("x");
  const int64_t length = length_with_signs(call, last_size(x, "x"));
  require(!known(length) || length % format.per_byte == 0, "x has shape ", x, "; in the format ",
          format.name, " its last axis must have an even length");
  return {{"codes", with_last_size(x, quotient(length, format.per_byte))},
          {"scales", with_last_size(x, quotient(length, group_of(call, length)))}};
}

Shapes infer_hadamard_fake_quantize(const Call& call) {
  infer_hadamard_quantize(call);
  const Shape& x = call.shape("x");
  return {{"y", with_last_size(x, length_with_signs(call, last_size(x, "x")))}};
}

Shapes infer_hadamard_dequantize(const Call& call) {
  const Shape &codes = call.shape("codes"), &scales = call.shape("scales");
  const int64_t packed = last_size(codes, "codes"), groups = last_size(scales, "scales");
  const int64_t length = length_with_signs(call, times(packed, format_of(call).per_byte));
  require(with_last_size(scales, kUnknown).matches(codes), "scales has shape ", scales,
          " and codes ", codes, "; they must agree in all but the last axis");
  require(!known(length) || !known(groups) || (groups ? length && length % groups == 0 : !length),
          "scales has shape ", scales,
          "; its last size must be the number of equal groups in a row of ", length, " values");
  block_of(call, length);
  return {{"y", with_last_size(codes, length)}};
}

std::optional<Quantization> quantization_of(const Call& call) {
  const FormatTraits& format = format_of(call);
  const bool encodes = call.has("x"), decodes = call.outputs.count("y");
  const Tensor& rows = encodes ? call.input("x") : call.outputs.at("y");
  const int64_t length = rows.shape.dims.back();
  Quantization q{.signs = {call.read("signs"), rows.dtype},
                 .format = format.format,
                 .elements = rows.shape.elements(),
                 .length = length,
                 .block = block_of(call, length)};
  require(!call.has("signs") || call.input("signs").dtype == rows.dtype,
          "signs must have the dtype of the result, ", traits_of(rows.dtype).name);
  if (encodes) q.x = {rows.data, rows.dtype};
  if (decodes) q.y = {call.write("y"), rows.dtype};
  if (encodes != decodes) {
    const auto& stored = encodes ? call.outputs : call.inputs;
    const Tensor &codes = stored.at("codes"), &scales = stored.at("scales");
    stored_format(call, codes, scales);
    q.codes = static_cast<uint8_t*>(codes.data), q.scales = scales.data;
  }
  if (q.elements == 0) return std::nullopt;
  q.group = encodes ? group_of(call, length) : length / call.shape("scales").dims.back();
  q.unit = std::lcm(std::lcm(q.block, q.group), format.per_byte);
  q.shrink = std::ldexp(1.0f, -ceil_div(ceil_log2(q.block), 2));
  q.norm = static_cast<float>(1 / std::sqrt(1.0 * q.block)) / q.shrink;
  q.zero = q.block > 1 ? 0.0f : -0.0f;
  return q;
}

Quantization Quantization::part(int64_t first, int64_t count) const {
  const FormatTraits& traits = kFormats[static_cast<int>(format)];
  Quantization part = *this;
  part.elements = count;
  if (x) part.x = from_element(x, first);
  if (y) part.y = from_element(y, first);
  if (codes) {
    part.codes += first / traits.per_byte;
    part.scales = from_element({scales, traits.scales}, first / group).data;
  }
  return part;
}

}  // namespace fastops::hadamard
