// Runs and times the kernels without TensorFlow. harness.py drives it through ctypes.
#include <algorithm>
#include <cstring>
#include <memory>
#include <thread>

#include "core/cuda/launch.cuh"
#include "registry.h"

namespace fastops {
namespace {

int64_t bytes_of(const Tensor& tensor) { return tensor.shape.elements() * size_of(tensor.dtype); }

// Each buffer is an allocation of its own, so that compute-sanitizer sees an access past its end.
// It starts as NaNs, so that nothing passes for written.
class DeviceMemory {
 public:
  void* allocate(int64_t bytes) {
    if (bytes == 0) return nullptr;
    void* data;
    check_cuda(cudaMalloc(&data, bytes));
    buffers_.emplace_back(data, cudaFree);
    check_cuda(cudaMemset(data, 0xff, bytes));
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
  auto* flush = static_cast<uint4*>(memory.allocate(kFlushBytes));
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

const OpDescription& find(const char* name) {
  for (const OpDescription& op : all_ops()) {
    if (op.name == name) return op;
  }
  reject("there is no op called ", name);
}

void run_on_cpu(const OpDescription& op, Call call) {
  const auto scratch = std::make_unique_for_overwrite<char[]>(op.scratch_bytes(call, Device::cpu));
  call.scratch = scratch.get();
  std::vector<std::jthread> threads;
  op.cpu(call, {static_cast<int>(std::thread::hardware_concurrency()),
                [&](std::function<void()> task) { threads.emplace_back(std::move(task)); }});
}

double run_on_gpu(const OpDescription& op, const Call& on_host, int repeats) {
  DeviceMemory memory;
  Call call = on_host;
  for (auto& [name, tensor] : call.inputs) {
    tensor.data = memory.allocate(bytes_of(tensor));
    check_cuda(
        cudaMemcpy(tensor.data, on_host.inputs.at(name).data, bytes_of(tensor), cudaMemcpyDefault));
  }
  for (auto& [name, tensor] : call.outputs) tensor.data = memory.allocate(bytes_of(tensor));
  call.scratch = memory.allocate(op.scratch_bytes(call, Device::cuda));
  op.cuda(call, nullptr);
  check_cuda(cudaDeviceSynchronize());
  for (const auto& [name, tensor] : call.outputs) {
    check_cuda(cudaMemcpy(on_host.outputs.at(name).data, tensor.data, bytes_of(tensor),
                          cudaMemcpyDefault));
  }
  return repeats ? time_on_gpu(repeats, [&] { op.cuda(call, nullptr); }) : 0;
}

Call pending;
std::string message;

// Null on success.
template <class Body>
const char* guarded(Body body) {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

extern "C" {

void begin_call(int deterministic) { pending = {.deterministic = deterministic != 0}; }
void set_integer(const char* name, int64_t value) { pending.attributes[name] = value; }
void set_text(const char* name, const char* value) { pending.attributes[name] = value; }

void set_tensor(const char* name, int is_output, void* data, int dtype, int rank,
                const int64_t* dims) {
  Tensor& tensor = (is_output ? pending.outputs : pending.inputs)[name];
  tensor = {data, static_cast<DType>(dtype)};
  tensor.shape.dims.assign(dims, dims + rank);
  if (tensor.shape.elements() == 0) tensor.data = nullptr;
}

// One line for each attribute, as it is declared.
const char* list_attributes(const char* op) {
  message.clear();
  for (const std::string& declared : find(op).attributes) message += declared + "\n";
  return message.c_str();
}

// One line for each output: its name, its type and its sizes.
const char* list_outputs(const char* op, const char** lines) {
  return guarded([&] {
    const Shapes shapes = find(op).output_shapes(pending);
    message.clear();
    for (const Argument& output : find(op).outputs) {
      if (!shapes.count(output.name)) continue;
      message += concat(output.name, " ", output.type, " ", shapes.at(output.name), "\n");
    }
    *lines = message.c_str();
  });
}

const char* run(const char* op, int on_gpu, int repeats, double* microseconds, int64_t* scratch) {
  return guarded([&] {
    *scratch = find(op).scratch_bytes(pending, on_gpu ? Device::cuda : Device::cpu);
    if (!on_gpu) return run_on_cpu(find(op), pending);
    *microseconds = run_on_gpu(find(op), pending, repeats);
  });
}

const char* time_copy(int64_t bytes, int repeats, double* microseconds) {
  return guarded([&] {
    DeviceMemory memory;
    void *from = memory.allocate(bytes), *to = memory.allocate(bytes);
    *microseconds = time_on_gpu(
        repeats, [&] { check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice)); });
  });
}

// Null if there is no GPU.
const char* gpu_name() {
  cudaDeviceProp gpu;
  return cudaGetDeviceProperties(&gpu, 0) == cudaSuccess ? (message = gpu.name).c_str() : nullptr;
}
}

}  // namespace fastops
