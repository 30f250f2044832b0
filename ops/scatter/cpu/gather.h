// Gives each row something of its key's. The rows go in their own order, so the output, which is
// the large tensor, streams.
#pragma once

#include <array>
#include <atomic>

#include "core/strategy.h"
#include "scatter/cpu/batch.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// Some rows, as many as a matrix holds, and their keys.
struct Spread {
  const Scope& scope;
  Places rows, keys;
  const uint32_t *numbers, *cells;  // of the rows
  bool has_padding;

  // Computes the rows of `output` by `body(matrix)`, and gives padding its value.
  template <class Value, class Body>
  HWY_INLINE void write(const Array& output, Value of_padding, Body body) const {
    Value buffer[kMatrixElements], *matrix = matrix_for(output, rows, buffer);
    if (scope.span > 0) body(matrix);
    for (int i = 0; has_padding && i < rows.count; ++i) {
      if (cells[i] == scope.spare())
        std::fill_n(matrix + i * rows.columns, rows.columns, of_padding);
    }
    write_matrix(matrix, rows, output);
  }
};

using SpreadTaker = std::function<void(const Spread&)>;

inline void spread_batch(const Scope& scope, const Batch& batch, bool has_padding,
                         const SpreadTaker& body) {
  int64_t offsets[kMatrixRows + kAhead];
  const Places keys = scope.locate(batch.cells, batch.size, offsets);
  batch.places(scope.columns).for_matrices([&](int first, const Places& rows) HWY_ATTR {
    body({scope, rows, keys.part(first, rows.count), batch.rows + first, batch.cells + first,
          has_padding});
  });
}

// Returns whether every row has a segment.
inline bool spread(const Membership& members, const Threads& threads, const SpreadTaker& body) {
  const Layout& layout = members.layout;
  const Blocking blocking(layout,
                          min_of(8 * kMatrixRows / layout.rows, kMaxKeys / (layout.keys + 1)));
  const int workers = useful_threads(layout, threads.count);
  const int64_t parts =
      min_of(ceil_div<int64_t>(workers > 1 ? 8 * workers : 1, blocking.count), layout.rows);
  std::atomic<bool> clean = true;
  parallel_for({workers, threads.schedule}, blocking.count * parts,
               [&](int64_t task, int) HWY_ATTR {
                 const Scope scope(layout, blocking, task / parts);
                 const auto take = [&](Batch& batch) HWY_ATTR {
                   const bool has_padding = batch.joined < batch.size;
                   if (has_padding) clean = false;
                   spread_batch(scope, batch, has_padding, body);
                 };
                 list_in_order(members, scope, share(layout.rows, task % parts, parts),
                               share(layout.rows, task % parts + 1, parts), take);
               });
  return clean;
}

// Only the low half of a 64-bit winner matters.
template <class Word, class Winner>
void keep_winners(const Indices& winners, const Spread& part, Word* HWY_RESTRICT matrix) {
  Winner won[kMatrixElements];
  uint32_t positions[kMatrixElements + 16];
  collect_rows(winners.data, sizeof(Winner), part.keys, won);
  for (int i = 0, columns = part.rows.columns; i < part.rows.count; ++i) {
    const uint32_t position = part.scope.layout.position(part.numbers[i]);
    for (int c = 0; c < columns; c += 16) std::fill_n(positions + i * columns + c, 16, position);
  }
  for (int i = 0, size = part.rows.size(); i < size; ++i)
    matrix[i] = uint32_t(won[i]) == positions[i] ? matrix[i] : 0;
}

// Without arithmetic, the elements move as words of their size.
template <class Word>
bool gather_words(const Gather& p, const Threads& threads) {
  const Array output(p.output.data, dtype_of<Word>());
  return spread(p.members, threads, [&](const Spread& part) HWY_ATTR {
    part.write(output, Word{0}, [&](Word* matrix) HWY_ATTR {
      collect_rows(p.values.data, sizeof(Word), part.keys, matrix);
      if (!p.winners) return;
      (p.winners.is_64 ? keep_winners<Word, int64_t> : keep_winners<Word, uint32_t>)(p.winners,
                                                                                     part, matrix);
    });
  });
}

template <class Value>
bool gather_shares(const Gather& p, const Threads& threads) {
  return spread(p.members, threads, [&](const Spread& part) HWY_ATTR {
    part.write(p.output, Value{0}, [&](Value* matrix) HWY_ATTR {
      const int count = part.rows.count, columns = part.rows.columns;
      const uint32_t span = part.scope.span;
      Value shares[kMatrixRows], factors[kMatrixElements + 16];
      for (int i = 0; i < count; ++i)
        shares[i] = p.counts[part.cells[i] < span ? part.cells[i] : part.cells[i] % span];
      for (int i = 0; i < count; ++i) shares[i] = 1 / max_of(shares[i], 1);
      for (int i = 0; columns > 1 && i < count; ++i) {
        for (int c = 0; c < columns; c += 16) std::fill_n(factors + i * columns + c, 16, shares[i]);
      }
      read_matrix(p.values, part.keys, matrix);
      const Value* HWY_RESTRICT each = columns > 1 ? factors : shares;
      for (int i = 0; i < count * columns; ++i) matrix[i] *= each[i];
    });
  });
}

// Listing a row of a few words costs more than copying it.
template <int kWords>
bool gather_unlisted(const Gather& p, const Threads& threads) {
  using Row = std::array<uint32_t, kWords>;
  const Layout& layout = p.members.layout;
  std::atomic<bool> clean = true;
  const auto copy = [&](int64_t begin, int64_t end) HWY_ATTR {
    const Row *values = p.values.as<Row>(), zeros{};
    Row* output = p.output.as<Row>();
    const int64_t keys = layout.keys;
    p.members.index.visit([&](const auto* index) HWY_ATTR {
      bool all_join = true;
      for (int64_t row = begin; row < end; ++row) {
        __builtin_prefetch(index + row + kMatrixRows);
        const bool joins = in_range(index[row], keys);
        all_join &= joins;
        output[row] = *(joins ? values + index[row] : &zeros);
      }
      if (!all_join) clean = false;
    });
  };
  parallel_ranges(threads, layout.rows, part_size(1 << 17, 4), copy);
  return clean;
}

inline bool gather(const Gather& p, const Threads& threads) {
  const int size = size_of(p.values.dtype);
  if (size == 1) reject_dtype(p.values.dtype);
  const int64_t row_bytes = p.members.layout.width * size;
  const bool is_short = p.members.layout.is_matrix() && !p.winners && !p.counts &&
                        row_bytes % 4 == 0 && row_bytes <= 64;
  // Only a list lets rows be prefetched, which pays for longer ones once they leave the caches.
  const bool waits_little = row_bytes <= 16 || p.members.layout.keys * row_bytes <= 4 << 20;
  if (choose<bool>({{true, "scatter.cpu.unlisted_gather", is_short, waits_little},
                    {false, "scatter.cpu.listed_gather", true}})) {
    const auto by_words = []<int... kLess>(std::integer_sequence<int, kLess...>) {
      return std::array{gather_unlisted<kLess + 1>...};
    }(std::make_integer_sequence<int, 16>{});
    return by_words[row_bytes / 4 - 1](p, threads);
  }
  if (p.counts) return (size == 8 ? gather_shares<double> : gather_shares<float>)(p, threads);
  return (size == 2   ? gather_words<uint16_t>
          : size == 4 ? gather_words<uint32_t>
                      : gather_words<int64_t>)(p, threads);
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
