#include "core/cuda/sort.h"

#include <cub/device/device_radix_sort.cuh>

#include "core/cuda/launch.cuh"

namespace fastops {

void Sorter::sort(int64_t largest_key, uint32_t* sorted_keys, uint32_t* order,
                  Stream stream) const {
  if (count == 0) return;
  const int bits = max_of(ceil_log2(largest_key + 1), 1);
  size_t needed = 0;
  const auto run = [&](void* memory) {
    check_cuda(cub::DeviceRadixSort::SortPairs(memory, needed, keys, sorted_keys, positions, order,
                                               static_cast<uint32_t>(count), 0, bits, stream));
  };
  run(nullptr);
  if (needed > static_cast<size_t>(work_bytes)) {
    throw std::runtime_error(concat("sorting ", count, " keys needs ", needed,
                                    " bytes of scratch, more than the bound of ", work_bytes));
  }
  run(work);
}

}  // namespace fastops
