// A gather does no arithmetic, so it moves words of the elements' size.
#include <cstring>

#include "core/cpu/check.h"
#include "scatter/cpu/spread.h"
#include "scatter/entries.h"

namespace fastops::scatter {
namespace {

constexpr int kMostPrefetchedBytes = 512;

// For kBytes <= bytes <= 2 * kBytes: two moves of a fixed size, which may overlap.
template <int kBytes>
FASTOPS_INLINE void move_short(char* to, const char* from, int64_t bytes) {
  std::memcpy(to, from, kBytes);
  std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
}

// kBytes is 0 for rows that are long enough for memcpy.
template <int kBytes>
void copy_rows(const Gather& p, const RowRun& run, int64_t first_copy, int64_t end_copy) {
  static constexpr char kZeros[2 * kBytes + 1] = {};
  const Layout& layout = p.members.layout;
  const int64_t size = size_of(p.values.dtype), bytes = layout.width * size;
  for (int64_t copy = first_copy; copy < end_copy; ++copy) {
    const char* values = p.values.as<char>() + layout.key_copy(copy) * size;
    char* output = p.output.as<char>() + layout.row_copy(copy) * size;
    for (int i = 0, count = run.count; i < count; ++i) {
      char* to = output + run.in_rows[i] * size;
      const int64_t from = run.in_keys[i];
      if constexpr (kBytes) {
        __builtin_prefetch(values + run.in_keys[i + RowRun::kAhead] * size);
        move_short<kBytes>(to, from < 0 ? kZeros : values + from * size, bytes);
      } else {
        prefetch(values + run.in_keys[i + 8] * size, min_of(bytes, kMostPrefetchedBytes));
        from < 0 ? std::memset(to, 0, bytes) : std::memcpy(to, values + from * size, bytes);
      }
    }
  }
}

template <class Word>
void select_rows(const Gather& p, const RowRun& run, int64_t first_copy, int64_t end_copy) {
  const Layout& layout = p.members.layout;
  const int64_t width = layout.width;
  for (int64_t copy = first_copy; copy < end_copy; ++copy) {
    const Word* values = p.values.as<Word>() + layout.key_copy(copy);
    const int64_t* arg = p.arg + layout.key_copy(copy);
    Word* output = p.output.as<Word>() + layout.row_copy(copy);
    for (int i = 0; i < run.count; ++i) {
      const int64_t from = run.in_keys[i], ahead = run.in_keys[i + 8];
      const uint32_t position = layout.position(run.first_row + i);
      prefetch(values + ahead, min_of(width * sizeof(Word), kMostPrefetchedBytes));
      prefetch(arg + ahead, min_of(width * 8, 2 * kMostPrefetchedBytes));
      Word* __restrict to = output + run.in_rows[i];
      if (from < 0) {
        std::fill_n(to, width, 0);
        continue;
      }
      for (int64_t c = 0; c < width; ++c) {
        to[c] = values[from + c] & -Word{uint32_t(arg[from + c]) == position};
      }
    }
  }
}

auto kernel_for(const Gather& p) {
  const int size = size_of(p.values.dtype);
  if (p.arg) {
    return size == 2   ? select_rows<uint16_t>
           : size == 4 ? select_rows<uint32_t>
                       : select_rows<uint64_t>;
  }
  const int64_t bytes = p.members.layout.width * size;
  return bytes < 4     ? copy_rows<2>
         : bytes <= 8  ? copy_rows<4>
         : bytes <= 16 ? copy_rows<8>
         : bytes <= 32 ? copy_rows<16>
         : bytes <= 64 ? copy_rows<32>
                       : copy_rows<0>;
}

}  // namespace

void run_on_cpu(const Gather& p, void*, const Threads& threads) {
  visit_computed(p.values.dtype, [](auto) {});  // refuses types of other sizes
  const auto kernel = kernel_for(p);
  const bool clean =
      p.output && spread(p.members, threads, [&](const RowRun& run, int64_t first, int64_t end) {
        kernel(p, run, first, end);
      });
  if (!clean) check(p.check.index, p.check.rule, threads);
}

}  // namespace fastops::scatter
