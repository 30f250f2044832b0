#include "bilateral/apply_lut.h"

#include "bilateral/cpu/images.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::bilateral::FASTOPS_TARGET {
namespace {

constexpr int kPixels = 256;

// Of a run of pixels. They are found first, in a loop that vectorises across the pixels.
template <class A, int kCorners>
struct Corners {
  int nodes[kCorners][kPixels];
  A weights[kCorners][kPixels];

  HWY_NOINLINE void find(const ApplyLut p, const A* HWY_RESTRICT colours, int count) {
    for (int i = 0; i < count; ++i) {
      const auto cell = p.cell_of<kCorners>(colours + 3 * i);
      FASTOPS_UNROLL
      for (int corner = 0; corner < kCorners; ++corner) {
        nodes[corner][i] = cell.nodes[corner];
        weights[corner][i] = cell.weights[corner];
      }
    }
  }

  template <class Read>
  HWY_INLINE void blend(Read read, A* results, int count) const {
    for (int i = 0; i < count; ++i) {
      Quad<A> sum{};
      FASTOPS_UNROLL
      for (int corner = 0; corner < kCorners; ++corner) {
        add_scaled(sum, weights[corner][i], read(nodes[corner][i]));
      }
      std::memcpy(results + 3 * i, &sum, sizeof(sum));  // the next pixel covers lane 3
    }
  }
};

template <class A, int kCorners>
void apply_lut(const ApplyLut& p, Arena arena, const Threads& threads) {
  Quad<A>* const padded = p.padded_in<A>(arena);
  if (p.access == LutAccess::padded) {
    parallel_ranges(threads, p.nodes, 1 << 16, [&](int64_t node, int64_t end) HWY_ATTR {
      for (; node < end; ++node) padded[node] = p.node<A>(node);
    });
  }
  parallel_ranges(threads, p.pixels, 64 * kPixels, [&](int64_t first, int64_t end) HWY_ATTR {
    A colours[3 * kPixels], results[3 * kPixels + 1];
    Corners<A, kCorners> corners;
    for (int count; first < end; first += count) {
      const int64_t table = p.first_node(first);
      const int64_t left_of_table = p.by_table_pixels.value - p.by_table_pixels.remainder(first);
      count = std::min<int64_t>({end - first, left_of_table, kPixels});
      corners.find(p, read_image({p.image, p.dtype}, 3 * first, 3 * count, colours), count);
      if (p.access == LutAccess::padded) {
        corners.blend([nodes = padded + table](int at) { return nodes[at]; }, results, count);
      } else {
        corners.blend([&](int at) { return p.node<A>(table + at); }, results, count);
      }
      write_image({p.output, p.dtype}, 3 * first, 3 * count, results);
    }
  });
}

}  // namespace

void run(const ApplyLut& p, void* scratch, const Threads& threads) {
  visit_among<float, double>(unit_dtype(p.dtype), [&]<class A>(A) {
    (p.tetrahedral ? apply_lut<A, 4> : apply_lut<A, 8>)(p, Arena(scratch), threads);
  });
}

}  // namespace fastops::bilateral::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
