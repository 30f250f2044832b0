#include "scatter/cuda/reduce.cuh"

namespace fastops::scatter {

template void reduce_grouped<double, 1>(const Reduction&, const Source&, const GroupedRows&,
                                        Stream);
template void softmax_grouped<double, 1>(const Softmax&, const GroupedRows&, Stream);
template void reduce_grouped<int64_t, 1>(const Reduction&, const Source&, const GroupedRows&,
                                         Stream);

}  // namespace fastops::scatter
