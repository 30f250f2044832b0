#include "scatter/cpu/batch.h"

#include <atomic>

#include "core/strategy.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::scatter::FASTOPS_TARGET {
namespace {

void locate_rows(const Scope& scope, int64_t copy, const uint32_t* HWY_RESTRICT rows, int count,
                 int64_t* HWY_RESTRICT offsets) {
  const Layout& layout = scope.layout;
  const int64_t start = layout.row_copy(copy) + scope.first_column, width = layout.width;
  if (layout.flat) {
    for (int i = 0; i < count; ++i) offsets[i] = start + rows[i] * width;
  } else {
    for (int i = 0; i < count; ++i) offsets[i] = start + layout.row_offset(rows[i]);
  }
}

void hand_over(Batch& batch, int listed, uint32_t spare, const BatchTaker& take) {
  std::fill(batch.offsets + listed, batch.offsets + batch.size + kAhead, batch.offsets[0]);
  std::fill_n(batch.cells + batch.size, kAhead, spare);
  int joined = 0;
  for (int i = 0, size = batch.size; i < size; ++i) joined += batch.cells[i] != spare;
  batch.joined = joined;
  take(batch);
}

// Calls `body` with what gives a row's key, or a number beyond the keys.
template <class Body>
HWY_INLINE void visit_keys(const Membership& members, Body body) {
  if (!members.layout.flat)
    return body([&](int64_t row) HWY_ATTR { return uint64_t{members.key_of(row)}; });
  members.index.visit([&](const auto* index) HWY_ATTR {
    body([=](int64_t row) HWY_ATTR { return uint64_t(int64_t{index[row]}); });
  });
}

void pick_rows(const Membership& members, const Scope& scope, int64_t row, int64_t end,
               const BatchTaker& take) {
  Batch batch;
  batch.adjacent = false, batch.far = scope.columns >= 8;
  const uint64_t low = scope.low, span = scope.span;
  visit_keys(members, [&](auto key_of) HWY_ATTR {
    while (row < end) {
      int64_t size = 0;
      while (row < end && size < kMatrixRows * 3 / 4) {
        for (const int64_t stop = min_of(end, row + kMatrixRows - size); row < stop; ++row) {
          const uint64_t cell = key_of(row) - low;
          batch.rows[size] = row, batch.cells[size] = cell;
          size += cell < span;
        }
      }
      if ((batch.size = size) == 0) return;
      std::fill_n(batch.rows + size, kAhead, batch.rows[0]);
      locate_rows(scope, scope.first_copy, batch.rows, size, batch.offsets);
      hand_over(batch, size, span, take);
    }
  });
}

}  // namespace

Scope::Scope(const Layout& layout, const Blocking& blocking, int64_t block)
    : layout(layout),
      first_copy(block / blocking.per_copy * blocking.copies),
      copies(min_of(layout.copies - first_copy, blocking.copies)),
      first_column(share(layout.width, block % blocking.per_copy, blocking.per_copy)),
      columns(share(layout.width, block % blocking.per_copy + 1, blocking.per_copy) - first_column),
      span(layout.keys) {}

Places Scope::locate(const uint32_t* HWY_RESTRICT cells, int count,
                     int64_t* HWY_RESTRICT offsets) const {
  const uint32_t none = spare();
  if (layout.flat || has_own_tables) {
    const int64_t width = has_own_tables ? columns : layout.width;
    const int64_t start =
        has_own_tables ? 0 : (first_copy * layout.keys + low) * width + first_column;
    for (int i = 0; i < count; ++i) offsets[i] = start + (cells[i] < none ? cells[i] : 0) * width;
  } else {
    for (int i = 0; i < count; ++i) {
      const uint32_t cell = cells[i] < none ? cells[i] : 0, copy = copies > 1 ? cell / span : 0;
      offsets[i] = layout.key_copy(first_copy + copy) +
                   layout.key_offset(low + cell - copy * span) + first_column;
    }
  }
  std::fill_n(offsets + count, kAhead, offsets[0]);
  return {offsets, count, columns, false, is_far(4 * int64_t{none} * columns)};
}

