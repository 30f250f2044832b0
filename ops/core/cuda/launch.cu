#include "core/cuda/launch.cuh"
#include "core/strategy.h"

namespace fastops {
namespace {

std::string version_text(int version) { return concat(version / 1000, ".", version % 1000 / 10); }

// 0 if there is no driver.
int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

std::string missing_code_advice(cudaError_t status) {
  int device = 0;
  cudaDeviceProp gpu{};
  cudaGetDevice(&device);
  cudaGetDeviceProperties(&gpu, device);
  const int capability = 10 * gpu.major + gpu.minor;
  return concat(
      "tf-fastops has no code that runs on ", gpu.name, " (compute capability ", gpu.major, ".",
      gpu.minor, "); it was built for ", FASTOPS_CUDA_ARCHITECTURES, ". ",
      status == cudaErrorUnsupportedPtxVersion
          ? concat("A driver for CUDA ", version_text(driver_version()),
                   " cannot compile the PTX of CUDA ", version_text(CUDART_VERSION), ". ")
          : "",
      capability < 70
          ? "It needs 7.0 or later; hide this GPU with CUDA_VISIBLE_DEVICES to use the CPU"
          : concat(kReinstall, " with CUDAARCHS=", capability,
                   capability < 75 ? ", and CUDACXX set to the nvcc of CUDA 12" : ""));
}

std::string old_driver_advice() {
  if (driver_version() == 0) return "tf-fastops found no NVIDIA driver; install one";
  return concat("tf-fastops was built with CUDA ", CUDART_VERSION / 1000,
                ", but the NVIDIA driver supports CUDA ", version_text(driver_version()), ". ",
                kReinstall,
                " with CUDACXX set to the nvcc of a toolkit that the driver"
                " supports, or upgrade the driver");
}

int device_attribute(cudaDeviceAttr attribute) {
  int device, value;
  check_cuda(cudaGetDevice(&device));
  check_cuda(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

}  // namespace

void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or CUB would report it again in the next call
  switch (status) {
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilationDisabled:
      throw std::runtime_error(missing_code_advice(status));
    case cudaErrorInsufficientDriver:
      throw std::runtime_error(old_driver_advice());
    default:
      throw std::runtime_error(concat("CUDA failed: ", cudaGetErrorString(status)));
  }
}

GpuLimits gpu_limits() {
  GpuLimits limits{device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                   device_attribute(cudaDevAttrMultiProcessorCount),
                   device_attribute(cudaDevAttrL2CacheSize),
                   10 * device_attribute(cudaDevAttrComputeCapabilityMajor) +
                       device_attribute(cudaDevAttrComputeCapabilityMinor)};
  if (const Steering* test = steering()) {
    if (test->shared_bytes) limits.shared_bytes = min_of(limits.shared_bytes, test->shared_bytes);
    if (test->l2_bytes) limits.l2_bytes = test->l2_bytes;
  }
  return limits;
}

void allow_shared_bytes(const void* kernel, int bytes) {
  if (const int limit = gpu_limits().shared_bytes; bytes > limit) {
    throw std::logic_error(
        concat("a kernel was planned with ", bytes, " bytes of shared memory, of ", limit));
  }
  // Always the device's limit, so that concurrent launches cannot lower it for each other.
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)));
}

}  // namespace fastops
