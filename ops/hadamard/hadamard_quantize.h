// A checked call of rotated quantisation, and how each device runs it.
#pragma once

#include <functional>
#include <optional>

#include "hadamard/formats.h"
#include "hadamard/hadamard_transform.h"

namespace fastops::hadamard {

// Rotates and encodes `x`, or else reads the codes. Then decodes and rotates back into `y`, or else
// writes the codes. The tensor is not empty.
struct Quantization {
  Array x, y, signs;
  uint8_t* codes;
  void* scales;
  Format format;
  int64_t elements, length, block, group;
  int64_t unit;  // the shortest run that is whole blocks, groups and bytes
  // Their product is 1 / √block. `shrink`, a power of two, comes before a rotation, so that its
  // sums cannot overflow; `norm` comes after.
  float shrink, norm;
  // Added before encoding. A rotation's -0 depends on the order of its sums, so it becomes 0.
  float zero;

  // Elements [first, first + count), which are whole units.
  Quantization part(int64_t first, int64_t count) const;
};

// The shape rules of the three ops.
Shapes infer_hadamard_quantize(const Call& call);
Shapes infer_hadamard_dequantize(const Call& call);
Shapes infer_hadamard_fake_quantize(const Call& call);

// The attributes of an op that reads or writes codes, checked.
int64_t block_of(const Call& call, int64_t length);
Format stored_format(const Call& call, const Tensor& codes, const Tensor& scales);

// Nothing if the call has no elements.
std::optional<Quantization> quantization_of(const Call& call);

FASTOPS_RUN_ON_CPU(Quantization)
void run_on_cuda(const Quantization& q, void* scratch, Stream stream);

enum class Rotation {
  fused,     // a tile of whole units stays on chip; wins wherever it is possible
  in_steps,  // through float32 scratch, by the transform's own kernels; serves every call
};

// A GPU's tile has this many floats in shared memory for every 32 elements.
inline constexpr int kSharedPer32 = 36;
// ... and a word for each group's largest magnitude.
constexpr int shared_bytes_of_tile(int bits) { return (kSharedPer32 + 1) * 4 << (bits - 5); }

struct QuantizationPlan {
  Rotation rotation;
  int tile_bits = 0, tile = 0;  // if fused: the room, and the elements that it takes
  int64_t round = 0;            // if in steps: the elements of one round
  float* values = nullptr;      // a round, rotated; or a CPU's tile for each worker
  float* unrotated = nullptr;   // a round
  uint32_t* largest = nullptr;  // a GPU's, for each group of a round
  void* transform_scratch = nullptr;
  int64_t bytes = 0;

  // With no scratch it only counts.
  QuantizationPlan(const Quantization& q, Device device, void* scratch = nullptr);
};

// What a device does to the part of a call that is one round of `Rotation::in_steps`.
struct Steps {
  using Step = std::function<void(const Quantization& part)>;
  Step load;    // `unrotated` becomes x, times the signs and `shrink`
  Step recode;  // encodes and decodes in `values`; it applies `norm` first, and `shrink` last
  Step store;   // y becomes `unrotated`, times the signs and `norm`
  std::function<void(const Transform&)> transform;
};

void run_in_steps(const Quantization& q, const QuantizationPlan& plan, const Steps& steps);

}  // namespace fastops::hadamard