void list_in_order(const Membership& members, const Scope& scope, int64_t begin, int64_t end,
                   const BatchTaker& take) {
  if (scope.span < scope.layout.keys) return pick_rows(members, scope, begin, end, take);
  const uint32_t span = scope.span, spare = scope.spare();
  Batch batch;
  batch.far = false;
  for (int64_t row = begin; row < end; row += kMatrixRows) {
    // The other copies repeat what the first has.
    const int count = min_of(end - row, kMatrixRows), at_once = kMatrixRows / count;
    uint32_t keys[kMatrixRows];
    visit_keys(members, [&](auto key_of) HWY_ATTR {
      for (int i = 0; i < count; ++i) keys[i] = min_of(key_of(row + i), span);
    });
    for (int i = 0; i < count; ++i) batch.rows[i] = row + i;
    if (row + 2 * kMatrixRows <= end)
      members.index.visit([&](const auto* index)
                              HWY_ATTR { prefetch_batch(index + row + kMatrixRows); });
    batch.adjacent = scope.has_whole_rows() &&
                     (count == scope.layout.rows || min_of(scope.copies, at_once) == 1);
    for (int64_t copy = 0; copy < scope.copies; copy += at_once) {
      const int copies = min_of(scope.copies - copy, at_once);
      batch.size = copies * count;
      if (copy > 0 && scope.layout.flat) {  // the last batch, moved on
        const uint32_t cells = at_once * span;
        const int64_t elements = at_once * scope.layout.rows * scope.layout.width;
        for (int i = 0, size = batch.size; i < size; ++i) {
          batch.cells[i] = batch.cells[i] == spare ? spare : batch.cells[i] + cells;
          batch.offsets[i] += elements;
        }
        hand_over(batch, batch.size, spare, take);
        continue;
      }
      const uint32_t first = copy * span;
      for (int i = 0; i < count; ++i) batch.cells[i] = keys[i] < span ? first + keys[i] : spare;
      locate_rows(scope, scope.first_copy + copy, batch.rows, count, batch.offsets);
      const int64_t stride = scope.layout.rows * scope.layout.width;
      for (int done = count; done < batch.size; done *= 2) {
        const uint32_t passed = done / count;
        for (int i = 0, last = min_of(done, batch.size - done); i < last; ++i) {
          batch.rows[done + i] = batch.rows[i];
          batch.cells[done + i] = batch.cells[i] == spare ? spare : batch.cells[i] + passed * span;
          batch.offsets[done + i] = batch.offsets[i] + passed * stride;
        }
      }
      for (int other = 1; other < copies && !scope.layout.flat; ++other) {
        locate_rows(scope, scope.first_copy + copy + other, batch.rows, count,
                    batch.offsets + other * count);
      }
      hand_over(batch, batch.size, spare, take);
    }
  }
}

std::optional<Ordered> Ordered::of(const Indices& keys, const uint32_t* order, int64_t count,
                                   const Threads& threads) {
  Ordered ordered{keys, order, 0, keys.size};
  int64_t &begin = ordered.begin, &end = ordered.end;
  while (begin < end && !in_range(keys[begin], count)) ++begin;
  while (begin < end && !in_range(keys[end - 1], count)) --end;
  std::atomic<bool> falls = false;
  const auto look = [&, first = begin](int64_t at, int64_t stop) HWY_ATTR {
    if (falls) return;
    keys.visit([&](const auto* all) HWY_ATTR {
      int any = 0;
      for (int64_t i = first + at; i < first + stop; ++i) any |= all[i + 1] < all[i];
      if (any) falls = true;
    });
  };
  look(0, min_of(end - begin - 1, 64));  // which settles it for most that are not sorted
  if (!falls && begin < end) parallel_ranges(threads, end - begin - 1, part_size(1 << 18, 4), look);
  return falls ? std::nullopt : std::optional(ordered);
}

// Steps double, then halve.
int64_t Ordered::skip_to(int64_t key, int64_t at) const {
  int64_t step = 1;
  for (; at + step <= end && keys[at + step - 1] < key; step *= 2) at += step;
  return at +
         first_where(min_of(step - 1, end - at), [&](int64_t i) { return keys[at + i] >= key; });
}

void list_in_groups(const Ordered& ordered, const Scope& scope, int64_t begin, int64_t end,
                    const BatchTaker& take) {
  const Layout& layout = scope.layout;
  const uint32_t low = scope.low, spare = scope.spare(), rows = layout.rows;
  Batch batch;
  batch.adjacent = !ordered.order && scope.has_whole_rows();
  batch.far = ordered.order && is_far(4 * layout.rows * layout.width);
  const int ahead = ordered.order ? Lookahead(4 * scope.columns).rows : 0;
  for (; begin < end; begin += kMatrixRows) {
    // It goes on into the next window, whose first rows would otherwise come unannounced.
    const int size = batch.size = min_of(end - begin, kMatrixRows);
    const int listed = min_of(ordered.end - begin, size + ahead);
    ordered.keys.visit([&](const auto* keys) HWY_ATTR {
      for (int i = 0; i < size; ++i) batch.cells[i] = keys[begin + i] - low;
    });
    if (ordered.order) {
      const uint32_t* HWY_RESTRICT order = ordered.order + begin;
      for (int i = 0; i < listed; ++i) batch.rows[i] = order[i] < rows ? order[i] : 0;
      for (int i = 0; i < size; ++i) batch.cells[i] = order[i] < rows ? batch.cells[i] : spare;
    } else {
      for (int i = 0; i < size; ++i) batch.rows[i] = begin + i;
    }
    std::fill(batch.rows + listed, batch.rows + size + kAhead, batch.rows[0]);
    locate_rows(scope, scope.first_copy, batch.rows, listed, batch.offsets);
    hand_over(batch, listed, spare, take);
  }
}

}  // namespace fastops::scatter::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
