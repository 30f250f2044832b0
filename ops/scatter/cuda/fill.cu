#include "core/cuda/launch.cuh"
#include "core/pack.h"
#include "scatter/cuda/fill.h"

namespace fastops::scatter {
namespace {

// The first three vectors also take the words that are left over.
__device__ __forceinline__ void fill_vector(const Fill& region, int64_t vector) {
  uint32_t *words = static_cast<uint32_t*>(region.data), word = region.word;
  if (vector < region.words >> 2)
    store_pack(words + 4 * vector, Pack<uint32_t, 4>{word, word, word, word});
  if (vector < (region.words & 3)) words[region.words - 1 - vector] = word;
}

template <bool kHasSecond>
__global__ void fill_words(const Fill first, const Fill second) {
  fill_vector(first, thread_index());
  if (kHasSecond) fill_vector(second, thread_index());
}

// In few blocks, which mostly have nothing to do.
__global__ void fill_words_if(const int* gate, const Fill first, const Fill second,
                              int64_t vectors) {
  if (!*gate) return;
  for (int64_t vector = thread_index(); vector < vectors; vector += gridDim.x * kBlock)
    fill_vector(first, vector), fill_vector(second, vector);
}

}  // namespace

void fill(const Fill& first, const Fill& second, Stream stream, const int* gate) {
  const int64_t vectors = max_of(max_of(first.words, second.words) / 4, 3);
  if (gate) {
    const int64_t blocks = min_of(grid_for(vectors).blocks, 2 * gpu_limits().multiprocessors);
    return launch(fill_words_if, {blocks}, stream, gate, first, second, vectors);
  }
  launch(second.words ? fill_words<true> : fill_words<false>, grid_for(vectors), stream, first,
         second);
}

}  // namespace fastops::scatter
