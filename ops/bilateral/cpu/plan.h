// How the CPU kernels cut up a problem, and the scratch that they need.
#pragma once

#include "bilateral/problem.h"
#include "core/cpu/parallel.h"
#include "core/scratch.h"

namespace fastops::bilateral {

// Pixels of one image row that share a table. Their float sums stay short, and so accurate.
inline constexpr int kRun = 512;

struct CpuBuffers {
  // The table holds each matrix by columns, so a product needs no sum across lanes. A plain slice
  // is a matrix of one column.
  int table_columns, padded_outputs;
  int64_t table_elements;
  bool use_table;

  int64_t runs_per_line, runs_per_item;
  int64_t tasks;            // backward, each sums a grid of its own in `partials`
  int64_t worker_elements;  // two tables and the converted runs
  char* workers;
  double* partials;
  int64_t *items,
      *starts;  // the batch in the order of its grids, and where each grid's part starts

  CpuBuffers(Arena& arena, const Problem& p)
      : table_columns(p.apply ? p.columns : 1), padded_outputs(round_up(p.outputs, 4)) {
    const int64_t nodes = min_of(p.nodes_under(kRun), p.x.nodes + 1);
    table_elements = nodes * (p.z.nodes + 1) * table_columns * padded_outputs;
    use_table = p.rows_share_nodes() && table_elements <= 1 << 20 && p.outputs + p.inputs <= 1024;
    runs_per_line = ceil_div(p.width, kRun), runs_per_item = runs_per_line * p.height;

    const int64_t used_grids = min_of(p.grids, p.batch);
    const int64_t worth = p.pixels / max_of(4096, p.nodes());
    tasks = p.is_backward ? max_of(clamp(worth, 1, 32), used_grids) : clamp(p.pixels >> 12, 1, 256);

    const int64_t run_elements = (kRun + 4) * (1 + 2 * int64_t{p.inputs} + padded_outputs);
    worker_elements = use_table ? round_up(2 * table_elements + run_elements, 16) : 0;
    workers = arena.take<char>(workers_for(tasks) * worker_elements * computed_size_of(p.dtype));
    partials = arena.take<double>(p.is_backward ? times(tasks, p.grid_elements()) : 0);
    items = arena.take<int64_t>(p.is_backward ? p.batch : 0);
    starts = arena.take<int64_t>(p.is_backward ? used_grids + 1 : 0);
  }
};

}  // namespace fastops::bilateral
