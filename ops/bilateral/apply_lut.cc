#include "bilateral/apply_lut.h"

#include "bilateral/describe.h"
#include "core/scratch_limit.h"
#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

Shape with_batch_axis(Shape table) {
  if (table.rank() == 4) table.dims.insert(table.dims.begin(), 1);
  return table;
}

Shapes infer_apply_lut(const Call& call) {
  const Shape table = with_batch_axis(call.shape("table"));
  Shape output = check_rgb_image(call);
  require(table.matches({kUnknown, kUnknown, kUnknown, kUnknown, 3}) && table[1] != 0 &&
              table[2] != 0 && table[3] != 0,
          "table has shape ", call.shape("table"),
          "; it must be [R, G, B, 3] with at least one node, or have a batch axis before those");
  if (table.ranked) check_grid_size(table, "table");
  require(compatible(table[0], 1) || compatible(table[0], output[0]), "table has batch size ",
          table[0], " but image has ", output[0], "; make them equal, or give one table");
  output.dims.push_back(3);
  return {{"output", output}};
}

ApplyLut apply_lut_of(const Call& call) {
  check_unit_dtype(call, "table");
  const Tensor& image = call.input("image");
  const Shape table = with_batch_axis(call.shape("table"));
  const int64_t pixels = image.shape.elements(0, 3), nodes = table.elements(0, 4);
  const bool fits = nodes * 4 * size_of(unit_dtype(image.dtype)) <= scratch_limit(call);
  return {.dtype = image.dtype,
          .pixels = pixels,
          .nodes = nodes,
          .red = Axis::of_unit(table[1], true),
          .green = Axis::of_unit(table[2], true),
          .blue = Axis::of_unit(table[3], true),
          .by_table_pixels = Divisor<int64_t>(pixels / max_of(table[0], 1)),
          .access = choose<LutAccess>({
              {LutAccess::padded, "bilateral.lut.padded", fits, pixels > nodes},
              {LutAccess::direct, "bilateral.lut.direct", true},
          }),
          .tetrahedral = call.flag("tetrahedral"),
          .image = image.data,
          .table = call.read("table"),
          .output = call.write("output")};
}

}  // namespace

int64_t scratch_bytes(const ApplyLut& p, Device) {
  Arena arena;
  visit_computed(unit_dtype(p.dtype), [&]<class A>(A) { p.padded_in<A>(arena); });
  return arena.bytes();
}

OpDescription describe_apply_lut() {
  OpDescription op = with_entries<apply_lut_of>(infer_apply_lut);
  op.name = "FastopsApplyLut";
  op.inputs = {{"image", "T"}, {"table", "Tunit"}};
  op.outputs = {{"output", "T"}};
  op.attributes = {kImageTypes, kUnitTypes, "tetrahedral: bool = false"};
  return op;
}

}  // namespace fastops::bilateral
