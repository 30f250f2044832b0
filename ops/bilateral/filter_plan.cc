#include "bilateral/filter_plan.h"

#include <cfloat>

#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

constexpr int64_t kLeastScratch = 60'000'000;  // that any call may have
constexpr int kLevelHalo = 2 * (kLevelRadius + 1);
// Of all the pixels of one image. That many take half a minute on one core.
constexpr double kMostWindowTaps = 0x1p38;

// On an image smaller than the window, a sample must be large enough for noise.
bool needs_many_taps(const BilateralFilter& p) {
  const bool small = int64_t{p.height} * p.width <= 1 << 18;
  const int side = small ? min_of(p.height, p.width) : max_of(p.height, p.width);
  return side < 2 * std::ceil(3 * p.sigma_space) + 1 && !p.barely_changes;
}

int spiral_taps(const BilateralFilter& p) {
  return needs_many_taps(p) ? 8192 : clamp(10 * p.sigma_space * p.sigma_space, 90, 256);
}

Taps disc_of(const BilateralFilter& p, double squared_radius) {
  const int x = min_of(std::sqrt(squared_radius), p.width - 1);
  const int y = min_of(std::sqrt(squared_radius), p.height - 1);
  return {.disc = static_cast<float>(squared_radius),
          .disc_x = x,
          .disc_y = y,
          .reach_x = x,
          .reach_y = y,
          .space_factor = RangeWeights::kExponent / (p.sigma_space * p.sigma_space)};
}

int row_halo(const FilterGrid& grid) { return 2 * grid.radius + 1; }

// For one pixel, in taps.
double cost_of(const BilateralFilter& p, const FilterGrid& grid, const GuideSpan& span) {
  const double nodes = 1.0 * grid.rows * grid.columns * span.held.size() / p.height / p.width;
  return 150 + 2 * nodes * (2 * row_halo(grid) + kLevelHalo);
}

// The guides that this many levels surely serve.
double width_of(const BilateralFilter& p, int levels) {
  return (levels - 2) * kLevelSigmas * p.sigma_range;
}

GuideSpan span_of(const BilateralFilter& p, const FilterGrid& grid, double low, double high,
                  GuideBounds all) {
  const double per_guide = 1 / (kLevelSigmas * p.sigma_range);
  GuideSpan span{.low = low,
                 .high = high,
                 .origin = std::abs(low * per_guide) < 4096 ? 0 : low,
                 .per_guide = per_guide,
                 .serves_holes = low == all.least};
  const auto levels = [&](double first, double last) {
    return p.dtype == DType::f64
               ? Range{span.level_of(first), span.level_of(last) + 1}
               : Range{span.level_of<float>(first), span.level_of<float>(last) + 1};
  };
  span.served = levels(low, high);
  span.held = span.served.widened(kLevelHalo / 2, kLevelHalo / 2)
                  .within(levels(all.least, all.greatest).widened(1, 1));
  const int64_t rows = grid.capacity / (int64_t{span.held.size()} * grid.columns);
  span.rows = rows >= grid.rows ? grid.rows : rows - row_halo(grid);
  span.rows = min_of(span.rows, part_size(span.rows, 5));
  span.items = min_of(max_of(rows / grid.rows, 1), part_size(p.batch, 2));
  return span;
}

// None if they would be too many.
std::vector<GuideSpan> spans_of(const BilateralFilter& p, const FilterGrid& grid,
                                const GuideScan& scan) {
  GuideBounds all = scans_guide(p) ? scan(-INFINITY, DBL_MAX) : GuideBounds{0, 1};
  if (all.least > all.greatest) all = {0, 0};  // there are only holes
  if (all.greatest - all.least <= width_of(p, grid.most_levels - 2)) {
    return {span_of(p, grid, all.least, all.greatest, all)};
  }
  std::vector<GuideSpan> spans;
  for (double low = all.least; low < INFINITY;) {
    if (std::ssize(spans) == (p.barely_changes ? 4 : 512)) return {};
    // A sum that rounds upwards could reach much farther than the width.
    const double sum = low + width_of(p, grid.most_levels - kLevelHalo);
    const double bound = std::nextafter(sum, low);
    const GuideBounds next = scan(bound, bound);
    spans.push_back(span_of(p, grid, low, next.greatest, all));
    low = next.least;
  }
  return spans;
}

}  // namespace

Taps Taps::window(const BilateralFilter& p) {
  return disc_of(p, std::pow(3 * p.sigma_space + 0.5, 2));
}

