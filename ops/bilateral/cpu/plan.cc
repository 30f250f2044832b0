#include "bilateral/cpu/plan.h"
#include "core/cpu/target.h"
#include "core/strategy.h"

namespace fastops::bilateral {
namespace {

int64_t task_pixels() { return part_size(4096, 16); }
int64_t grids_in_use(const Sampling& p) { return min_of(p.grids, p.batch); }

bool repays_table(const Sampling& p) { return p.table_nodes_per_pixel() <= 3.5; }

TableShape table_shape(const Sampling& p) {
  const int columns = p.apply ? p.columns : 1, padded_outputs = round_up(p.outputs, 4);
  const int64_t nodes = min_of(p.nodes_under(kRun), p.x.nodes + 1);
  // With `rgb_lanes`, a node's gradient has two halves of 12.
  const int64_t elements = nodes * (p.z.nodes + 1) * (p.rgb() ? 24 : columns * padded_outputs);
  const int64_t run_elements = (kRun + 4) * (1 + 2 * int64_t{p.inputs} + padded_outputs);
  return {columns, padded_outputs, elements, round_up(2 * elements + run_elements, 16)};
}

// These limits keep a worker's share below half of the least scratch limit.
bool table_fits(const Sampling& p) {
  return p.allows_table() && p.channels > 0 && table_shape(p).elements <= 1 << 20 &&
         p.outputs + p.inputs <= 1024;
}

int64_t worker_bytes(const Sampling& p) {
  const bool table = table_fits(p) && repays_table(p);
  return table ? table_shape(p).worker_elements * computed_size_of(p.dtype) : 0;
}

CpuPlan plan_runs(const Sampling& p, int64_t tasks, bool whole_grids, bool forward = false) {
  const bool table = table_fits(p) && whole_grids;
  const bool lanes = p.rgb() && p.dtype != DType::f64 && cpu_target().vector_bytes >= 32;
  const CpuAccess access = choose<CpuAccess>({
      {CpuAccess::rows, "bilateral.cpu.rows",
       forward && !p.apply && p.allows_table() && size_of(p.dtype) >= 4},
      {CpuAccess::rgb_lanes, "bilateral.cpu.rgb_lanes", table && lanes,
       p.width >= 12 * p.x.nodes && p.z.nodes <= 16},
      {CpuAccess::rgb_table, "bilateral.cpu.rgb_table", table && p.rgb(), repays_table(p)},
      {CpuAccess::table, "bilateral.cpu.table", table, repays_table(p)},
      {CpuAccess::corners, "bilateral.cpu.corners", true},
  });
  const int run_pixels = part_size(kRun, 19);
  const int64_t runs_per_line = ceil_div(p.width, run_pixels);
  const TableShape shape =
      access == CpuAccess::corners || access == CpuAccess::rows ? TableShape{} : table_shape(p);
  return {access, shape, run_pixels, runs_per_line, runs_per_line * p.height, tasks};
}

}  // namespace

CpuPlan plan_on_cpu(const Slice& p) {
  const int64_t tasks = clamp(p.pixels / task_pixels(), 1, 256);
  const int64_t affordable = p.scratch_limit / max_of(worker_bytes(p), 1);
  return plan_runs(p, most_workers_for(tasks) <= affordable ? tasks : affordable, true, true);
}

CpuSumPlan plan_on_cpu(const Splat& p) {
  const int64_t grids = max_of(grids_in_use(p), 1), per_worker = worker_bytes(p);
  const int64_t node_bytes = max_of(p.channels, 1) * int64_t{sizeof(double)};
  const int64_t grouping_bytes = p.has_bank ? (p.batch + grids + 1) * sizeof(int64_t) : 0;
  const int64_t room = max_of(p.scratch_limit - grouping_bytes, p.scratch_limit / 8);
  const auto fit = [&](int64_t copies) {
    return copies * p.nodes() * node_bytes + most_workers_for(copies) * per_worker <= room;
  };

  // A further copy must save more in pixels than it costs to clear and to add.
  int64_t copies = max_of(clamp(p.pixels / max_of(task_pixels(), p.nodes()), 1, 32), grids);
  while (copies > grids && !fit(copies)) --copies;
  const CpuSums sums = choose<CpuSums>({
      {CpuSums::copies, "bilateral.cpu.copies", true,
       fit(copies) && (copies >= 2 * grids || grids <= 16)},
      {CpuSums::bands, "bilateral.cpu.bands", true},
  });
  if (sums == CpuSums::copies) return {plan_runs(p, copies, true), sums, p.nodes()};

  // Each band visits all of its grid's pixels, so bands are as large as fit.
  const int64_t most_nodes = part_size(max_of(room - per_worker, room / 2) / node_bytes, 13);
  const int band_nodes = clamp(most_nodes, 1, p.nodes());
  const int64_t affordable = room / (band_nodes * node_bytes + per_worker);
  const int64_t tasks = clamp(affordable, 1, min_of(grids, part_size(kMaxWorkers, 2)));
  return {plan_runs(p, tasks, band_nodes == p.nodes()), sums, band_nodes};
}

CpuBuffers::CpuBuffers(Arena& arena, const Sampling& p, const CpuPlan& plan)
    : workers(arena.take<char>(workers_for(plan.tasks) * plan.table.worker_elements *
                               computed_size_of(p.dtype))) {}

CpuSumBuffers::CpuSumBuffers(Arena& arena, const Splat& p, const CpuSumPlan& plan)
    : CpuBuffers(arena, p, plan),
      sums(arena.take<double>(times(plan.tasks, plan.band_nodes * p.channels))),
      items(arena.take<int64_t>(p.has_bank ? p.batch : 0)),
      starts(arena.take<int64_t>(p.has_bank ? grids_in_use(p) + 1 : 0)) {}

}  // namespace fastops::bilateral
