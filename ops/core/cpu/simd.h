// Highway, for a file that is compiled once for each CPU target.
//
// No such file gets -march. Only code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE uses the
// target's instructions, and it lives in the namespace FASTOPS_TARGET. So the linker can never pick
// an AVX-512 copy of an inline function that other targets share.
#pragma once

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "core/cpu/parallel.h"
#include "core/number.h"

static_assert(HWY_TARGET == HWY_BASELINE_TARGETS, "Highway chose another target than the build");

HWY_BEFORE_NAMESPACE();
namespace fastops::FASTOPS_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

// Converts `count` elements between a stored type and the type that it is computed in.
template <class To, class From>
HWY_INLINE void convert_run(const From* from, To* to, int64_t count) {
  int64_t at = 0;
  // On SSE2, Highway's float16 knows neither infinities nor NaNs.
  constexpr bool kEmulated =
      HWY_TARGET == HWY_SSE2 && (std::is_same_v<From, Half> || std::is_same_v<To, Half>);
  if constexpr ((kIs16BitFloat<From> || kIs16BitFloat<To>) && !kEmulated) {
    const hn::ScalableTag<float> floats;
    const hn::Rebind<std::conditional_t<kIs16BitFloat<To>, To, From>, decltype(floats)> narrow;
    for (constexpr int lanes = hn::MaxLanes(floats); at + lanes <= count; at += lanes) {
      if constexpr (kIs16BitFloat<From>) {
        hn::StoreU(hn::PromoteTo(floats, hn::LoadU(narrow, from + at)), floats, to + at);
      } else {
        hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(floats, from + at)), narrow, to + at);
      }
    }
  }
  for (; at < count; ++at) to[at] = convert<To>(from[at]);
}

template <class A>
constexpr bool stores_directly(const Array& array) {
  return array.dtype == dtype_of<A>();
}

// Elements [at, at + count) as A: in place if they are stored so, else converted into `buffer`.
template <class A>
HWY_INLINE const A* read_run(const Array& array, int64_t at, int64_t count, A* buffer) {
  if (stores_directly<A>(array)) return array.as<A>() + at;
  visit_stored<A>(array.dtype, [&](auto tag) HWY_ATTR {
    convert_run(array.as<decltype(tag)>() + at, buffer, count);
  });
  return buffer;
}

// Where to compute the elements that `write_run` will then put at `at`.
template <class A>
HWY_INLINE A* staging(const Array& array, int64_t at, A* buffer) {
  return stores_directly<A>(array) ? array.as<A>() + at : buffer;
}

template <class A>
HWY_INLINE void write_run(const Array& array, int64_t at, int64_t count, const A* values) {
  if (stores_directly<A>(array) && values == array.as<A>() + at) return;
  visit_stored<A>(array.dtype, [&](auto tag) HWY_ATTR {
    convert_run(values, array.as<decltype(tag)>() + at, count);
  });
}

}  // namespace fastops::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
