// Writes the results of one segment.
#pragma once

#include "scatter/cuda/team.cuh"

namespace fastops::scatter {

// `kPlain` promises a flat layout, no `initial`, and an output of the type that is computed in.
template <bool kPlain, class Policy, int kVector>
__device__ __forceinline__ void write_segment(const Problem& p, int64_t in_keys, uint32_t key,
                                              const Partial<Policy, kVector>& partial) {
  using A = typename Policy::Value;
  const int64_t at = p.layout.key_offset(key, kPlain) + in_keys;
  Pack<A, kVector> values{}, log_sums;
  Pack<int64_t, kVector> args;
  if (!kPlain && p.initial) values = load_row<A, kVector>(p.initial, at);
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    const Result<A> result = kPlain
                                 ? Policy::finish(p, partial.states[i], partial.count)
                                 : finish<Policy>(p, partial.states[i], partial.count, values[i]);
    values[i] = result.value, log_sums[i] = result.log_sum;
    args[i] = !kPlain ? arg_of(p, result.row) : partial.count ? int64_t{result.row} : -1;
  }
  kPlain ? store_pack(p.reduced.as<A>() + at, values) : store_row(p.reduced, at, values);
  if constexpr (kHasArg<Policy>) store_pack(p.arg + at, args);
  if (kHasLogSum<Policy> && p.is_softmax) store_pack(p.log_sums.as<A>() + at, log_sums);
  if (in_keys == 0) p.counts[key] = partial.count;  // one thread of the segment
}

template <class A>
__device__ __forceinline__ bool is_plain(const Problem& p) {
  return std::is_same_v<A, float> & p.layout.flat & !p.initial & (p.reduced.dtype == DType::f32);
}

// A copy of this for each row of a batch would not fit the instruction cache.
template <class Policy, int kVector>
__device__ __noinline__ void write_out_of_line(const Problem& p, int64_t in_keys, uint32_t key,
                                               Partial<Policy, kVector> partial, bool plain) {
  plain ? write_segment<true>(p, in_keys, key, partial)
        : write_segment<false>(p, in_keys, key, partial);
}

template <class Policy, int kVector>
__device__ __forceinline__ void emit(const Problem& p, const Place& place, uint32_t key,
                                     const Partial<Policy, kVector>& partial) {
  if (!place.active) return;
  const bool plain = is_plain<typename Policy::Value>(p);
  constexpr bool kShort =
      std::is_same_v<Policy, Sum<float>> || std::is_same_v<Policy, Extreme<float>>;
  if (kShort && plain) return write_segment<true>(p, place.in_keys, key, partial);
  write_out_of_line(p, place.in_keys, key, partial, plain);
}

}  // namespace fastops::scatter
