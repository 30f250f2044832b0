#include "core/cuda/launch.cuh"
#include "core/divisor.h"
#include "hadamard/cuda/quantize_in_steps.h"

namespace fastops::hadamard {
namespace {

constexpr int kRun = 8;  // the neighbours that a thread searches

// `to` becomes `from` times `scale` and the signs.
__global__ void scale_elements(const __grid_constant__ Quantization q, Divisor<int64_t> by_length,
                               Array from, float scale, Array to) {
  const int64_t i = thread_index();
  if (i >= q.elements) return;
  const float sign = q.signs ? q.signs.get<float>(by_length.remainder(i)) : 1;
  const float value = from.get<float>(i) * scale * sign;
  to.set(i, to.dtype == DType::f16 ? within_float16(value) : value);
}

__global__ void find_largest(const __grid_constant__ Quantization q, Divisor<int64_t> by_group,
                             const float* values, uint32_t* largest) {
  const int64_t first = min_of(thread_index() * kRun, q.elements - 1);
  int64_t group = by_group.quotient(first);
  uint32_t mine = 0;
  for (int64_t i = first; i < min_of(first + kRun, q.elements); ++i) {
    if (i == (group + 1) * q.group) atomicMax(largest + group++, mine), mine = 0;
    mine = max(mine, magnitude_bits(values[i] * q.norm));
  }
  if (__all_sync(kAllLanes, group == __shfl_sync(kAllLanes, group, 0))) {
    for (int step = 1; step < kWarp; step *= 2) {
      mine = max(mine, __shfl_xor_sync(kAllLanes, mine, step));
    }
    if (threadIdx.x % kWarp) return;
  }
  atomicMax(largest + group, mine);
}

// A thread for each byte of codes.
template <class F>
__global__ void recode_bytes(const __grid_constant__ Quantization q, Divisor<int64_t> by_group,
                             float* values, const uint32_t* largest) {
  constexpr int kPerByte = 8 / F::kBits;
  const int64_t byte = thread_index();
  if (byte * kPerByte >= q.elements) return;
  auto* scales = static_cast<typename F::Scale*>(q.scales);
  uint32_t codes = q.x ? 0 : q.codes[byte];
  for (int half = 0; half < kPerByte; ++half) {
    const int64_t i = byte * kPerByte + half, group = by_group.quotient(i);
    const auto scale = q.x ? F::scale_for(largest[group]) : scales[group];
    if (const typename F::Encoder encode(scale); q.x && encode.has_codes) {
      codes |= (encode(fmaf(values[i], q.norm, q.zero)) & kCodeMask<F>) << half * F::kBits;
    }
    if (q.y) {
      values[i] = F::value(codes >> half * F::kBits) * (F::step(scale) * q.shrink);
    } else if (i == group * q.group) {
      scales[group] = scale;
    }
  }
  if (!q.y) q.codes[byte] = codes;
}

void recode(const Quantization& part, const QuantizationPlan& plan, Stream stream) {
  const Divisor<int64_t> by_group(part.group);
  if (part.x) {
    fill_bytes(plan.largest, 0, part.elements / part.group * sizeof(uint32_t), stream);
    launch(find_largest, grid_for(ceil_div(part.elements, kRun)), stream, part, by_group,
           plan.values, plan.largest);
  }
  visit_format(part.format, [&]<class F>(F) {
    launch(recode_bytes<F>, grid_for(part.elements * F::kBits / 8), stream, part, by_group,
           plan.values, plan.largest);
  });
}

}  // namespace

void run_in_steps_on_cuda(const Quantization& q, const QuantizationPlan& plan, Stream stream) {
  const Array unrotated(plan.unrotated, DType::f32);
  const auto scale = [&](const Quantization& part, Array from, float by, Array to) {
    launch(scale_elements, grid_for(part.elements), stream, part, Divisor<int64_t>(q.length), from,
           by, to);
  };
  run_in_steps(
      q, plan,
      {.load = [&](const Quantization& part) { scale(part, part.x, q.shrink, unrotated); },
       .recode = [&](const Quantization& part) { recode(part, plan, stream); },
       .store = [&](const Quantization& part) { scale(part, unrotated, q.norm, part.y); },
       .transform = [&](const Transform& p) { run_on_cuda(p, plan.transform_scratch, stream); }});
}

}  // namespace fastops::hadamard
