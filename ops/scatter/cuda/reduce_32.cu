#include "scatter/cuda/reduce.cuh"

namespace fastops::scatter {

template void reduce_grouped<float, 4>(const Problem&, const CudaBuffers&, Stream);
template void reduce_grouped<float, 1>(const Problem&, const CudaBuffers&, Stream);

}  // namespace fastops::scatter
