#include "core/cuda/sort.h"

#include <cub/device/device_radix_sort.cuh>

#include "core/cuda/launch.cuh"

namespace fastops {

void Sorter::sort(int64_t largest_key, const Pairs& result, Stream stream) const {
  if (count == 0) return;
  const Pairs from = input(largest_key, result), other = from.keys == spare.keys ? result : spare;
  cub::DoubleBuffer<uint32_t> keys(from.keys, other.keys);
  cub::DoubleBuffer<uint32_t> positions(from.positions, other.positions);
  size_t needed = 0;
  const auto run = [&](void* memory) {
    check_cuda(cub::DeviceRadixSort::SortPairs(memory, needed, keys, positions,
                                               static_cast<uint32_t>(count), 0,
                                               bits_of(largest_key), stream));
  };
  run(nullptr);
  if (needed > static_cast<size_t>(work_bytes)) {
    throw std::runtime_error(concat("sorting ", count, " keys needs ", needed,
                                    " bytes of scratch, more than the bound of ", work_bytes));
  }
  run(work);
  // CUB sorts a small input in one pass, whatever its bits.
  const auto bring = [&](const uint32_t* sorted, uint32_t* to) {
    if (sorted == to) return;
    check_cuda(cudaMemcpyAsync(to, sorted, count * sizeof *to, cudaMemcpyDeviceToDevice, stream));
  };
  bring(keys.Current(), result.keys), bring(positions.Current(), result.positions);
}

}  // namespace fastops
