#include "scatter/cpu/matrix.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

// In pieces of kBytes, of which the last ends with the row.
template <int kBytes>
HWY_INLINE void move_row(const uint8_t* from, uint8_t* to, int64_t bytes) {
  const auto move = [&](int64_t at) HWY_ATTR {
    if constexpr (kBytes <= 8) {
      std::memcpy(to + at, from + at, kBytes);
    } else {
      const hn::FixedTag<uint8_t, kBytes> d;
      hn::StoreU(hn::LoadU(d, from + at), d, to + at);
    }
  };
  if constexpr (kBytes == HWY_MAX_BYTES) {
    for (int64_t at = 0; at + kBytes < bytes; at += kBytes) move(at);
  } else if (bytes > kBytes) {
    move(0);
  }
  move(bytes - kBytes);
}

template <bool kCollects, int kBytes = HWY_MAX_BYTES>
void move_rows(uint8_t* tensor, int64_t element_bytes, const Places places, uint8_t* matrix) {
  const int64_t bytes = places.columns * element_bytes;
  if constexpr (kBytes > 2) {
    if (bytes < kBytes)
      return move_rows<kCollects, kBytes / 2>(tensor, element_bytes, places, matrix);
  }
  if (kBytes <= 32 && bytes == kBytes && !places.far) {  // the usual scalars, and their like
    const int64_t* HWY_RESTRICT offsets = places.offsets;
    for (int i = 0; i < places.count; ++i, matrix += kBytes) {
      uint8_t* row = tensor + offsets[i] * element_bytes;
      std::memcpy(kCollects ? matrix : row, kCollects ? row : matrix, kBytes);
    }
    return;
  }
  const Lookahead ahead(bytes);
  for (int i = 0; i < places.count; ++i, matrix += bytes) {
    uint8_t* row = tensor + places.offsets[i] * element_bytes;
    if (kCollects && places.far)
      prefetch(tensor + places.offsets[i + ahead.rows] * element_bytes,
               kBytes < 16 ? 1 : ahead.bytes);
    kCollects ? move_row<kBytes>(row, matrix, bytes) : move_row<kBytes>(matrix, row, bytes);
  }
}

uint8_t* bytes_at(const void* data) { return static_cast<uint8_t*>(const_cast<void*>(data)); }

}  // namespace

void collect_rows(const void* tensor, int element_bytes, const Places& places, void* matrix) {
  move_rows<true>(bytes_at(tensor), element_bytes, places, bytes_at(matrix));
}

void place_rows(const void* matrix, const Places& places, void* tensor, int element_bytes) {
  move_rows<false>(bytes_at(tensor), element_bytes, places, bytes_at(matrix));
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
