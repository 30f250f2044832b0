// A checked call of the product with packed weights.
#pragma once

#include "hadamard/formats.h"
#include "hadamard/hadamard_transform.h"

namespace fastops::hadamard {

// y [rows, units] is the rotation of x [rows, length], times the transpose of the decoded weights
// [units, length]. No size is 0.
struct QuantizedMatmul {
  Array x, y;
  const float* signs;  // or null
  const uint8_t* codes;
  const void* scales;
  Format format;
  int64_t rows, units;
  int length, block, group, groups, row_bytes;

  float norm() const { return 1 / std::sqrt(1.0 * block); }
  // Rows [first, first + count) of x and y.
  QuantizedMatmul part(int64_t first, int64_t count) const;
  // How many rows go through scratch at a time, if each of their elements takes so many bytes.
  int64_t round(int bytes) const;

  // Element k of one row of the weights.
  template <class F>
  FASTOPS_INLINE float weight(int64_t unit, int k) const {
    constexpr int kPerByte = 8 / F::kBits;
    const uint32_t code = codes[unit * row_bytes + k / kPerByte] >> k % kPerByte * F::kBits;
    return F::value(code) * step<F>(unit, k / group);
  }
  template <class F>
  FASTOPS_INLINE float step(int64_t unit, int of_group) const {
    return F::step(static_cast<const typename F::Scale*>(scales)[unit * groups + of_group]);
  }
};

Shapes infer_quantized_matmul(const Call& call);

// For a call in which neither x nor y is empty.
QuantizedMatmul quantized_matmul_of(const Call& call);

FASTOPS_RUN_ON_CPU(QuantizedMatmul)
void run_on_cuda(const QuantizedMatmul& p, void* scratch, Stream stream);

// For rows of no elements, whose products are 0.
void clear_on_cuda(void* y, int64_t bytes, Stream stream);

}  // namespace fastops::hadamard
