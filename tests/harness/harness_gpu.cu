// Runs and times a call on the GPU.
#include <algorithm>
#include <memory>

#include "core/cuda/launch.cuh"
#include "harness.h"

namespace fastops::harness {
namespace {

int64_t bytes_of(const Tensor& tensor) { return tensor.shape.elements() * size_of(tensor.dtype); }

// Each buffer is an allocation of its own, so that compute-sanitizer sees an access past its end.
// They come from the stream's pool, which spares a small call most of its waits for the GPU.
class DeviceMemory {
 public:
  DeviceMemory() {
    cudaMemPool_t pool;
    uint64_t kept_bytes = 64 << 20;
    check_cuda(cudaDeviceGetDefaultMemPool(&pool, 0));
    check_cuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
  }

  void* allocate(int64_t bytes) {
    if (bytes == 0) return nullptr;
    void* data;
    check_cuda(cudaMallocAsync(&data, bytes, nullptr));
    buffers_.emplace_back(data, [](void* buffer) { cudaFreeAsync(buffer, nullptr); });
    return data;
  }

  void* poisoned(int64_t bytes) {
    void* data = allocate(bytes);
    fill_bytes(data, kPoison, bytes, nullptr);
    return data;
  }

  void* upload(const Tensor& on_host) {
    void* data = allocate(bytes_of(on_host));
    if (data) check_cuda(cudaMemcpyAsync(data, on_host.data, bytes_of(on_host), cudaMemcpyDefault));
    return data;
  }

 private:
  std::vector<std::shared_ptr<void>> buffers_;
};

__global__ void read_through_cache(uint4* words) {
  uint4& word = words[int64_t{blockIdx.x} * blockDim.x + threadIdx.x];
  if (word.x == 0) word.y = 0;  // never, but it keeps the load
}

// The median of `repeats`, in microseconds. Each starts with other data in the L2 cache. A read
// puts it there, so that no write-back lands in the timed span, and lasts long enough for the host
// to queue every launch.
template <class Body>
double time_on_gpu(int repeats, Body body) {
  constexpr int64_t kFlushBytes = 512 << 20;
  DeviceMemory memory;
  auto* flush = static_cast<uint4*>(memory.poisoned(kFlushBytes));
  cudaEvent_t start, stop;
  check_cuda(cudaEventCreate(&start));
  check_cuda(cudaEventCreate(&stop));
  std::vector<float> times(repeats);
  for (float& milliseconds : times) {
    read_through_cache<<<kFlushBytes / sizeof(uint4) / 256, 256>>>(flush);
    check_cuda(cudaEventRecord(start));
    body();
    check_cuda(cudaEventRecord(stop));
    check_cuda(cudaEventSynchronize(stop));
    check_cuda(cudaEventElapsedTime(&milliseconds, start, stop));
  }
  check_cuda(cudaEventDestroy(start));
  check_cuda(cudaEventDestroy(stop));
  std::sort(times.begin(), times.end());
  return 1000.0 * times[repeats / 2];
}

}  // namespace

double run_on_gpu(const OpDescription& op, const Call& on_host, int repeats) {
  DeviceMemory memory;
  Call call = on_host;
  for (auto& [name, tensor] : call.inputs) tensor.data = memory.upload(tensor);
  for (auto& [name, tensor] : call.outputs) tensor.data = memory.upload(tensor);  // its poison
  call.scratch = memory.poisoned(op.scratch_bytes(call, Device::cuda));
  op.cuda(call, nullptr);
  for (const auto& [name, tensor] : call.outputs) {
    if (!tensor.data) continue;
    check_cuda(cudaMemcpy(on_host.outputs.at(name).data, tensor.data, bytes_of(tensor),
                          cudaMemcpyDefault));
  }
  check_cuda(cudaDeviceSynchronize());
  return repeats ? time_on_gpu(repeats, [&] { op.cuda(call, nullptr); }) : 0;
}

double time_gpu_copy(int64_t bytes, int repeats) {
  DeviceMemory memory;
  void *from = memory.poisoned(bytes), *to = memory.allocate(bytes);
  return time_on_gpu(
      repeats, [&] { check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice)); });
}

std::string name_of_gpu() {
  cudaDeviceProp gpu;
  return cudaGetDeviceProperties(&gpu, 0) == cudaSuccess ? gpu.name : "";
}

}  // namespace fastops::harness
