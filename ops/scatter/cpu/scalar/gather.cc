// A gather does no arithmetic, so it moves words of the elements' size.
#include <algorithm>
#include <cstring>

#include "core/cpu/check.h"
#include "scatter/cpu/spread.h"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

constexpr int kMostPrefetchedBytes = 512;

// For kBytes <= bytes <= 2 * kBytes: two moves of a fixed size, which may overlap.
template <int kBytes>
FASTOPS_INLINE void move_short(void* to, const void* from, int64_t bytes) {
  std::memcpy(to, from, kBytes);
  if (bytes == kBytes) return;
  std::memcpy(static_cast<char*>(to) + bytes - kBytes,
              static_cast<const char*>(from) + bytes - kBytes, kBytes);
}

// kBytes is 0 for rows that are long enough for memcpy.
template <class Word, int kBytes>
bool copy_rows(const Gather& p, const RowSpan& span, int64_t copy, int64_t end_copy) {
  static constexpr Word kZeros[2 * kBytes / sizeof(Word) + 1] = {};
  const Layout& layout = p.members.layout;
  const int64_t bytes = layout.width * sizeof(Word);
  const bool is_far = layout.keys * bytes > 1 << 20;
  bool clean = true;
  for (; copy < end_copy; ++copy) {
    const Word* values = p.values.as<Word>() + layout.key_copy(copy);
    Word* output = p.output.as<Word>() + layout.row_copy(copy);
    clean = span.for_rows(kBytes ? 24 : 8, [=](int64_t, int64_t to, int64_t from, int64_t later) {
      if constexpr (kBytes == sizeof(Word)) {
        if (is_far) __builtin_prefetch(values + later);
        output[to] = *(from < 0 ? kZeros : values + from);
      } else if constexpr (kBytes) {
        if (is_far) __builtin_prefetch(values + later);
        move_short<kBytes>(output + to, from < 0 ? kZeros : values + from, bytes);
      } else {
        prefetch(values + later, min_of(bytes, kMostPrefetchedBytes));
        from < 0 ? std::memset(output + to, 0, bytes)
                 : std::memcpy(output + to, values + from, bytes);
      }
    });
  }
  return clean;
}

template <class Word>
bool select_rows(const Gather& p, const RowSpan& span, int64_t copy, int64_t end_copy) {
  const Layout& layout = p.members.layout;
  const int64_t width = layout.width;
  bool clean = true;
  for (; copy < end_copy; ++copy) {
    const Word* values = p.values.as<Word>() + layout.key_copy(copy);
    const int64_t* arg = p.arg + layout.key_copy(copy);
    Word* output = p.output.as<Word>() + layout.row_copy(copy);
    clean = span.for_rows(8, [&](int64_t row, int64_t in_rows, int64_t from, int64_t later) {
      prefetch(values + later, min_of(width * sizeof(Word), kMostPrefetchedBytes));
      prefetch(arg + later, min_of(width * 8, 2 * kMostPrefetchedBytes));
      Word* __restrict to = output + in_rows;
      if (from < 0) return void(std::fill_n(to, width, 0));
      const uint32_t position = layout.position(row);
      for (int64_t c = 0; c < width; ++c)
        to[c] = values[from + c] & -Word{uint32_t(arg[from + c]) == position};
    });
  }
  return clean;
}

template <class Word>
auto kernel_for(const Gather& p) {
  const int64_t width = p.members.layout.width, bytes = width * sizeof(Word);
  constexpr int kTwoWords = 2 * sizeof(Word);
  return p.arg                        ? select_rows<Word>
         : width == 1                 ? copy_rows<Word, sizeof(Word)>
         : width <= 4                 ? copy_rows<Word, kTwoWords>
         : width <= 8                 ? copy_rows<Word, 2 * kTwoWords>
         : width <= 16 && bytes <= 64 ? copy_rows<Word, 4 * kTwoWords>
                                      : copy_rows<Word, 0>;
}

}  // namespace

void run_on_cpu(const Gather& p, void*, const Threads& threads) {
  const int size = size_of(p.values.dtype);
  if (size == 1) reject_dtype(p.values.dtype);
  const auto kernel = size == 2   ? kernel_for<uint16_t>(p)
                      : size == 4 ? kernel_for<uint32_t>(p)
                                  : kernel_for<uint64_t>(p);
  const auto gather = [&](const RowSpan& span, int64_t first, int64_t end) {
    return kernel(p, span, first, end);
  };
  if (!p.output || !spread(p.members, threads, gather)) check(p.check.index, p.check.rule, threads);
}

}  // namespace fastops::scatter
