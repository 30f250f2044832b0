// Moves tiles through the butterflies. A contiguous float tile goes straight from input to output;
// any other is gathered into a worker's buffer.
#include "hadamard/cpu/butterflies.h"
#include "hadamard/cpu/plan.h"
#include "hadamard/cpu/short_rows.h"
#include "hadamard/cpu/tables.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::hadamard::FASTOPS_TARGET {
namespace {

// Calls `body(position in the tile, position in the tensor, count)` for each contiguous run.
template <class Body>
void for_runs(const Pass& pass, const Tile& tile, Body body) {
  if (pass.contiguous()) return body(0, tile.origin, tile.limit);
  for (int i = 0; i < tile.limit; i += 1 << tile.column_bits) {
    body(i, tile.origin + tile.offset(i), tile.columns);
  }
}

// Multiplies elements [at, at + count) of the tensor by their signs.
template <class A>
void apply_signs(const Pass& pass, const Array& signs, int64_t at, int count, A* values) {
  constexpr int kPiece = 256;
  const int64_t inner = pass.by_inner.value;
  for (const A* end = values + count; values < end; at += count, values += count) {
    const int64_t sign = pass.sign_of(at);
    if (inner == 1) {
      A buffer[kPiece];
      count = std::min<int64_t>({end - values, pass.by_length.value - sign, kPiece});
      const A* factors = read_run(signs, sign, count, buffer);
      for (int i = 0; i < count; ++i) values[i] *= factors[i];
    } else {
      count = min_of(end - values, inner - pass.by_inner.remainder(at));
      const A factor = signs.get<A>(sign);
      for (int i = 0; i < count; ++i) values[i] *= factor;
    }
  }
}

template <class A>
void run_tile(const CpuPlan& plan, const Pass& pass, const Tile& tile, const uint8_t* matrix,
              A* buffer) {
  const bool short_rows = plan.product == CpuProduct::short_rows;
  const int padded = short_rows ? tile.limit : round_up(tile.limit, Butterflies<A>::kBlock);
  const bool dense = plan.load == CpuLoad::direct && pass.contiguous() && padded == tile.limit;
  A* spare = buffer + kWorkerElements / 2;
  A* result = dense ? staging(pass.to, tile.origin, buffer) : buffer;
  A* work = pass.has_base ? spare : result;

  const A* source = work;
  if (dense && !pass.signs_before) {
    source = read_run(pass.from, tile.origin, tile.limit, work);
  } else {
    const bool gaps = tile.columns < 1 << tile.column_bits;
    std::fill(work + (gaps ? 0 : tile.limit), work + padded, A(0));
    for_runs(pass, tile, [&](int i, int64_t at, int count) HWY_ATTR {
      const A* values = read_run(pass.from, at, count, work + i);
      if (values != work + i) convert_run(values, work + i, count);
      if (pass.signs_before) apply_signs(pass, pass.signs_before, at, count, work + i);
    });
  }

  const int high = pass.run_bits();
  const A scale = pass.scale.as<A>();
  if (short_rows) {
    const ShortRows<A> rows{reinterpret_cast<const A*>(matrix), pass.order << high, scale};
    rows.run(source, result, tile.limit);
  } else {
    Butterflies<A>::run(source, work, padded, pass.column_bits, high, scale);
    if (pass.has_base) Tables<A>(matrix, pass.order, high).run(work, result, tile.limit);
  }

  for_runs(pass, tile, [&](int i, int64_t at, int count) HWY_ATTR {
    if (pass.signs_after) apply_signs(pass, pass.signs_after, at, count, result + i);
    write_run(pass.to, at, count, result + i);
  });
}

template <class A>
void run_passes(const Transform& p, const CpuBuffers& buffers, const Threads& threads) {
  const auto base = p.has_base ? Base::of(p.order, p.given_base) : nullptr;
  const CpuPlan plan = plan_on_cpu(p, buffers.between);
  const uint8_t* matrix = nullptr;
  if (plan.product == CpuProduct::short_rows) {
    matrix = base->packed(pack_for_rows<A>, p.transpose, p.bits).data();
  } else if (plan.product == CpuProduct::tables) {
    matrix = base->packed(pack_for_tables, p.transpose).data();
  }
  for (const Pass& pass : plan.passes) {
    const int64_t tiles = pass.tiles(), tasks = min_of(plan.tasks, tiles);
    parallel_for(threads, tasks, [&](int64_t task, int worker) HWY_ATTR {
      A* buffer = reinterpret_cast<A*>(buffers.workers) + worker * kWorkerElements;
      for (int64_t i = share(tiles, task, tasks); i < share(tiles, task + 1, tasks); ++i) {
        run_tile(plan, pass, Tile(pass, i), matrix, buffer);
      }
    });
  }
}

}  // namespace

void run(const Transform& p, void* scratch, const Threads& threads) {
  const CpuBuffers buffers(p, scratch);
  visit_float(p.x.dtype, [&]<class T>(T) { run_passes<Computed<T>>(p, buffers, threads); });
}

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
