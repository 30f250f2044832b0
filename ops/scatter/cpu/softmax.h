// A softmax: reduces each segment to its Normalisers, and applies them to its rows.
#pragma once

#include "scatter/cpu/groups.h"
#include "scatter/cpu/tables.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {

// `results` may be `values`.
template <class Value>
HWY_NOINLINE void normalise(const Softmax& p, const Normaliser<Value>* normalisers,
                            const Value* values, Value* results, int count) {
  if (p.reducer.reduce == Reduce::log_softmax) {
    for (int i = 0; i < count; ++i) results[i] = normalisers[i].log_softmax(values[i]);
  } else {
    for (int i = 0; i < count; ++i) results[i] = normalisers[i].softmax(values[i]);
  }
}

// Goes over the rows of grouped segments again while the caches hold them. No table is needed.
template <class Value>
void normalise_segments(const Softmax& p, const Folding<Value>& job, const Grouping& grouping,
                        const Finished& done) {
  const Layout& layout = p.layout();
  const int size = done.block.size;
  Results<Value> results;
  job.cells.finish(done.cells, done.count, size, results);
  for (int i = 0; i < done.count; ++i) {
    if (done.keys[i] < layout.keys) continue;
    std::fill_n(results.normalisers + i * size, size, Normaliser<Value>::of_padding());
  }

  Normaliser<Value> normalisers[kMatrixElements];
  int64_t offsets[Block::kMostMatrixRows];
  Value* matrix = results.values;
  for (int64_t at = done.bounds[0], segment = 0; at < done.bounds[done.count];) {
    const int count = min_of(done.bounds[done.count] - at, done.block.matrix_rows());
    for (int i = 0; i < count; ++i, ++at) {
      segment += at == done.bounds[segment + 1];
      const uint32_t row = grouping.row_at(at);
      offsets[i] = row < layout.rows ? layout.row_offset(row) : -1;
      std::copy_n(results.normalisers + segment * size, size, normalisers + i * size);
    }
    const Places places{done.block, done.block.in_rows, offsets, count};
    read_matrix(p.src, places, matrix);
    normalise(p, normalisers, matrix, matrix, count * size);
    write_matrix(matrix, places, p.output);
  }
}

// Collects the Normalisers of elements that are contiguous in the output, so that narrow rows too
// fill whole vectors.
template <class Value>
class Collector {
 public:
  Collector(const Softmax& p, const Normaliser<Value>* table) : p_(p), table_(table) {}

  // Returns whether every row has a segment.
  bool add(RowSpan span, int64_t copy) {
    const Layout& layout = p_.layout();
    const Normaliser<Value>* table = table_ + layout.key_copy(copy);
    const int64_t start = layout.row_copy(copy), width = layout.width;
    if (width == 1 && layout.flat) return add_scalars(span, table, start);
    return span.for_rows(8, [&](int64_t, int64_t in_rows, int64_t in_keys, int64_t later) {
      prefetch(table + later, min_of(width, 64) * sizeof(*table));
      for (int64_t column = 0; column < width; column += kBlockColumns) {
        const int length = min_of(width - column, kBlockColumns);
        Normaliser<Value>* to = make_room(start + in_rows + column, length);
        if (in_keys < 0) {
          std::fill_n(to, length, Normaliser<Value>::of_padding());
        } else {
          std::memcpy(to, table + in_keys + column, length * sizeof(*to));
        }
      }
    });
  }

  void flush() {
    if (size_ <= 0) return;
    Value buffer[kCapacity];
    Value* results = staging(p_.output, start_, buffer);
    normalise(p_, normalisers_, read_run(p_.src, start_, size_, buffer), results, size_);
    write_run(p_.output, start_, size_, results);
    size_ = 0;
  }

 private:
  static constexpr int kCapacity = 4 * kBlockColumns;

  HWY_INLINE bool add_scalars(RowSpan span, const Normaliser<Value>* table, int64_t start) {
    static constexpr auto padding = Normaliser<Value>::of_padding();
    bool clean = true;
    for (const int64_t end = span.end; span.begin < end; span.begin = span.end) {
      span.end = min_of(span.begin + kCapacity, end);
      Normaliser<Value>* to = make_room(start + span.begin, span.end - span.begin);
      clean &= span.for_rows(24, [&](int64_t, int64_t, int64_t key, int64_t later) {
        __builtin_prefetch(table + later);
        *to++ = *(key < 0 ? &padding : table + key);
      });
    }
    return clean;
  }

  HWY_INLINE Normaliser<Value>* make_room(int64_t at, int length) {
    if (at != start_ + size_ || size_ + length > kCapacity) flush(), start_ = at;
    return normalisers_ + std::exchange(size_, size_ + length);
  }

  const Softmax& p_;
  const Normaliser<Value>* const table_;
  int64_t start_ = 0;
  int size_ = 0;
  Normaliser<Value> normalisers_[kCapacity];
};

template <class Value>
bool softmax_as(const Softmax& p, Arena& arena, const Threads& threads) {
  const Folding<Value> job(p, arena, threads);
  if (job.plan.strategy == CpuStrategy::grouped) {
    const Grouping grouping = grouping_of(job, arena);
    fold_by_groups(job, grouping, [&](const Finished& done) HWY_ATTR {
      normalise_segments(p, job, grouping, done);
    });
    return false;
  }
  auto* table = reinterpret_cast<Normaliser<Value>*>(job.buffers.normalisers);
  fold_by_tables(job, [&](const Finished& done) HWY_ATTR {
    Results<Value> results;
    job.cells.finish(done.cells, done.count, done.block.size, results);
    KeyPlaces(p.layout(), done)
        .places.for_runs([&](int64_t at, int64_t in_matrix, int64_t length) HWY_ATTR {
          std::copy_n(results.normalisers + in_matrix, length, table + at);
        });
  });
  return spread(p.members, threads, [&](const RowSpan& span, int64_t copy, int64_t end) HWY_ATTR {
    Collector<Value> collector(p, table);
    bool clean = true;
    for (; copy < end; ++copy) clean = collector.add(span, copy);
    collector.flush();
    return clean;
  });
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
