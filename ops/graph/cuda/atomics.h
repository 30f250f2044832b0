// Messages with edge terms, without a grouping. `alarm`, unless null, is set at a bad end.
#pragma once

#include "graph/entries.h"

namespace fastops::graph {

void send_by_atomics(const GatherScatter& p, const AtomicBuffers& buffers, int* alarm,
                     Stream stream);
void send_by_atomics(const GatherScatterGradient& p, const AtomicBuffers& buffers, int* alarm,
                     Stream stream);

}  // namespace fastops::graph
