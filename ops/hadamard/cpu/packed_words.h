// Reads packed weights a vector of 32-bit words at a time. Such a vector is a *chunk* of a row.
// Its value j, in lane i, is element `i * kPerWord + j` of the chunk; x is put in that order too.
#pragma once

#include "core/cpu/simd.h"
#include "hadamard/cpu/quantized_matmul_plan.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::hadamard::FASTOPS_TARGET {

using namespace fastops::FASTOPS_TARGET;

using Floats = hn::ScalableTag<float>;
using FloatVector = hn::Vec<Floats>;
inline constexpr int kFloatLanes = hn::MaxLanes(Floats());

template <class F>
class PackedWords {
  using Ints = hn::RebindToSigned<Floats>;
  using Words = hn::Vec<Ints>;
  using Scale = typename F::Scale;

 public:
  static constexpr int kPerWord = 32 / F::kBits, kChunk = kPerWord * kFloatLanes;

  // The first row of a panel.
  struct Panel {
    const uint8_t* codes;
    const Scale* scales;
  };

  // Fills the plan's tables and copies.
  PackedWords(const QuantizedMatmul& p, const CpuMatmulPlan& plan)
      : plan_(plan),
        stored_{p.codes, static_cast<const Scale*>(p.scales)},
        row_bytes_(p.row_bytes),
        groups_(p.groups) {
    const int words = ceil_div(p.length, kChunk) * kFloatLanes, group_words = p.group / kPerWord;
    for (int word = 0, group = 0, end = group_words; word < words; ++word) {
      if (word == end && group + 1 < p.groups) ++group, end += group_words;
      if (word % kFloatLanes == 0) plan.chunk_groups[word / kFloatLanes] = group;
      plan.lane_groups[word] = group - plan.chunk_groups[word / kFloatLanes];
    }
    const auto copy = [&](const void* from, int64_t row_bytes, uint8_t* to, int64_t room) {
      const int64_t bytes = (p.units - plan.first_copied) * row_bytes;
      std::memcpy(to, static_cast<const char*>(from) + plan.first_copied * row_bytes, bytes);
      std::memset(to + bytes, 0, room - bytes);
    };
    copy(p.codes, row_bytes_, plan.copied_codes, plan.copied_code_bytes);
    copy(p.scales, groups_ * sizeof(Scale), plan.copied_scales, plan.copied_scale_bytes);
    for (int code = 0; code < 16; ++code) values_[code] = F::value(code);
  }

  Panel panel(int64_t unit) const {
    Panel first = stored_;
    if (unit >= plan_.first_copied) {
      first = {plan_.copied_codes, reinterpret_cast<const Scale*>(plan_.copied_scales)};
      unit -= plan_.first_copied;
    }
    return {first.codes + unit * row_bytes_, first.scales + unit * groups_};
  }

  // These two also ask the cache for the same place in a later panel.
  HWY_INLINE Words words(Panel panel, int row, int chunk) const {
    const uint8_t* at = panel.codes + row * row_bytes_ + chunk * sizeof(Words);
    __builtin_prefetch(at + rows_ahead_ * row_bytes_);
    return hn::BitCast(Ints(), hn::LoadU(hn::Repartition<uint8_t, Ints>(), at));
  }

  // For each lane.
  HWY_INLINE FloatVector steps(Panel panel, int row, int chunk) const {
    const Scale* at = panel.scales + row * groups_ + plan_.chunk_groups[chunk];
    __builtin_prefetch(at + rows_ahead_ * groups_);
    const auto groups = hn::LoadU(Ints(), plan_.lane_groups + chunk * kFloatLanes);
    return hn::TableLookupLanes(load_steps(at), hn::IndicesFromVec(Floats(), groups));
  }

  HWY_INLINE FloatVector value(Words words, int j) const {
#if HWY_TARGET == HWY_AVX3
    if constexpr (F::kBits == 4) {  // this permutation reads only the low four bits of an index
      const hn::Indices512<float> codes{hn::ShiftRightSame(words, 4 * j).raw};
      return hn::TableLookupLanes(hn::LoadU(Floats(), values_), codes);
    }
#endif
    const Words top = hn::ShiftLeftSame(words, 32 - F::kBits * (j + 1));
    if constexpr (std::is_same_v<F, Mxfp4>) {
      // As a float's exponent and first bit, the places are 0.5, 0.75, 1, 1.5, 2, 3, 4 and 6.
      const Words place = hn::And(hn::ShiftRight<6>(top), hn::Set(Ints(), 7 << 22));
      const auto near = hn::BitCast(Floats(), hn::Add(place, hn::Set(Ints(), 126 << 23)));
      const auto magnitude = hn::Min(near, hn::Sub(hn::Add(near, near), hn::Set(Floats(), 1)));
      return hn::CopySignToAbs(magnitude, hn::BitCast(Floats(), top));
    } else {
      return hn::ConvertTo(Floats(), hn::ShiftRight<32 - F::kBits>(top));
    }
  }

 private:
  static HWY_INLINE FloatVector load_steps(const float* scales) {
    return hn::LoadU(Floats(), scales);
  }
  // As Mxfp4::step. The first bit of the mantissa makes 2^-127 of 0, and NaN of infinity.
  static HWY_INLINE FloatVector load_steps(const uint8_t* scales) {
    const Words exponent = hn::PromoteTo(Ints(), hn::LoadU(hn::Rebind<uint8_t, Ints>(), scales));
    const auto at_an_end =
        hn::Or(hn::Eq(exponent, hn::Zero(Ints())), hn::Eq(exponent, hn::Set(Ints(), Mxfp4::kNan)));
    const Words mantissa = hn::IfThenElseZero(at_an_end, hn::Set(Ints(), 1 << 22));
    return hn::BitCast(Floats(), hn::Or(hn::ShiftLeft<23>(exponent), mantissa));
  }

  const CpuMatmulPlan& plan_;
  const Panel stored_;
  const int64_t row_bytes_, groups_;
  const int64_t rows_ahead_ =
      round_up<int64_t>(ceil_div<int64_t>(4096, row_bytes_), CpuMatmulPlan::kPanelUnits);
  float values_[16];
};

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
