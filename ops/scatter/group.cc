// Groups rows by key on the CPU. Nothing here gains from vectors, so it is compiled once.
#include <algorithm>
#include <utility>

#include "core/cpu/check.h"
#include "scatter/cpu/plan.h"
#include "scatter/ops.h"
#include "scatter/segments.h"

namespace fastops::scatter {
namespace {

constexpr int64_t kGrain = 1 << 16;

}  // namespace

Grouping CountingSort::run(const Problem& p, const Threads& threads) const {
  const int64_t rows = p.layout.rows, size = p.layout.keys + 1;
  const auto for_rows = [&](auto body) {
    parallel_for(threads, parts, [&](int64_t part, int) {
      const Problem local = p;  // so that stores cannot alias it
      const int64_t end = share(rows, part + 1, parts);
      for (int64_t row = share(rows, part, parts); row < end; ++row) {
        body(row, tables[part * size + min_of<int64_t>(local.key_of(row), size - 1)]);
      }
    });
  };
  std::fill_n(tables, parts * size, 0);
  for_rows([](int64_t, uint32_t& count) { ++count; });
  uint32_t total = 0;
  for (int64_t key = 0; key < size; ++key) {
    const uint32_t start = total;
    for (int64_t part = 0; part < parts; ++part) {
      total += std::exchange(tables[part * size + key], total);
    }
    std::fill(p.keys_out + start, p.keys_out + total, key);
  }
  for_rows([order = p.order_out](int64_t row, uint32_t& next) { order[next++] = row; });
  return {p.keys_out, p.order_out};
}

void segments_cpu(const Call& call, const Threads& threads) {
  const Problem p(call);
  const bool sorted = call.flag("sorted");
  p.check_indices([&](const Indices& indices, auto rule) { check(indices, rule, threads); });
  if (p.validate && sorted) check(p.index, SortedRule{}, threads);

  uint32_t* checked = call.write<uint32_t>("checked_index");
  parallel_ranges(threads, p.layout.rows, kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) checked[row] = p.key_of(row);
    if (sorted) std::copy(checked + begin, checked + end, p.keys_out + begin);
  });
  Arena arena(call.scratch);
  if (!sorted) CpuSegmentsBuffers(arena, call, p).sort.run(p, threads);

  const Indices ascending = sorted ? p.index : Indices(p.keys_out, p.layout.rows);
  int64_t* offsets = call.write<int64_t>("offsets");
  parallel_ranges(threads, p.layout.keys + 1, kGrain / 16, [&](int64_t begin, int64_t end) {
    for (int64_t key = begin; key < end; ++key) offsets[key] = offset_of(ascending, key);
  });
}

void expand_offsets_cpu(const Call& call, const Threads& threads) {
  const Indices offsets(call, "offsets");
  if (call.flag("validate")) check(offsets, OffsetsRule(call), threads);
  int64_t* checked = call.write<int64_t>("checked_offsets");
  for (int64_t i = 0; i < offsets.size; ++i) checked[i] = offsets[i];
  uint32_t* keys = call.write<uint32_t>("keys");
  parallel_ranges(threads, call.integer("length"), kGrain,
                  [&](int64_t begin, int64_t end) { expand(offsets, begin, end, keys); });
}

}  // namespace fastops::scatter
