// Multiplies a tile in shared memory by the base matrix, and stores it.
#pragma once

#include "hadamard/cuda/tile.cuh"

namespace fastops::hadamard {

// The tile is a matrix of `order` rows, each `run` long, for each transform in it. A *group* is
// four neighbouring columns of one of them, or one column if its runs are shorter.
template <class A>
struct Product {
  const A* matrix;  // [i / 4][k][i % 4]
  CudaProduct strategy;
  int order, run_bits, groups;
  Divisor<int> by_pairs, by_octets, by_row_groups;

  Product(const Pass& pass, const A* matrix, CudaProduct strategy)
      : matrix(matrix),
        strategy(strategy),
        order(pass.order),
        run_bits(pass.run_bits()),
        groups(pass.tile_size() / (run_bits < 2 ? order : 4 * order)),
        by_pairs(ceil_div(groups, 2)),
        by_octets(ceil_div(groups, 8)),
        by_row_groups(ceil_div(order, 4)) {}

  // Short runs under a large base wait for its entries, so lanes share them, and more warps come.
  FASTOPS_INLINE bool is_bound_by_matrix() const { return run_bits < 2 && order >= 64; }

  __device__ __forceinline__ void run(const Pass& pass, const Tile& tile, const A* shared) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<A, float>) {
      if (strategy == CudaProduct::tensor_cores) {
        const bool exact = pass.to.dtype == DType::f32;
        if (order <= 16)
          return exact ? on_tensor_cores<3, 1>(pass, tile, shared)
                       : on_tensor_cores<2, 1>(pass, tile, shared);
        return exact ? on_tensor_cores<3, 2>(pass, tile, shared)
                     : on_tensor_cores<2, 2>(pass, tile, shared);
      }
    }
#endif
    run_bits < 2 ? in_short_runs(pass, tile, shared) : in_threads(pass, tile, shared);
  }

 private:
  __device__ __forceinline__ int start_of(int group) const {
    return ((4 * group >> run_bits) * order << run_bits) + (4 * group & ((1 << run_bits) - 1));
  }

  // A thread takes four rows of two groups.
  __device__ __forceinline__ void in_threads(const Pass& pass, const Tile& tile,
                                             const A* shared) const {
    const int pairs = by_pairs.value;
    for (int item = threadIdx.x; item < pairs * ceil_div(order, 4); item += blockDim.x) {
      const int row = 4 * by_pairs.quotient(item), pair = by_pairs.remainder(item);
      const bool second = pair + pairs < groups;
      const int left = start_of(pair), right = second ? start_of(pair + pairs) : left;
      A held[kHeld] = {};
#pragma unroll 4
      for (int k = 0; k < order; ++k) {
        const auto signs = load_pack<4>(matrix + row * order + 4 * k);
        const Pack<A, 4> x[] = {load_pack<4>(shared + swizzle(left + (k << run_bits))),
                                load_pack<4>(shared + swizzle(right + (k << run_bits)))};
#pragma unroll
        for (int r = 0; r < kHeld; ++r) held[r] += signs[r / 4 % 4] * x[r / 16][r % 4];
      }
      store_tile<4>(
          pass, tile, held, left,
          [&](int g) { return ((row + g % 4) << run_bits) + (g < 4 ? 0 : right - left); },
          [&](int g) { return row + g % 4 < order && (g < 4 || second); });
    }
  }

  // For runs of one or two. A thread takes four rows of two columns, or of two transforms.
  __device__ __forceinline__ void in_short_runs(const Pass& pass, const Tile& tile,
                                                const A* shared) const {
    const int size = pass.tile_size(), items = by_pairs.value * by_row_groups.value;
    const bool shares = is_bound_by_matrix();
    for (int item = threadIdx.x; item < items; item += blockDim.x) {
      const int row = 4 * (shares ? by_pairs.quotient(item) : by_row_groups.remainder(item));
      const int left =
          2 * order * (shares ? by_pairs.remainder(item) : by_row_groups.quotient(item));
      const int right = run_bits ? left + 1 : min_of(left + order, size - order);
      A sums[2][4] = {}, held[8];
#pragma unroll 8
      for (int k = 0; k < order; ++k) {
        const auto signs = load_pack<4>(matrix + row * order + 4 * k);
        const A x[] = {shared[swizzle(left + (k << run_bits))],
                       shared[swizzle(right + (k << run_bits))]};
#pragma unroll
        for (int r = 0; r < 8; ++r) sums[r / 4][r % 4] += signs[r % 4] * x[r / 4];
      }
#pragma unroll
      for (int r = 0; r < 8; ++r) held[r] = run_bits ? sums[r % 2][r / 2] : sums[r / 4][r % 4];
      store_tile<4>(
          pass, tile, held, left + (row << run_bits),
          [&](int g) { return g * (run_bits ? 4 : order); },
          [&](int g) { return g == 0 || right > left; });
    }
  }

  // TF32 has 11 significant bits. This rounds toward zero, since rounding to nearest would turn the
  // largest floats into infinity.
  static __device__ __forceinline__ uint32_t to_tf32(float value) {
    return __float_as_uint(value) & 0xffffe000;
  }

  // The matrix is ±1, so only the input need be split into kTerms of TF32: three are exact, and two
  // are far within the rounding of a 16-bit output.
  //
  // A warp takes kSlabs times 16 rows of eight groups, as m16n8k4 products D += A B: one for each
  // column of a group. PTX gives lane 4 * major + minor these entries:
  //
  //   A[major][minor], A[major + 8][minor]                 the matrix: output row by input row
  //   B[minor][major]                                      the tile: input row by group
  //   D[major or major + 8][2 * minor or 2 * minor + 1]    the sums: output row by group
  //
  // Rows and groups may be numbered freely. Let rows `major` and `major + 8` be neighbours, so that
  // a lane's entries of the matrix are one load. Let group n be the tile's n / 2 + n % 2 * 4, so
  // that a lane ends with groups `minor` and `minor + 4`, and four lanes store 16 columns in a row.
  template <int kTerms, int kSlabs>
  __device__ __forceinline__ void on_tensor_cores(const Pass& pass, const Tile& tile,
                                                  const float* shared) const {
    constexpr int kRows = 2 * kSlabs;
    const int major = threadIdx.x % kWarp / 4, minor = threadIdx.x % 4;
    const int items = by_octets.value * ceil_div(order, 8 * kRows);
    const bool plain = is_plain(pass, tile) && !pass.signs_after;
    for (int item = threadIdx.x / kWarp; item < items; item += blockDim.x / kWarp) {
      const int down = by_octets.quotient(item), row = (8 * down + major) * kRows;
      const int start = start_of(8 * (item - down * by_octets.value));
      const float* entries =
          matrix + unsigned(min_of(row & ~3, order - 4) * order + row % 4 + 4 * minor);
      int from = start + (minor << run_bits) + 4 * (major / 2 + major % 2 * 4);
      float held[8 * kRows] = {};  // [row][group][column]
#pragma unroll 1
      for (int k = 0; k < order; k += 4, entries += 16, from += 4 << run_bits) {
        const auto signs = load_pack<kRows>(entries);
        auto rest = load_pack<4>(shared + swizzle(from));
#pragma unroll
        for (int step = 0; step < 4 * kTerms; ++step) {
          const int c = step % 4;
          const uint32_t term = to_tf32(rest[c]);
#pragma unroll
          for (int slab = 0; slab < kSlabs; ++slab) {
            float* sums = held + 16 * slab + c;
            asm("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 "
                "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                : "+f"(sums[0]), "+f"(sums[4]), "+f"(sums[8]), "+f"(sums[12])
                : "r"(__float_as_uint(signs[2 * slab])), "r"(__float_as_uint(signs[2 * slab + 1])),
                  "r"(term));
          }
          rest[c] -= __uint_as_float(term);
          if (step < 4) rest[c] = fmaxf(rest[c], -0x1p118f);  // an infinity leaves NaN; drop that
        }
      }
      if (row >= order) continue;
      const int first = start + (row << run_bits) + 4 * minor;
      const auto step = [&](int g) { return (g / 2 << run_bits) + g % 2 * 16; };
      if (plain) {  // decided outside the loop
        store_plain<kTerms == 3>(pass, tile.origin + first, held, step);
      } else {
        store_tile<4>(pass, tile, held, first, step, [](int) { return true; });
      }
    }
  }

  template <bool kFloat, int kCount, class Step>
  static __device__ __forceinline__ void store_plain(const Pass& pass, int64_t at,
                                                     const float (&held)[kCount], Step step) {
    visit_stored<float>(kFloat ? DType::f32 : pass.to.dtype, [&]<class T>(T) {
#pragma unroll
      for (int g = 0; g < kCount / 4; ++g) {
        Pack<float, 4> values;
#pragma unroll
        for (int i = 0; i < 4; ++i) values[i] = held[4 * g + i] * pass.scale.single;
        store_pack(pass.to.as<T>() + at + unsigned(step(g & ~1)) + step(g & 1), values);
      }
    });
  }
};

}  // namespace fastops::hadamard
