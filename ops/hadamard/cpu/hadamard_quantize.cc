// Rotated quantisation on the CPU. A worker takes a tile through every step in its own buffer.
#include "hadamard/hadamard_quantize.h"
#include "hadamard/cpu/butterflies.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::hadamard::FASTOPS_TARGET {
namespace {

// Between encoding and decoding, each float of a buffer holds the bits of a code.
HWY_INLINE uint32_t code_in(float slot) { return bits_as<uint32_t>(slot); }
HWY_INLINE float slot_for(uint32_t code) { return bits_as<float>(code); }

template <class F>
HWY_INLINE typename F::Scale encode_group(float* values, int64_t count, float norm) {
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = max_of(largest, magnitude_bits(values[i] *= norm));
  const auto scale = F::scale_for(largest);
  const typename F::Encoder encode(scale);
  const uint32_t kept = encode.has_codes ? kCodeMask<F> : 0;
  for (int64_t i = 0; i < count; ++i) values[i] = slot_for(encode(values[i]) & kept);
  return scale;
}

// Encodes and decodes as `q` asks. `values` has all of its elements.
template <class F>
HWY_NOINLINE void recode_as(const Quantization& q, float* __restrict values) {
  const int64_t bytes = q.elements * F::kBits / 8, group = q.group;
  uint8_t* __restrict codes = q.codes;
  for (int64_t i = 0, end = q.x ? 0 : bytes; i < end; ++i) {
    values[i * 8 / F::kBits] = slot_for(codes[i]);
    if constexpr (F::kBits == 4) values[2 * i + 1] = slot_for(codes[i] >> 4);
  }
  auto* scales = static_cast<typename F::Scale*>(q.scales);
  for (int64_t at = 0, g = 0; at < q.elements; at += group, ++g) {
    const auto scale = q.x ? encode_group<F>(values + at, group, q.norm) : scales[g];
    if (q.y) {
      const float step = F::step(scale);
      for (int64_t i = at; i < at + group; ++i) values[i] = F::value(code_in(values[i])) * step;
    } else {
      scales[g] = scale;
    }
  }
  for (int64_t i = 0, end = q.y ? 0 : bytes; i < end; ++i) {
    codes[i] = F::kBits == 8 ? code_in(values[i])
                             : code_in(values[2 * i]) | code_in(values[2 * i + 1]) << 4;
  }
}

void recode(const Quantization& q, float* values) {
  visit_format(q.format, [&]<class F>(F) { recode_as<F>(q, values); });
}

// `to` becomes `from` times the signs, from that of element `first` on.
void apply_signs(const Quantization& q, int64_t first, const float* from, float* to) {
  constexpr int kPiece = 256;
  float buffer[kPiece];
  for (int64_t at = 0, sign = first % q.length, count; at < q.elements; at += count) {
    count = std::min<int64_t>({q.elements - at, q.length - sign, kPiece});
    const float* factors = read_run(q.signs, sign, count, buffer);
    for (int i = 0; i < count; ++i) to[at + i] = from[at + i] * factors[i];
    sign = sign + count < q.length ? sign + count : 0;
  }
}

// `q` is the part from element `first`.
void run_tile(const Quantization& q, int64_t first, float* values) {
  const int count = q.elements, padded = round_up(count, Butterflies<float>::kBlock);
  const int bits = ceil_log2(q.block);
  std::fill(values + count, values + padded, 0.0f);
  if (q.x) {
    const float* source = read_run(q.x, 0, count, values);
    if (q.signs) {
      apply_signs(q, first, source, values), source = values;
    } else if (padded > count && source != values) {
      std::copy_n(source, count, values), source = values;
    }
    Butterflies<float>::run(source, values, padded, 0, bits, 1);
  }
  recode(q, values);
  if (!q.y) return;
  float* result = padded == count ? staging(q.y, 0, values) : values;
  Butterflies<float>::run(values, result, padded, 0, bits, q.norm);
  if (q.signs) apply_signs(q, first, result, result);
  write_run(q.y, 0, count, result);
}

// Calls `body(part, its first element, worker)` for each run of `size` elements.
void for_parts(const Quantization& q, int64_t size, const Threads& threads,
               const std::function<void(const Quantization&, int64_t, int)>& body) {
  const int64_t parts = ceil_div(q.elements, size), tasks = min_of(cpu_tasks(q.elements), parts);
  parallel_for(threads, tasks, [&](int64_t task, int worker) {
    for (int64_t i = share(parts, task, tasks); i < share(parts, task + 1, tasks); ++i) {
      body(q.part(i * size, min_of(size, q.elements - i * size)), i * size, worker);
    }
  });
}

}  // namespace

void run(const Quantization& q, void* scratch, const Threads& threads) {
  const QuantizationPlan plan(q, Device::cpu, scratch);
  if (plan.rotation == Rotation::fused) {
    return for_parts(q, plan.tile, threads, [&](const auto& part, int64_t first, int worker) {
      run_tile(part, first, plan.values + (worker << plan.tile_bits));
    });
  }
  run_in_steps(
      q, plan, [&](const Transform& p) { run(p, plan.transform_scratch, threads); },
      [&](const Quantization& round) {
        for_parts(round, round_up<int64_t>(1 << kSmallestTileBits, q.unit), threads,
                  [&](const auto& part, int64_t first, int) { recode(part, plan.values + first); });
      });
}

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
