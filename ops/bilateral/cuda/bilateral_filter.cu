#include "bilateral/filter_grid.h"
#include "core/cuda/launch.cuh"

namespace fastops::bilateral {
namespace {

template <class Step>
__global__ void __launch_bounds__(kBlock)
    run_step(int64_t count, const __grid_constant__ Step step) {
  if (thread_index() < count) step(thread_index());
}

struct OnStream {
  Stream stream;

  template <class Step>
  void operator()(int64_t count, int64_t cost, const Step& step) const {
    const int threads = cost > 256 ? 2 * kWarp : kBlock;  // few long threads must spread out
    launch(run_step<Step>, {ceil_div(count, threads), threads}, stream, count, step);
  }
};

// A thread sums the square around one pixel, through the caches.
template <class T>
struct WindowStep {
  using A = Unit<T>;
  Filter p;
  FilterWindow window;
  int group;

  __device__ __forceinline__ void operator()(int64_t pixel) const {
    const int x = pixel % p.width, y = pixel / p.width % p.height, radius = window.radius;
    const int right = min_of(radius, p.width - 1 - x), bottom = min_of(radius, p.height - 1 - y);
    const A own = p.guide_at<T>(pixel);
    if (!is_finite(own)) return p.store<T>(pixel, group, {A(NAN), A(NAN), A(NAN), A(NAN)});
    Quad<A> sums{};
    for (int dy = -min_of(radius, y); dy <= bottom; ++dy) {
      Quad<A> of_line{};
      for (int dx = -min_of(radius, x); dx <= right; ++dx) {
        const int64_t other = pixel + int64_t{dy} * p.width + dx;
        const A guide = p.guide_at<T>(other), distance = A(dy) * dy + A(dx) * dx;
        if (!is_finite(guide)) continue;
        const A weight = window.order ? window.weight<true>(distance, own - guide)
                                      : window.weight<false>(distance, own - guide);
        add_scaled(of_line, weight, p.values_at<T>(other, group));
      }
      add_scaled(sums, A(1), of_line);
    }
    p.store<T>(pixel, group, sums);
  }
};

// `reach` starts as zeros, and ends as how far the levels reach from -kFarLevel and from kFarLevel.
template <class T>
__global__ void __launch_bounds__(kBlock)
    find_levels(const __grid_constant__ Filter p, const __grid_constant__ FilterGrid grid,
                int* reach) {
  int up = 0, down = 0;
  for (int64_t pixel = thread_index(); pixel < p.pixels; pixel += gridDim.x * kBlock) {
    const Unit<T> guide = p.guide_at<T>(pixel);
    if (!is_finite(guide)) continue;
    up = max(up, kFarLevel + grid.level_of(guide)),
    down = max(down, kFarLevel - grid.level_of(guide));
  }
  for (int step = kWarp / 2; step > 0; step /= 2) {
    up = max(up, __shfl_xor_sync(kAllLanes, up, step));
    down = max(down, __shfl_xor_sync(kAllLanes, down, step));
  }
  if (threadIdx.x % kWarp == 0) atomicMax(reach, up), atomicMax(reach + 1, down);
}

// The host waits for the answer.
template <class T>
Range guide_levels(const Filter& p, const FilterGrid& grid, Arena arena, Stream stream) {
  int reach[2], *on_device = arena.take<int>(2);
  fill_bytes(on_device, 0, sizeof(reach), stream);
  launch(find_levels<T>, grid_for(min_of(p.pixels, 1 << 18)), stream, p, grid, on_device);
  check_cuda(cudaMemcpyAsync(reach, on_device, sizeof(reach), cudaMemcpyDeviceToHost, stream));
  check_cuda(cudaStreamSynchronize(stream));
  return {kFarLevel - reach[1], reach[0] - kFarLevel + 1};
}

}  // namespace

void run_on_cuda(const Filter& p, void* scratch, Stream stream) {
  if (p.pixels == 0) return;
  const FilterGrid grid(p);
  const OnStream for_each{stream};
  visit_image(p.dtype, [&]<class T>(T) {
    const Arena arena(scratch);
    const Range levels =
        needs_guide_levels(p, grid) ? guide_levels<T>(p, grid, arena, stream) : unit_levels(grid);
    const FilterPlan plan = plan_filter(p, grid, levels);
    if (plan.sums == FilterSums::grid)
      return filter_by_grid<T>(p, grid, plan, levels, arena, for_each);
    for (int group = 0; group < p.groups(); ++group) {
      for_each(p.pixels, 1, WindowStep<T>{p, FilterWindow(p), group});
    }
  });
}

}  // namespace fastops::bilateral
