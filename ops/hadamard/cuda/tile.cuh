// Moves a tile between the tensor and the registers of a block.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/pack.h"
#include "hadamard/plan.h"

namespace fastops::hadamard {

// A thread holds 32 elements: five bits of their position, and so five stages without an exchange.
inline constexpr int kHeld = 32;

// Whether groups of four positions are also aligned groups of the tensor and of the signs.
__device__ __forceinline__ bool in_fours(const Pass& pass, const Tile& tile, const Array& signs) {
  const bool aligned = pass.contiguous() ? tile.limit % 4 == 0 : pass.width % 4 == 0;
  return aligned && (!signs || (pass.by_inner.value == 1 && pass.by_length.value % 4 == 0));
}

template <class T, class A, int kVector>
__device__ __forceinline__ void apply_signs(const Pass& pass, const Array& signs, int64_t at,
                                            Pack<A, kVector>& values) {
  const auto factors = load_wide<kVector>(signs.as<T>() + pass.by_length.remainder(at));
#pragma unroll
  for (int i = 0; i < kVector; ++i) values[i] *= factors[i];
}

// Loads groups of four from position `first`, 128 apart. Positions outside the tensor give 0.
template <class A>
__device__ __forceinline__ void load_tile(const Pass& pass, const Tile& tile, int first,
                                          A (&held)[kHeld]) {
  const int64_t start = tile.origin + tile.offset(first);
  if (in_fours(pass, tile, pass.signs_before)) {
    visit_stored<A>(pass.from.dtype, [&](auto tag) {
      using T = decltype(tag);
      Pack<T, 4> raw[kHeld / 4] = {};
#pragma unroll
      for (int g = 0; g < kHeld / 4; ++g) {
        if (!tile.holds(first + 128 * g)) continue;
        raw[g] = load_pack<4>(pass.from.as<T>() + start + tile.offset(128 * g));
      }
#pragma unroll
      for (int g = 0; g < kHeld / 4; ++g) {
        Pack<A, 4> values = convert_pack<A>(raw[g]);
        if (pass.signs_before && tile.holds(first + 128 * g)) {
          apply_signs<T>(pass, pass.signs_before, start + tile.offset(128 * g), values);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) held[4 * g + i] = values[i];
      }
    });
    return;
  }
  // A rolled loop over local memory keeps this rarer path small.
  A values[kHeld];
#pragma unroll 4
  for (int r = 0; r < kHeld; ++r) {
    const int i = first + r / 4 * 128 + r % 4;
    const int64_t at = tile.origin + tile.offset(i);
    values[r] = tile.holds(i) ? pass.from.get<A>(at) : 0;
    if (pass.signs_before && tile.holds(i)) values[r] *= pass.signs_before.get<A>(pass.sign_of(at));
  }
#pragma unroll
  for (int r = 0; r < kHeld; ++r) held[r] = values[r];
}

// Scales and stores groups of kVector. Group g has position `position(g)`, at `offset(g)`.
template <int kVector, class A, class Position, class Offset>
__device__ __forceinline__ void store_tile(const Pass& pass, const Tile& tile,
                                           const A (&held)[kHeld], Position position,
                                           Offset offset) {
  const A scale = pass.scale;
  if (in_fours(pass, tile, pass.signs_after)) {
    visit_stored<A>(pass.to.dtype, [&](auto tag) {
      using T = decltype(tag);
      const auto store = [&](bool with_signs) {
#pragma unroll
        for (int g = 0; g < kHeld / kVector; ++g) {
          if (!tile.holds(position(g))) continue;
          Pack<A, kVector> values;
#pragma unroll
          for (int i = 0; i < kVector; ++i) values[i] = held[kVector * g + i] * scale;
          if (with_signs) apply_signs<T>(pass, pass.signs_after, tile.origin + offset(g), values);
          store_pack(pass.to.as<T>() + tile.origin + offset(g), values);
        }
      };
      pass.signs_after ? store(true) : store(false);
    });
    return;
  }
  A values[kHeld];
#pragma unroll
  for (int r = 0; r < kHeld; ++r) values[r] = held[r] * scale;
#pragma unroll 1
  for (int r = 0; r < kHeld; ++r) {
    const int i = position(r / kVector) + r % kVector;
    if (!tile.holds(i)) continue;
    const int64_t at = tile.origin + tile.offset(i);
    pass.to.set(at, values[r] * (pass.signs_after ? pass.signs_after.get<A>(pass.sign_of(at)) : 1));
  }
}

}  // namespace fastops::hadamard
