#include "scatter/cuda/reduce.cuh"

namespace fastops::scatter {

template void reduce_grouped<float, 4>(const Reduction&, const Source&, const GroupedRows&, Stream);
template void softmax_grouped<float, 4>(const Softmax&, const GroupedRows&, Stream);
template void reduce_grouped<float, 1>(const Reduction&, const Source&, const GroupedRows&, Stream);
template void softmax_grouped<float, 1>(const Softmax&, const GroupedRows&, Stream);

}  // namespace fastops::scatter
