#include <algorithm>
#include <utility>

#include "core/cpu/parallel.h"
#include "core/strategy.h"
#include "scatter/cpu/plan.h"

namespace fastops::scatter {
namespace {

enum class SortStrategy {
  // One pass, whose digit is the whole key. Wins while its table is small beside rows and caches.
  counting,
  // Several passes over digits of up to 11 bits. Its cost does not grow with the number of keys.
  radix,
};

struct KeyedRow {
  uint32_t key, row;
};

class Pass {
 public:
  Pass(const CpuSort& sort, int64_t rows, uint32_t* counts, const Threads& threads)
      : sort_(sort), rows_(rows), counts_(counts), threads_(threads) {}

  // `read(position)` gives a KeyedRow. `write(position, item)` gets each at its new place.
  template <class Read, class Write>
  void run(int shift, Read read, Write write) const {
    std::fill_n(counts_, sort_.parts * sort_.digits, 0);
    for_items(shift, read, [](KeyedRow, uint32_t& count) { ++count; });
    uint32_t total = 0;
    for (int64_t digit = 0; digit < sort_.digits; ++digit) {
      for (int64_t part = 0; part < sort_.parts; ++part) {
        total += std::exchange(counts_[part * sort_.digits + digit], total);
      }
    }
    for_items(shift, read, [write](KeyedRow item, uint32_t& next) { write(next++, item); });
  }

 private:
  template <class Read, class Body>
  void for_items(int shift, const Read& read, const Body& body) const {
    parallel_for(threads_, sort_.parts, [&](int64_t part, int) {
      const Read local_read = read;  // so that stores cannot alias it
      const uint32_t mask = (int64_t{1} << sort_.digit_bits) - 1;
      uint32_t* counts = counts_ + part * sort_.digits;
      const int64_t end = share(rows_, part + 1, sort_.parts);
      for (int64_t at = share(rows_, part, sort_.parts); at < end; ++at) {
        const KeyedRow item = local_read(at);
        body(item, counts[item.key >> shift & mask]);
      }
    });
  }

  const CpuSort& sort_;
  const int64_t rows_;
  uint32_t* const counts_;
  const Threads& threads_;
};

// Calls `body` with a reader of the index, in which padding has the key after the last.
template <class Body>
void visit_index_reader(const Membership& members, Body body) {
  const uint64_t keys = members.layout.keys;
  const auto of_vector = [&](const auto* index) {
    body([=](int64_t row) {
      return KeyedRow{uint32_t(min_of<uint64_t>(int64_t{index[row]}, keys)), uint32_t(row)};
    });
  };
  if (!members.layout.flat) {
    body([&, keys](int64_t row) {
      return KeyedRow{min_of(members.key_of(row), keys), uint32_t(row)};
    });
  } else {
    members.index.visit(of_vector);
  }
}

// After the pass, the last part's counts are where each key ends.
void write_keys(const uint32_t* ends, int64_t count, uint32_t* keys, const Threads& threads) {
  parallel_ranges(threads, count, max_of(count / threads.count + 1, 1 << 13),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t key = begin; key < end; ++key) {
                      std::fill(keys + (key ? ends[key - 1] : 0), keys + ends[key], key);
                    }
                  });
}

}  // namespace

CpuSort::CpuSort(const Layout& layout, int threads) {
  const int64_t rows = layout.rows, keys = layout.keys + 1;
  const int bits = max_of(ceil_log2(keys), 2);
  const SortStrategy strategy = choose<SortStrategy>({
      {SortStrategy::counting, "scatter.cpu.counting_sort", keys <= 1 << 20, keys <= 8 * rows},
      {SortStrategy::radix, "scatter.cpu.radix_sort", true},
  });
  const int widest_digit = clamp(ceil_log2(rows), 6, 11);
  passes = strategy == SortStrategy::counting ? 1 : max_of(ceil_div(bits, widest_digit), 2);
  digit_bits = ceil_div(bits, passes);
  digits = passes == 1 ? keys : int64_t{1} << digit_bits;
  digits = round_up(digits, 32);  // so that parts share no cache line
  parts = clamp(rows / part_size(max_of(2 * digits, 1 << 15), 4), 1, min_of(threads, 16));
}

void CpuSort::run(const Membership& members, const SortedRows& sorted, Arena& arena,
                  const Threads& threads) const {
  const int64_t rows = members.layout.rows;
  if (rows == 0) return;
  const Buffers buffers(arena, *this, rows);
  const Pass pass(*this, rows, buffers.counts, threads);
  if (passes == 1) {
    visit_index_reader(members, [&](auto read) {
      pass.run(0, read,
               [order = sorted.order](uint32_t at, KeyedRow item) { order[at] = item.row; });
    });
    return write_keys(buffers.counts + (parts - 1) * digits, members.layout.keys + 1, sorted.keys,
                      threads);
  }
  SortedRows from = passes % 2 ? buffers.spare : sorted, to = passes % 2 ? sorted : buffers.spare;
  for (int number = 0; number < passes; ++number, std::swap(from, to)) {
    const auto write = [to](uint32_t at, KeyedRow item) {
      to.keys[at] = item.key, to.order[at] = item.row;
    };
    if (number == 0) {
      visit_index_reader(members, [&](auto read) { pass.run(0, read, write); });
    } else {
      const auto read = [from](int64_t at) { return KeyedRow{from.keys[at], from.order[at]}; };
      pass.run(number * digit_bits, read, write);
    }
  }
}

}  // namespace fastops::scatter
