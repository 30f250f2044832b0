#include "scatter/cuda/reduce.cuh"

namespace fastops::scatter {

template void reduce_grouped<double, 1>(const Problem&, const CudaBuffers&, Stream);
template void reduce_grouped<int64_t, 1>(const Problem&, const CudaBuffers&, Stream);

}  // namespace fastops::scatter
