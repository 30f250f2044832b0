#include <charconv>

#include "bilateral/describe.h"
#include "bilateral/filter_plan.h"
#include "core/scratch.h"
#include "core/scratch_limit.h"
#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

constexpr int kMaxOrder = 8;
constexpr int64_t kLeastScratch = 60'000'000;  // that any call may have
constexpr int kLevelHalo = 2 * (kLevelRadius + 1);

// An attribute cannot be a float, so a sigma is text.
double sigma_of(const Call& call, const char* name) {
  const std::string& text = call.text(name);
  double sigma = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), sigma).ptr;
  require(end == text.data() + text.size() && sigma > 0 && std::isfinite(sigma), name, " is ", text,
          "; it must be a finite number above 0");
  return sigma;
}

Shapes infer_bilateral_filter(const Call& call) {
  const Shape& image = call.shape("image");
  require(image.may_have_rank(4), "image has shape ", image, "; it must be [B, H, W, C]");
  const Shape pixels = pixels_of(call, "image");
  require(image[3] <= kMaxSide, "image has shape ", image, "; C must be at most ", kMaxSide);
  if (call.has("guide")) {
    const Shape& guide = call.shape("guide");
    require(guide.matches(pixels) || guide.matches({image[0], image[1], image[2], 1}),
            "guide has shape ", guide, "; to match the image it must be ", pixels);
  } else {
    require(compatible(image[3], 1) || image[3] == 3, "image has shape ", image,
            "; without a guide it must have 1 channel or 3");
  }
  sigma_of(call, "sigma_space"), sigma_of(call, "sigma_range");
  const int most = call.flag("normalize") ? 0 : kMaxOrder;
  for (const char* order : {"read_order", "write_order"}) {
    require(in_range(call.integer(order), most + 1), order, " is ", call.integer(order),
            "; it must be from 0 to ", most);
  }
  return {{"output", Shape{image[0], image[1], image[2], image[3]}}};
}

Filter filter_of(const Call& call) {
  check_unit_dtype(call, "guide");
  const Tensor& image = call.input("image");
  const Shape& shape = image.shape;
  // Beyond these bounds no weight would change, and factors would leave float32.
  return {.dtype = image.dtype,
          .batch = shape[0],
          .pixels = shape[3] ? shape.elements(0, 3) : 0,
          .height = static_cast<int>(shape[1]),
          .width = static_cast<int>(shape[2]),
          .channels = static_cast<int>(shape[3]),
          .sigma_space = clamp(sigma_of(call, "sigma_space"), 1e-3, 1e18),
          .sigma_range = max_of(sigma_of(call, "sigma_range"), 1e-38),
          .normalize = call.flag("normalize"),
          .read_order = static_cast<int>(call.integer("read_order")),
          .write_order = static_cast<int>(call.integer("write_order")),
          .has_guide = call.has("guide"),
          .image = image.data,
          .guide = call.read("guide"),
          .output = call.write("output"),
          .scratch_limit = scratch_limit(call)};
}

int64_t quad_bytes(const Filter& p) { return 4 * size_of(unit_dtype(p.dtype)); }

int row_halo(const FilterGrid& grid) { return 2 * grid.radius + 1; }

// Of a pass that is still worth its halo.
int64_t fewest_nodes(const FilterGrid& grid) {
  return int64_t{min_of(grid.rows, 2 * row_halo(grid))} * grid.columns;
}

// For one pixel, in taps of the window. Both devices take these rough costs, so that they agree.
double window_cost(const Filter& p) {
  const double side = 2.0 * FilterWindow(p).radius + 1;
  return min_of(side, p.height) * min_of(side, p.width);
}

double grid_cost(const Filter& p, const FilterGrid& grid, int levels) {
  const int passes = ceil_div(levels, kMostLevels - kLevelHalo);
  const double nodes =
      1.0 * grid.rows * grid.columns * min_of(levels + 2, kMostLevels) / p.height / p.width;
  return passes * (40 + nodes * (2 * row_halo(grid) + kLevelHalo) / 2);
}

}  // namespace

