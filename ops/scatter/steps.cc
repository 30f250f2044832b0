#include "scatter/steps.h"

#include "core/strategy.h"

namespace fastops::scatter {
namespace {

int64_t table_bytes(const Layout& layout, DType dtype) {
  return layout.key_elements() * computed_size_of(dtype);
}

std::optional<OwnSort> renumbering_for(Arena& arena, const Segmented& p, Device device) {
  if (device == Device::cpu) return std::nullopt;  // which has windows for that
  const Layout& layout = p.layout();
  const bool renumbers = choose<bool>({
      {true, "scatter.cuda.renumbered_segments", layout.rows > 0 && layout.rows < layout.segments,
       layout.segments > 4 * layout.rows && table_bytes(layout, p.dtype) > 64 << 10},
      {false, "scatter.cuda.given_segments", true},
  });
  if (!renumbers) return std::nullopt;
  OwnSort sort(arena, Membership::of_vector(p.members.index, layout.segments),
               MakeSegments::Task::renumber, device);
  sort.problem.check = p.checks[0];
  return sort;
}

Membership renumbered(const Membership& members, const std::optional<OwnSort>& sort) {
  if (!sort) return members;
  const int64_t rows = members.layout.rows;
  return {members.layout.with_segments(rows), {sort->problem.checked_index, rows}};
}

Reduction table_of(Arena& arena, Segmented rows, const Membership& members, Reduce reduce) {
  const int64_t bytes = table_bytes(members.layout, rows.dtype);
  if (members.layout.segments != rows.layout().segments) rows.grouping = {}, rows.checks = {};
  rows.members = members, rows.reducer = {reduce};
  rows.scratch_limit = max_of(rows.scratch_limit - 2 * bytes, rows.scratch_limit / 4);
  return {rows, {.values = {arena.take<char>(bytes), traits_of(rows.dtype).computed_in}}};
}

}  // namespace

Reduction step_of(const Segmented& p, Reduce reduce) {
  Reduction step{p, {}};
  step.reducer = {reduce};
  return step;
}

OwnSort::OwnSort(Arena& arena, const Membership& members, MakeSegments::Task task, Device device)
    : problem{.members = members, .task = task} {
  const Layout& layout = members.layout;
  problem.sorted = {arena.take<uint32_t>(layout.rows), arena.take<uint32_t>(layout.rows)};
  if (task == MakeSegments::Task::renumber) {
    problem.checked_index = arena.take<uint32_t>(layout.rows);
  } else {
    problem.offsets = arena.take<int64_t>(layout.keys + 1);
  }
  scratch = arena.take<char>(scratch_on(device, problem));
}

Tabulation::Tabulation(Arena& arena, const Segmented& p, bool has_peaks, Device device)
    : renumbering(renumbering_for(arena, p, device)),
      members(renumbered(p.members, renumbering)),
      sums(table_of(arena, p, members, Reduce::sum)) {
  int64_t bytes = 0;
  if (has_peaks) {
    peaks = table_of(arena, p, members, Reduce::max);
    sums.source = Exponentials{std::get<PlainRows>(p.source).values, peaks->output.values};
    sums.checks = {};
    bytes = scratch_on(device, *peaks);
  }
  scratch = arena.take<char>(max_of(bytes, scratch_on(device, sums)));
}

Tabulation::Tabulation(Arena& arena, const Softmax& p, Device device)
    : Tabulation(arena, p, true, device) {}

Tabulation::Tabulation(Arena& arena, const SoftmaxGradient& p, Device device)
    : Tabulation(arena, p, false, device) {}

}  // namespace fastops::scatter
