#include <charconv>

#include "bilateral/cpu/filter_plan.h"
#include "bilateral/describe.h"
#include "core/scratch_limit.h"

namespace fastops::bilateral {
namespace {

constexpr int kMaxOrder = 8;

// An attribute cannot be a float, so a sigma is text.
double sigma_of(const Call& call, const char* name) {
  const std::string& text = call.text(name);
  double sigma = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), sigma).ptr;
  require(end == text.data() + text.size() && sigma > 0 && std::isfinite(sigma), name, " is ", text,
          "; it must be a finite number above 0");
  return sigma;
}

int64_t guide_channels(const Call& call) {
  const Shape& guide = call.shape(call.has("guide") ? "guide" : "image");
  return guide.rank() == 3 ? 1 : guide[3];
}

int64_t output_channels(const Call& call, int64_t guides) {
  int64_t outputs = call.shape("image")[3];
  for (const char* order : {"read_order", "write_order"}) {
    const int most = call.flag("normalize") ? 0 : kMaxOrder;
    require(in_range(call.integer(order), most + 1), order, " is ", call.integer(order),
            "; it must be from 0 to ", most);
    for (int n = 0; n < call.integer(order); ++n) outputs = times(outputs, guides);
  }
  require(outputs <= kMaxSide, "image has shape ", call.shape("image"),
          "; C, with its derivatives, must be at most ", kMaxSide);
  return outputs;
}

}  // namespace

Shapes infer_bilateral_filter(const Call& call) {
  const Shape& image = call.shape("image");
  require(image.may_have_rank(4), "image has shape ", image, "; it must be [B, H, W, C]");
  const Shape pixels = pixels_of(call, "image");
  const int64_t guides = guide_channels(call);
  const bool few = !known(guides) || in_range(guides - 1, kMaxGuides);
  if (call.has("guide")) {
    const Shape& guide = call.shape("guide");
    require(few && (guide.matches(pixels) || guide.matches({image[0], image[1], image[2], guides})),
            "guide has shape ", guide, "; to match the image it must be ", pixels,
            ", or have 1 to 4 channels after those");
  }
  require(few, "image has shape ", image, "; without a guide it must have 1 to 4 channels");
  sigma_of(call, "sigma_space"), sigma_of(call, "sigma_range");
  return {{"output", Shape{image[0], image[1], image[2], output_channels(call, guides)}}};
}

BilateralFilter bilateral_filter_of(const Call& call, GuideSource without_guide) {
  check_unit_dtype(call, "guide");
  const Tensor& image = call.input("image");
  const Shape& shape = image.shape;
  const GuideSource source = call.has("guide") ? GuideSource::given
                             : shape[3] == 1   ? GuideSource::own
                                               : without_guide;
  const int guides = source == GuideSource::luma ? 1 : guide_channels(call);
  const double sigma_range = sigma_of(call, "sigma_range");
  const bool self_guided = source == GuideSource::own ||
                           (call.attributes.contains("self_guided") && call.flag("self_guided"));
  // Beyond these bounds no weight would change, and factors would leave float32.
  return {.dtype = image.dtype,
          .batch = shape[0],
          .pixels = shape[3] ? shape.elements(0, 3) : 0,
          .height = static_cast<int>(shape[1]),
          .width = static_cast<int>(shape[2]),
          .channels = static_cast<int>(shape[3]),
          .guides = guides,
          .outputs = static_cast<int>(output_channels(call, guides)),
          .sigma_space = clamp(sigma_of(call, "sigma_space"), 1e-3, 1e18),
          .sigma_range = clamp(sigma_range, 1e-38, image.dtype == DType::f64 ? 1e300 : 1e37) *
                         std::sqrt(guides),
          .normalize = call.flag("normalize"),
          .read_order = static_cast<int>(call.integer("read_order")),
          .write_order = static_cast<int>(call.integer("write_order")),
          .source = source,
          .barely_changes = self_guided && sigma_range < 2e-3,
          .image = image.data,
          .guide = call.read("guide"),
          .output = call.write("output"),
          .scratch_limit = scratch_limit(call)};
}

FilterGroup BilateralFilter::group(int number) const {
  const int size = 4 - normalize, in_term = ceil_div(channels, size);
  const int first = number % in_term * size;
  int term = number / in_term;
  FilterGroup group{first, min_of(channels - first, size), term * channels + first, {}};
  for (int n = 0; n < order(); ++n, term /= guides) ++group.orders[term % guides];
  return group;
}

// The strategy may depend on the guide's values.
int64_t scratch_bytes(const BilateralFilter& p, Device device) {
  if (p.pixels == 0) return 0;
  Arena of_grid;
  of_grid.take<char>(2 * FilterGrid(p).capacity * quad_bytes(p));
  int64_t most = of_grid.bytes();
  for (const Taps& taps : {Taps::window(p), Taps::spiral(p)}) {
    Arena arena;
    arena.take<Tap>(taps.pairs);
    if (device == Device::cpu) arena.take<char>(CpuTapPlan::most_bytes(p, taps));
    if (device == Device::cuda && packs_into_words(p)) arena.take<uint32_t>(p.pixels);
    most = max_of(most, arena.bytes());
  }
  return most;
}

OpDescription describe_bilateral_filter() {
  OpDescription op = with_entries<bilateral_filter_of, GuideSource::own>(infer_bilateral_filter);
  op.name = "FastopsBilateralFilter";
  op.inputs = {{"image", "T"}, {"guide", "Tunit", Argument::optional}};
  op.outputs = {{"output", "T"}};
  // A gradient's calls have a guide. `self_guided` says that the forward call had none.
  op.attributes = {"sigma_space: string = '1'",
                   "sigma_range: string = '1'",
                   "normalize: bool = true",
                   "read_order: int = 0",
                   "write_order: int = 0",
                   "self_guided: bool = false",
                   kImageTypes,
                   kUnitTypes};
  op.waits = [](const Call& call) {
    return scans_guide(bilateral_filter_of(call, GuideSource::own));
  };
  return op;
}

}  // namespace fastops::bilateral
