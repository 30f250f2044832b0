// Moves a tile between the tensor and the registers of a block.
#pragma once

#include "core/pack.h"
#include "hadamard/cuda/butterflies.cuh"
#include "hadamard/cuda/plan.h"

namespace fastops::hadamard {

// A position's place in shared memory. Runs of four stay together, and change places within their
// 32 (the banks) by a linear function of the position's higher bits b5, b6, ...:
//
//   bit 2 ^= b5 ^ b7 ^ b9  ^ b11
//   bit 3 ^= b6 ^ b8 ^ b10 ^ b12
//   bit 4 ^= b9
//
// The eight groups of a warp's exchange differ in b7, b8 and b9, which those lines map to eight
// different runs. The base matrix reads four rows of 2^k, for k from 5 to 10. They differ in two
// neighbouring bits, and any two such flip bits 2 and 3 independently. Being linear,
// swizzle(a ^ b) = swizzle(a) ^ swizzle(b), so the kernels split off the constant part.
__device__ __forceinline__ constexpr int swizzle(int position) {
  const int folded = position ^ position >> 4;
  return position ^ ((folded ^ folded >> 2) >> 3 & 0xc) ^ (position >> 5 & 0x10);
}

// Whether groups of four positions are also aligned groups of the tensor and of the signs.
__device__ __forceinline__ bool in_fours(const Pass& pass, const Tile& tile, const Array& signs) {
  const bool aligned = pass.contiguous() ? tile.limit % 4 == 0 : pass.width % 4 == 0;
  return aligned && (!signs || (pass.by_inner.value == 1 && pass.by_length.value % 4 == 0));
}

template <class T, class A, int kVector>
__device__ __forceinline__ void apply_signs(const Pass& pass, const Array& signs, int64_t at,
                                            Pack<A, kVector>& values) {
  const auto factors = load_widened<kVector>(signs.as<T>() + pass.by_length.remainder(at));
#pragma unroll
  for (int i = 0; i < kVector; ++i) values[i] *= factors[i];
}

// The usual tile: whole, and contiguous. Its accesses need no checks, and have constant offsets.
struct PlainTile {
  int64_t origin;

  __device__ __forceinline__ bool holds(int) const { return true; }
  __device__ __forceinline__ int64_t offset(int i) const { return i; }
};

__device__ __forceinline__ bool is_plain(const Pass& pass, const Tile& tile) {
  return pass.contiguous() && tile.limit == blockDim.x * kHeld;
}

// Calls `body(stored type, tile)` with the simplest description of the tile that is true.
template <class A, class Body>
__device__ __forceinline__ void visit_tile(const Pass& pass, const Tile& tile, DType dtype,
                                           Body body) {
  const bool plain = is_plain(pass, tile);
  visit_stored<A>(dtype,
                  [&](auto tag) { plain ? body(tag, PlainTile{tile.origin}) : body(tag, tile); });
}

// Loads groups of four from position `first`, 128 apart. Positions outside the tensor give 0.
template <class A>
__device__ __forceinline__ void load_tile(const Pass& pass, const Tile& tile, int first,
                                          A (&held)[kHeld]) {
  if (in_fours(pass, tile, pass.signs_before)) {
    return visit_tile<A>(pass, tile, pass.from.dtype, [&]<class T>(T, const auto& map) {
      const int64_t start = map.origin + map.offset(first);
      const T* from = pass.from.as<T>() + start;
      Raw<T, 4> raw[kHeld / 4] = {};
#pragma unroll
      for (int g = 0; g < kHeld / 4; ++g) {
        if (map.holds(first + 128 * g)) raw[g] = load_raw<4>(from + map.offset(128 * g));
      }
      const auto widen_all = [&](bool with_signs) {
#pragma unroll
        for (int g = 0; g < kHeld / 4; ++g) {
          Pack<A, 4> values = raw[g].widened();
          if (with_signs && map.holds(first + 128 * g)) {
            apply_signs<T>(pass, pass.signs_before, start + map.offset(128 * g), values);
          }
#pragma unroll
          for (int i = 0; i < 4; ++i) held[4 * g + i] = values[i];
        }
      };
      pass.signs_before ? widen_all(true) : widen_all(false);
    });
  }
  // A rolled loop over local memory keeps this rarer path small.
  A values[kHeld];
  const auto position = [&](int r) { return first + r / 4 * 128 + r % 4; };
  visit_stored<A>(pass.from.dtype, [&]<class T>(T) {
    constexpr int kAtOnce = 8;
#pragma unroll 1
    for (int done = 0; done < kHeld; done += kAtOnce) {
      T stored[kAtOnce] = {};
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        const int i = position(done + r);
        if (tile.holds(i)) stored[r] = pass.from.as<T>()[tile.origin + tile.offset(i)];
      }
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) values[done + r] = widen(stored[r]);
    }
  });
#pragma unroll 1
  for (int r = 0; r < kHeld && pass.signs_before; ++r) {
    const int i = position(r);
    if (tile.holds(i))
      values[r] *= pass.signs_before.get<A>(pass.sign_of(tile.origin + tile.offset(i)));
  }
#pragma unroll
  for (int r = 0; r < kHeld; ++r) held[r] = values[r];
}

// Scales and stores groups of kVector. Group g has position `first + step(g)`, and is left out
// unless `exists(g)`.
template <int kVector, class A, int kCount, class Step, class Exists>
__device__ __forceinline__ void store_tile(const Pass& pass, const Tile& tile,
                                           const A (&held)[kCount], int first, Step step,
                                           Exists exists) {
  const A scale = pass.scale.as<A>();
  if (in_fours(pass, tile, pass.signs_after)) {
    return visit_tile<A>(pass, tile, pass.to.dtype, [&]<class T, class Map>(T, const Map& map) {
      const auto store = [&](bool with_signs) {
#pragma unroll
        for (int g = 0; g < kCount / kVector; ++g) {
          if (!exists(g) || !map.holds(first + step(g))) continue;
          const int64_t at =
              map.origin + (std::is_same_v<Map, PlainTile> ? int64_t{first} + step(g)
                                                           : map.offset(first + step(g)));
          Pack<A, kVector> values;
#pragma unroll
          for (int i = 0; i < kVector; ++i) values[i] = held[kVector * g + i] * scale;
          if (with_signs) apply_signs<T>(pass, pass.signs_after, at, values);
          store_pack(pass.to.as<T>() + at, values);
        }
      };
      pass.signs_after ? store(true) : store(false);
    });
  }
  A values[kCount];
#pragma unroll
  for (int r = 0; r < kCount; ++r) values[r] = held[r] * scale;
#pragma unroll 1
  for (int r = 0; r < kCount; ++r) {
    const int i = first + step(r / kVector) + r % kVector;
    if (!exists(r / kVector) || !tile.holds(i)) continue;
    const int64_t at = tile.origin + tile.offset(i);
    pass.to.set(at, values[r] * (pass.signs_after ? pass.signs_after.get<A>(pass.sign_of(at)) : 1));
  }
}

}  // namespace fastops::hadamard
