#include "core/cuda/launch.cuh"

namespace fastops {
namespace {

std::string missing_code_advice() {
  int device = 0;
  cudaDeviceProp gpu{};
  cudaGetDevice(&device);
  cudaGetDeviceProperties(&gpu, device);
  return concat("tf-fastops has no code that runs on ", gpu.name, " (compute capability ",
                gpu.major, ".", gpu.minor, "); it was built for ", FASTOPS_CUDA_ARCHITECTURES,
                ". Install it again with CUDAARCHS=", gpu.major, gpu.minor,
                " set (below 75, also set CUDACXX to the nvcc of a CUDA 12 toolkit)");
}

std::string old_driver_advice() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return concat("tf-fastops was built with CUDA ", CUDART_VERSION / 1000,
                ", but the NVIDIA driver supports CUDA ", driver / 1000, ".", driver % 1000 / 10,
                ". Upgrade the driver, or install tf-fastops again with CUDACXX set to the nvcc of"
                " a toolkit that the driver supports");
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
      throw std::runtime_error(missing_code_advice());
    case cudaErrorInsufficientDriver:
      throw std::runtime_error(old_driver_advice());
    default:
      throw std::runtime_error(concat("CUDA failed: ", cudaGetErrorString(status)));
  }
}

int device_attribute(cudaDeviceAttr attribute) {
  int device, value;
  check_cuda(cudaGetDevice(&device));
  check_cuda(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

}  // namespace fastops
