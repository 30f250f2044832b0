#include "hadamard/hadamard_transform.h"

#include <charconv>

#include "core/scratch_limit.h"
#include "hadamard/base.h"

namespace fastops::hadamard {

static double parse_scale(const std::string& text) {
  double scale;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), scale);
  require(error == std::errc() && end == text.data() + text.size(), "scale is '", text,
          "'; it must be a number");
  return scale;
}

Shapes infer_hadamard_transform(const Call& call) {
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

Transform transform_of(const Call& call) {
  const Tensor& x = call.input("x");
  const std::string& base = call.text("base");
  const int axis = resolve_axis(call.integer("axis"), x.shape, "x");
  const int64_t n = call.integer("block_size") ? call.integer("block_size") : x.shape[axis];
  const int order = base_order(n, base);
  const double norm = call.flag("normalize") ? std::sqrt(1.0 * n) : 1.0;
  return {.x = {x.data, x.dtype},
          .y = {call.write("y"), x.dtype},
          .signs = {call.read("signs"), x.dtype},
          .elements = x.shape.elements(),
          .length = x.shape[axis],
          .inner = x.shape.elements(axis + 1, x.shape.rank()),
          .order = order,
          .bits = ceil_log2(n / order),
          .has_base = order > 1 || !base.empty(),
          .has_signs = call.has("signs"),
          .transpose = call.flag("transpose"),
          .scale = parse_scale(call.text("scale")) / norm,
          .given_base = base,
          .scratch_limit = scratch_limit(call)};
}

Transform rotation_of(Array from, Array to, int64_t elements, int64_t block, double scale,
                      bool back, Array signs, int64_t length) {
  const int order = base_order(block, "");
  return {.x = from,
          .y = to,
          .signs = signs,
          .elements = elements,
          .length = signs ? length : block,
          .inner = 1,
          .order = order,
          .bits = ceil_log2(block / order),
          .has_base = order > 1,
          .has_signs = bool(signs),
          .transpose = back,
          .scale = scale,
          .scratch_limit = INT64_MAX};
}

}  // namespace fastops::hadamard
