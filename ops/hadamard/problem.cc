#include "hadamard/problem.h"

#include <charconv>

#include "core/scratch_limit.h"
#include "hadamard/base.h"

namespace fastops::hadamard {

double parse_scale(const std::string& text) {
  double scale;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), scale);
  require(error == std::errc() && end == text.data() + text.size(), "scale is '", text,
          "'; it must be a number");
  return scale;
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

}  // namespace fastops::hadamard
