#include "bilateral/cuda/filter_grid.cuh"
#include "bilateral/cuda/filter_taps.cuh"
#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

__global__ void place_spiral(const Taps taps, Tap* spiral) {
  if (const int i = thread_index(); i < taps.pairs) spiral[i] = taps.pair(i);
}

// Only the usual calls have a kernel of their own. A gradient's are in float32, with a guide.
template <class T>
auto kernel_without_halo(const BilateralFilter& p, bool own_rgb) -> void (*)(TapJob) {
  if constexpr (!std::is_same_v<T, double> && !std::is_same_v<T, uint8_t>) {
    if (own_rgb) return sum_taps_from_image<T, kOwnRgb, false, kTapPixels>;
  }
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, uint8_t>) {
    if (p.source == GuideSource::given && !p.order())
      return sum_taps_from_image<T, kMaxGuides, false, 2, true>;
  }
  return sum_taps_from_image<T, kMaxGuides, true, 1>;
}

// What the taps read.
enum class TapSource {
  halo,   // a tile in shared memory; wins unless it leaves room for few blocks
  words,  // a copy with a word for each pixel, for RGB bytes
  image,  // serves every call
};

template <class T>
void filter_by_taps(const BilateralFilter& p, const Taps& taps, Arena arena, Stream stream) {
  Tap* spiral = arena.take<Tap>(taps.pairs);
  launch(place_spiral, {ceil_div(taps.pairs, kWarp), kWarp}, stream, taps, spiral);

  const bool own_rgb = values_are_guide(p) && p.channels == 3, grey = p.guides == 1 && !p.order();
  const double copy_width = kTapTile + 2.0 * taps.reach_x;
  const double copy_bytes = copy_width * (kTapTile + 2.0 * taps.reach_y) *
                            (own_rgb ? 16
                             : grey  ? 20
                                     : 32);
  const TapSource source = choose<TapSource>({
      {TapSource::halo, "bilateral.filter.cuda.halo",
       p.dtype != DType::f64 && copy_bytes <= gpu_limits().shared_bytes,
       !own_rgb || copy_bytes <= (packs_into_words(p) ? 75 : 112) << 10},
      {TapSource::words, "bilateral.filter.cuda.words", packs_into_words(p)},
      {TapSource::image, "bilateral.filter.cuda.each_tap", true},
  });
  const bool has_halo = source == TapSource::halo;
  uint32_t* words = arena.take<uint32_t>(source == TapSource::words ? p.pixels : 0);
  if (words) launch(pack_bytes, grid_for(p.pixels), stream, p, words);
  const auto kernel = words       ? sum_taps_from_words
                      : !has_halo ? kernel_without_halo<T>(p, own_rgb)
                      : own_rgb   ? sum_taps_from_halo<kOwnRgb, false>
                      : grey      ? sum_taps_from_halo<1, false>
                      : p.order() ? sum_taps_from_halo<kMaxGuides, true>
                                  : sum_taps_from_halo<kMaxGuides, false>;

  const Divisor<int> by_across(ceil_div(p.width, kTapTile)), by_down(ceil_div(p.height, kTapTile));
  const Grid grid{p.batch * by_down.value * by_across.value, kBlock,
                  has_halo ? int(copy_bytes) : 0};
  for (int group = 0; group < p.groups(); ++group) {
    launch(kernel, grid, stream,
           {p, p.group(group), taps, RangeWeights(p), spiral, words, by_across, by_down,
            Divisor<int>(has_halo ? int(copy_width) : 1)});
  }
}

// Integers in the order of the numbers, and above 0.
FASTOPS_INLINE unsigned long long ordered(double number) {
  const auto bits = bits_as<unsigned long long>(number);
  return bits >> 63 ? ~bits : bits | 1ull << 63;
}

double from_ordered(unsigned long long key) {
  return bits_as<double>(key >> 63 ? key ^ 1ull << 63 : ~key);
}

// `found` starts as zeros, and ends as minus the least guide, and the greatest, both `ordered`.
template <class T>
__global__ void __launch_bounds__(kBlock)
    find_guide_bounds(const __grid_constant__ BilateralFilter p, Unit<T> above, Unit<T> up_to,
                      unsigned long long* found) {
  using A = Unit<T>;
  __shared__ unsigned long long of_block[2];
  if (threadIdx.x < 2) of_block[threadIdx.x] = 0;
  __syncthreads();
  A bounds[2] = {-INFINITY, -INFINITY};
#pragma unroll 4
  for (int64_t pixel = thread_index(); pixel < p.pixels; pixel += gridDim.x * kBlock) {
    const A guide = p.guide_at<T>(pixel);
    if (guide > above) bounds[0] = fmax(bounds[0], -guide);
    if (guide <= up_to) bounds[1] = fmax(bounds[1], guide);
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    for (int step = kWarp / 2; step > 0; step /= 2) {
      bounds[i] = fmax(bounds[i], __shfl_xor_sync(kAllLanes, bounds[i], step));
    }
    if (threadIdx.x % kWarp == 0) atomicMax(of_block + i, ordered(bounds[i]));
  }
  __syncthreads();
  if (threadIdx.x < 2) atomicMax(found + threadIdx.x, of_block[threadIdx.x]);
}

// The greatest A that is at most `bound`.
template <class A>
A rounded_down(double bound) {
  const A nearest = bound;
  return nearest > bound ? std::nextafter(nearest, A(-INFINITY)) : nearest;
}

template <class T>
GuideBounds scan_guide(const BilateralFilter& p, double above, double up_to, Arena arena,
                       Stream stream) {
  unsigned long long found[2], *on_device = arena.take<unsigned long long>(2);
  fill_bytes(on_device, 0, sizeof(found), stream);
  launch(find_guide_bounds<T>, grid_for(min_of(p.pixels, 1 << 18)), stream, p,
         rounded_down<Unit<T>>(above), rounded_down<Unit<T>>(up_to), on_device);
  check_cuda(cudaMemcpyAsync(found, on_device, sizeof(found), cudaMemcpyDeviceToHost, stream));
  check_cuda(cudaStreamSynchronize(stream));
  return {-from_ordered(found[0]), from_ordered(found[1])};
}

}  // namespace

void run_on_cuda(const BilateralFilter& p, void* scratch, Stream stream) {
  if (p.pixels == 0) return;
  const Arena arena(scratch);
  visit_image(p.dtype, [&]<class T>(T) {
    const FilterPlan plan = plan_filter(p, [&](double above, double up_to) {
      return scan_guide<T>(p, above, up_to, arena, stream);
    });
    if (plan.sums != FilterSums::grid) return filter_by_taps<T>(p, plan.taps, arena, stream);
    filter_by_grid<T>(p, plan, arena, [&](int64_t count, int64_t, const auto& step) {
      launch_step(step, count, stream);
    });
  });
}

}  // namespace fastops::bilateral
