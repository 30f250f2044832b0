#include "bilateral/lut.h"

#include "bilateral/cpu/images.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

template <class A>
void apply_lut(const ApplyLut& p, Arena arena, const Threads& threads) {
  constexpr int kPixels = 512;
  Quad<A>* const padded = p.padded_in<A>(arena);
  if (p.access == LutAccess::padded) {
    parallel_ranges(threads, p.nodes, 1 << 16, [&](int64_t node, int64_t end) HWY_ATTR {
      for (; node < end; ++node) padded[node] = p.node<A>(node);
    });
  }
  parallel_ranges(threads, p.pixels, 32 * kPixels, [&, p](int64_t first, int64_t end) HWY_ATTR {
    for (A colours[3 * kPixels], results[3 * kPixels + 1]; first < end; first += kPixels) {
      const int count = min_of(end - first, kPixels);
      const A* input = read_image({p.image, p.dtype}, 3 * first, 3 * count, colours);
      const auto write_results = [&](auto read) HWY_ATTR {
        for (int i = 0; i < count; ++i) {
          const int64_t table = p.first_node(first + i);
          const Quad<A> result = p.look_up(input + 3 * i, [&](int at) { return read(table + at); });
          std::memcpy(results + 3 * i, &result, sizeof(result));  // the next pixel covers lane 3
        }
      };
      if (p.access == LutAccess::padded) {
        write_results([padded](int64_t node) { return padded[node]; });
      } else {
        write_results([&](int64_t node) { return p.node<A>(node); });
      }
      write_image({p.output, p.dtype}, 3 * first, 3 * count, results);
    }
  });
}

}  // namespace

void run(const ApplyLut& p, void* scratch, const Threads& threads) {
  (p.dtype == DType::f64 ? apply_lut<double> : apply_lut<float>)(p, Arena(scratch), threads);
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