// A sample varies least if it has every pixel whose weight is above that of a tap of the spiral.
// The spiral then needs as many taps as the Gaussian's weights add up to.
Taps Taps::spiral(const BilateralFilter& p) {
  const double sigma = p.sigma_space, count = spiral_taps(p);
  const double x = min_of(sigma, 0.6 * p.width), y = min_of(sigma, 0.6 * p.height);
  const double in_spiral = x < sigma || y < sigma ? count : 2 * M_PI * sigma * sigma;
  const int disc = clamp((count - in_spiral) / M_PI, 0, 9 * sigma * sigma);
  Taps taps = disc_of(p, disc);
  int in_disc = 0;
  for (int radius = std::sqrt(disc), dy = -radius; dy <= radius; ++dy) {
    in_disc += 2 * static_cast<int>(std::sqrt(disc - dy * dy)) + 1;
  }
  taps.pairs = max_of(static_cast<int>(count - in_disc) / 2, 1);
  taps.spread_x = x, taps.spread_y = y;
  taps.tail = max_of(std::exp(-in_disc / (2 * M_PI * x * y)), 1e-30);
  const double farthest = std::sqrt(2 * std::log(2 * taps.pairs / taps.tail));
  taps.reach_x = clamp(std::ceil(farthest * x), taps.disc_x, p.width);
  taps.reach_y = clamp(std::ceil(farthest * y), taps.disc_y, p.height);
  return taps;
}

double Taps::count() const {
  return min_of((2.0 * disc_x + 1) * (2.0 * disc_y + 1), M_PI * disc + 1) + 2 * pairs;
}

// Nodes 0.65 sigmas apart stay above 40 dB even on stripes, if they lie on pixels. For a large
// sigma they are closer, so that their number, which is the splat's number of threads, does not
// fall. Splat and slice each add the variance of a tent, which the blur leaves out.
FilterGrid::FilterGrid(const BilateralFilter& p)
    : spacing(clamp(0.65 * p.sigma_space, 1, max_of(ceil_div(max_of(p.height, p.width), 128), 16))),
      by_spacing(spacing),
      per_pixel(1.0 / spacing),
      blur_sigma(std::sqrt(std::pow(p.sigma_space / spacing, 2) - (1 - std::pow(spacing, -2)) / 3)),
      rows((p.height - 1) / spacing + 2),
      columns((p.width - 1) / spacing + 2),
      radius(0),
      most_levels(0),
      capacity(0) {
  if (p.guides > 1 || p.sigma_space < 3 || p.pixels == 0) return;  // the window would always win
  radius = min_of(std::ceil(3 * blur_sigma), min_of(max_of(rows, columns) - 1, kMaxNodeRadius));
  // Of a pass that is still worth its halo.
  const int64_t fewest_nodes = int64_t{min_of(rows, 2 * row_halo(*this))} * columns;
  const int64_t levels = kLeastScratch / (2 * quad_bytes(p)) / fewest_nodes;
  if (levels < kFewestLevels) return;
  most_levels = part_size(min_of(levels, kMostLevels), kLevelHalo + 4);
  const int64_t room = min_of(p.scratch_limit / (2 * quad_bytes(p)), 1 << 24);
  capacity = min_of<double>(1.0 * p.batch * rows * columns * kMostLevels, room);
}

bool scans_guide(const BilateralFilter& p) {
  const FilterGrid grid(p);
  const bool in_unit_range = p.source != GuideSource::given && !is_float(p.dtype);
  return grid.capacity > 0 && !(in_unit_range && width_of(p, grid.most_levels - 2) >= 1);
}

FilterPlan plan_filter(const BilateralFilter& p, const GuideScan& scan) {
  const FilterGrid grid(p);
  const Taps window = Taps::window(p), spiral = Taps::spiral(p);
  std::vector<GuideSpan> spans;
  if (grid.capacity > 0) spans = spans_of(p, grid, scan);
  double grid_cost = 0;
  for (const GuideSpan& span : spans) grid_cost += cost_of(p, grid, span);
  const bool may_sample = p.guides > 1 || p.barely_changes;
  // Up to a sigma of 2, the window is kept for being exact.
  const double sample_cost = max_of(spiral_taps(p) * (needs_many_taps(p) ? 2 : 1), 140);
  const FilterSums sums = choose<FilterSums>({
      {FilterSums::grid, "bilateral.filter.grid", !spans.empty(), grid_cost < window.count()},
      {FilterSums::spiral, "bilateral.filter.spiral", may_sample, sample_cost < window.count()},
      {FilterSums::window, "bilateral.filter.window", true},
  });
  const bool endless = sums == FilterSums::window && grid.capacity > 0 && spans.empty() &&
                       window.count() * p.height * p.width > kMostWindowTaps;
  require(!endless, "sigma_range is ", p.sigma_range,
          ", and the guide has too many values that far", " apart to filter with a sigma_space of ",
          p.sigma_space, "; raise the one or lower the other");
  return {sums, sums == FilterSums::spiral ? spiral : window, std::move(spans)};
}

}  // namespace fastops::bilateral
