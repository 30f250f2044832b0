// The steps that the GPU entries are made of.
#pragma once

#include "scatter/cuda/plan.h"

namespace fastops::scatter {

// What else to do with each entry of the index, since a sort reads them all. Either may be null.
struct Inspection {
  uint32_t* checked_index;  // gets the keys, with kNone for padding
  int* alarm;               // is raised at an entry that is too large
};

// Padding comes last. `offsets` may be null.
void sort_rows(const Membership& members, const SortedRows& sorted, int64_t* offsets,
               const Inspection& inspection, Arena& arena, Stream stream);
// The inspection alone. `copy`, unless null, also gets the checked index.
void inspect_index(const Membership& members, const Inspection& inspection, uint32_t* copy,
                   Stream stream);
void find_offsets(const Indices& ascending, int64_t keys, int64_t* offsets, Stream stream);

struct GroupedRows {
  const Layout& layout;
  const Grouping& grouping;
  const CudaPlan& plan;
  const CudaBuffers& buffers;
};

// Defined in reduce.cuh, and compiled in several files so that they build in parallel.
template <class Value, int kVector>
void reduce_grouped(const Reduction& p, const Source& source, const GroupedRows& rows,
                    Stream stream);
template <class Value, int kVector>
void softmax_grouped(const Softmax& p, const GroupedRows& rows, Stream stream);

// The same source, with each edge's node and weight at its position in the grouping.
Source line_up_edges(const Segmented& p, const Grouping& grouping, const CudaBuffers& buffers,
                     Stream stream);

// `alarm`, unless null, is set at an index that is too large.
void reduce_by_atomics(const Reduction& p, const AtomicBuffers& buffers, int* alarm, Stream stream);
void softmax_by_atomics(const Softmax& p, const AtomicBuffers& buffers, int* alarm, Stream stream);

}  // namespace fastops::scatter