FilterWindow::FilterWindow(const Filter& p)
    : radius(min_of(std::ceil(3 * p.sigma_space), max_of(p.height, p.width))),
      space_factor(-0.5 / (p.sigma_space * p.sigma_space)),
      per_sigma(1 / p.sigma_range),
      order_factor(std::pow(-1 / p.sigma_range, p.read_order) /
                   std::pow(p.sigma_range, p.write_order)),
      order(p.read_order + p.write_order) {}

// Nodes 0.65 sigmas apart stay above 40 dB even on stripes, if they lie on pixels. For a large
// sigma they are closer, so that their number, which is the splat's number of threads, does not
// fall. Splat and slice each add the variance of a tent, which the blur leaves out.
FilterGrid::FilterGrid(const Filter& p)
    : spacing(clamp(0.65 * p.sigma_space, 1, max_of(ceil_div(max_of(p.height, p.width), 128), 16))),
      by_spacing(spacing),
      per_pixel(1.0 / spacing),
      per_guide(1 / (kLevelSigmas * p.sigma_range)),
      blur_sigma(std::sqrt(std::pow(p.sigma_space / spacing, 2) - (1 - std::pow(spacing, -2)) / 3)),
      rows((p.height - 1) / spacing + 2),
      columns((p.width - 1) / spacing + 2),
      radius(0),
      capacity(0) {
  if (p.sigma_space < 2 || p.pixels == 0) return;  // the window would always win
  radius = min_of(std::ceil(3 * blur_sigma), min_of(max_of(rows, columns) - 1, kMaxNodeRadius));
  if (2 * fewest_nodes(*this) * kFewestLevels * quad_bytes(p) > kLeastScratch) return;
  const int64_t room = min_of(p.scratch_limit / (2 * quad_bytes(p)), 1 << 24);
  capacity = min_of<double>(1.0 * p.batch * rows * columns * kMostLevels, room);
}

bool needs_guide_levels(const Filter& p, const FilterGrid& grid) {
  return grid.capacity > 0 && (p.has_guide || is_float(p.dtype));
}

FilterPlan plan_filter(const Filter& p, const FilterGrid& grid, Range levels) {
  const bool possible = grid.capacity > 0 && levels.size() > 0 && levels.begin > -kFarLevel &&
                        levels.end <= kFarLevel;
  FilterPlan plan{};
  if (possible) {
    const int most =
        part_size(min_of(grid.capacity / fewest_nodes(grid), kMostLevels), kLevelHalo + 3);
    const int held = min_of(levels.size() + 2, most);
    const int64_t rows = grid.capacity / (int64_t{held} * grid.columns);
    plan.levels = held == levels.size() + 2 ? levels.size() : held - kLevelHalo;
    plan.rows = rows >= grid.rows ? grid.rows : rows - row_halo(grid);
    plan.rows = min_of(plan.rows, part_size(plan.rows, 5));
    plan.items = min_of(max_of(rows / grid.rows, 1), part_size(p.batch, 2));
  }
  // The choice ignores channels and scratch, so that a gradient's calls make the same one.
  const bool wins = possible && grid_cost(p, grid, levels.size()) < window_cost(p);
  plan.sums = choose<FilterSums>({
      {FilterSums::grid, "bilateral.filter.grid", possible, wins},
      {FilterSums::window, "bilateral.filter.window", true},
  });
  return plan;
}

int64_t scratch_bytes(const Filter& p, Device) {
  Arena arena;
  arena.take<char>(2 * FilterGrid(p).capacity * quad_bytes(p));
  return arena.bytes();
}

OpDescription describe_bilateral_filter() {
  OpDescription op = with_entries<filter_of>(infer_bilateral_filter);
  op.name = "FastopsFilter";
  op.inputs = {{"image", "T"}, {"guide", "Tunit", Argument::optional}};
  op.outputs = {{"output", "T"}};
  op.attributes = {"sigma_space: string = '1'",
                   "sigma_range: string = '1'",
                   "normalize: bool = true",
                   "read_order: int = 0",
                   "write_order: int = 0",
                   kImageTypes,
                   kUnitTypes};
  op.waits = [](const Call& call) {
    const Filter p = filter_of(call);
    return needs_guide_levels(p, FilterGrid(p));
  };
  return op;
}

}  // namespace fastops::bilateral
