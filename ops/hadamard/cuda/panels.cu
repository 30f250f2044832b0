// Transforms rows with a base matrix in one pass. As a matrix X of at most 128 columns, a row
// becomes F X H, where F is H_K with the Sylvester bits that the columns leave over. F goes first,
// on tensor cores: its entries are ±1, so its products with 16-bit data are exact. A warp computes
// one slab of a panel, and applies H to the float32 sums where they lie, in its registers.
//
// Float32 data, and data under signs other than ±1, goes through as a sum of bfloat16 terms.
#include "hadamard/cuda/matrix.cuh"
#include "hadamard/cuda/panel.cuh"
#include "hadamard/cuda/panels.h"

namespace fastops::hadamard {
namespace {

constexpr int kMostWarps = 16, kLeastWarps = 4;

// A word has a lane's signs of A (see panel.cuh) for four steps along k, placed so that a shift by
// 4 * step + r brings them to the sign bits of both halves. Words go by [slab][step / 4][lane].
Base::Bytes pack_for_panels(const Factor& factor) {
  const int slabs = ceil_div(factor.order(), Panels::kSlabRows), fours = ceil_div(slabs, 4);
  Base::Bytes bytes(slabs * fours * kWarp * sizeof(uint32_t));
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    const int shift = 15 - bit % 16, half = bit / 16 % 2, lane = bit / 32 % kWarp;
    const int slab = bit / 1024 / fours, step = bit / 1024 % fours * 4 + shift / 4, r = shift % 4;
    const int i = 16 * slab + lane / 4 + r % 2 * 8, k = 16 * step + lane % 4 * 2 + r / 2 * 8 + half;
    bytes[bit / 8] |= factor.is_minus(i, k) << bit % 8;
  }
  return bytes;
}

__global__ void copy_words(const __grid_constant__ Parcel parcel, int count, uint32_t* to) {
  const int i = thread_index();
  if (i < count) to[i] = parcel.words[i];
}

// The bounds leave a thread 96 or 64 registers.
template <class T, int kSpan>
__global__ void __launch_bounds__(kSpan == 128 ? 640 : 1024)
    panel_kernel(const __grid_constant__ PanelJob job) {
#if __CUDA_ARCH__ >= 800
  const Panel<T, kSpan> panel(job);
  const int warps = job.by_team.value / kWarp, slabs = job.panels.slabs;
  if constexpr (kIs16BitFloat<T>) {
    if (panel.load_as_stored()) {
      for (int slab = panel.warp(); slab < slabs; slab += warps) {
        float sums[2][kSpan / 4] = {};
        panel.template multiply<T>(slab, sums);
        panel.finish(slab, sums);
      }
      return;
    }
  }
  constexpr int kTerms = std::is_same_v<T, BFloat> ? 2 : 3;
  for (int first = 0; first < slabs; first += warps) {
    const int slab = first + panel.warp();
    float sums[2][kSpan / 4] = {};
#pragma unroll 1
    for (int term = 0; term < kTerms; ++term) {
      panel.load_term(term);
      if (slab < slabs) panel.template multiply<BFloat>(slab, sums);
    }
    panel.finish(slab, sums);
  }
#endif
}

}  // namespace

void run_in_panels(const Transform& p, void* matrix, Stream stream) {
  const Panels panels(p);
  const auto words = static_cast<uint32_t*>(matrix);
  const auto base = Base::of(p.order, p.given_base);
  for_parcels(base->packed(pack_for_panels, p.transpose, p.bits - panels.column_bits),
              [&](const Parcel& parcel, int first) {
                const int count = min_of(panels.matrix_bytes() / 4 - first, Parcel::kWords);
                launch(copy_words, grid_for(count), stream, parcel, count, words + first);
              });

  const int warps = ceil_div(panels.slabs, ceil_div(panels.slabs, kMostWarps));
  const PanelJob job{.panels = panels,
                     .x = p.x,
                     .y = p.y,
                     .signs_before = p.transpose ? Array() : p.signs,
                     .signs_after = p.transpose ? p.signs : Array(),
                     .matrix = words,
                     .scale = static_cast<float>(p.scale),
                     .transforms = p.elements / (p.order << p.bits),
                     .in_blocks = p.length > p.order << p.bits,
                     .panels_per_block = max_of(kLeastWarps / warps, 1),
                     .by_team = Divisor<int>(warps * kWarp),
                     .by_length = Divisor<int64_t>(p.length)};
  const int per_block = job.panels_per_block * panels.span >> panels.column_bits;
  const Grid grid{ceil_div(job.transforms, per_block), job.panels_per_block * warps * kWarp,
                  job.panels_per_block * panels.shared_bytes()};
  visit_among<Half, BFloat, float>(p.x.dtype, [&]<class T>(T) {
    launch(panels.span == 128 ? panel_kernel<T, 128> : panel_kernel<T, 64>, grid, stream, job);
  });
}

}  // namespace fastops::hadamard
