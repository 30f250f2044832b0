// Rotated quantisation on the CPU. A worker takes a tile through every step in its own buffer.
#include "hadamard/hadamard_quantize.h"
#include <cfenv>

#include "hadamard/cpu/butterflies.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::hadamard::FASTOPS_TARGET {
namespace {

// Between encoding and decoding, each float of a buffer holds the bits of a code.
HWY_INLINE uint32_t code_in(float slot) { return bits_as<uint32_t>(slot); }
HWY_INLINE float slot_for(uint32_t code) { return bits_as<float>(code); }

template <class F>
HWY_INLINE typename F::Scale encode_group(float* values, int64_t count, float norm, float zero) {
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    values[i] = values[i] * norm + zero;
    largest = max_of(largest, magnitude_bits(values[i]));
  }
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
    const auto scale = q.x ? encode_group<F>(values + at, group, q.norm, q.zero) : scales[g];
    if (q.y) {
      const float step = F::step(scale) * q.shrink;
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

// `to` becomes `from` times `scale` and the signs, from that of element `first` on.
void scale_by(const Quantization& q, int64_t first, float scale, const float* from, float* to) {
  constexpr int kPiece = 1024;
  float buffer[kPiece];
  for (int64_t i = 0, end = q.signs ? 0 : q.elements; i < end; ++i) to[i] = from[i] * scale;
  for (int64_t at = 0, sign = first % q.length, count; q.signs && at < q.elements; at += count) {
    count = std::min<int64_t>({q.elements - at, q.length - sign, kPiece});
    const float* factors = read_run(q.signs, sign, count, buffer);
    for (int i = 0; i < count; ++i) to[at + i] = from[at + i] * scale * factors[i];
    sign = sign + count < q.length ? sign + count : 0;
  }
}

// In these, `q` is the part from element `first`.
void load(const Quantization& q, int64_t first, float* values) {
  scale_by(q, first, q.shrink, read_run(q.x, 0, q.elements, values), values);
}

void store(const Quantization& q, int64_t first, float* values) {
  float* result = staging(q.y, 0, values);
  scale_by(q, first, q.norm, values, result);
  if (q.y.dtype == DType::f16) {
    for (int64_t i = 0, end = q.elements; i < end; ++i) result[i] = within_float16(result[i]);
  }
  write_run(q.y, 0, q.elements, result);
}

void run_tile(const Quantization& q, int64_t first, float* values) {
  const int count = q.elements, padded = round_up(count, Butterflies<float>::kBlock);
  const auto rotate = [&] {
    Butterflies<float>::run(values, values, padded, 0, ceil_log2(q.block), 1);
  };
  std::fill(values + count, values + padded, 0.0f);
  if (q.x) load(q, first, values), rotate();
  recode(q, values);
  if (q.y) rotate(), store(q, first, values);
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

// TensorFlow's threads take denormal numbers for 0, but mxfp4's least scale is one.
class WithDenormals {
 public:
  WithDenormals() { fegetmode(&before_), fesetmode(FE_DFL_MODE); }
  ~WithDenormals() { fesetmode(&before_); }

 private:
  femode_t before_;
};

}  // namespace

void run(const Quantization& q, void* scratch, const Threads& threads) {
  const WithDenormals mode;  // `parallel_for` hands it on
  const QuantizationPlan plan(q, Device::cpu, scratch);
  if (plan.rotation == Rotation::fused) {
    return for_parts(q, plan.tile, threads, [&](const auto& part, int64_t first, int worker) {
      run_tile(part, first, plan.values + (worker << plan.tile_bits));
    });
  }
  const auto by_parts = [&](void (*step)(const Quantization&, int64_t, float*), float* buffer) {
    return [&, step, buffer](const Quantization& round) {
      for_parts(round, round_up<int64_t>(1 << kSmallestTileBits, q.unit), threads,
                [&](const auto& part, int64_t first, int) { step(part, first, buffer + first); });
    };
  };
  run_in_steps(q, plan,
               {.load = by_parts(load, plan.unrotated),
                .recode = by_parts([](const auto& part, int64_t, float* at) { recode(part, at); },
                                   plan.values),
                .store = by_parts(store, plan.unrotated),
                .transform = [&](const Transform& p) { run(p, plan.transform_scratch, threads); }});
}

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
