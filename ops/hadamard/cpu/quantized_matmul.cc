// The product with packed weights on the CPU. Vectors lie along the rows of both x and the weights,
// so nothing is transposed, and a tile's sums are added across their lanes at the end.
#include "hadamard/cpu/packed_words.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::hadamard::FASTOPS_TARGET {
namespace {

using Plan = CpuMatmulPlan;
constexpr int kUnits = Plan::kPanelUnits;
// The rows of x in a tile, whose sums must fit the registers.
constexpr int kTileRows = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? Plan::kMostTileRows : 3;

template <class D>
HWY_INLINE auto sum_of_quarters(D d, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == kUnits) {
    return v;
  } else {
    const hn::Half<D> half;
    return sum_of_quarters(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// Adds the lanes of vector i to `sums[i]`.
HWY_INLINE void add_lanes(const FloatVector (&v)[kUnits], float* sums) {
  const auto pairs = [](FloatVector a, FloatVector b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
  };
  const auto total = sum_of_quarters(Floats(), pairs(pairs(v[0], v[2]), pairs(v[1], v[3])));
  const hn::FixedTag<float, kUnits> four;
  hn::StoreU(hn::Add(total, hn::LoadU(four, sums)), four, sums);
}

// Puts the rotated rows in the order of the weights' values, with the vectors of `tile_rows` rows
// in turn, and pads them with zeros.
template <int kPerWord>
void interleave(const QuantizedMatmul& p, const Plan& plan, int tile_rows, const Threads& threads) {
  constexpr int kChunk = kPerWord * kFloatLanes;
  const int64_t padded = round_up(p.length, Plan::kLongestChunk), pitch = tile_rows * kFloatLanes;
  const int64_t rows = round_up(p.rows, tile_rows), grain = (1 << 16) / padded;
  parallel_ranges(threads, rows, grain, [&](int64_t row, int64_t end) HWY_ATTR {
    for (; row < end; ++row) {
      float* to =
          plan.interleaved + (row - row % tile_rows) * padded + row % tile_rows * kFloatLanes;
      for (int64_t k = 0; k < padded; k += kChunk) {
        float chunk[kChunk] = {};
        if (row < p.rows && k < p.length) {
          std::copy_n(plan.rotated + row * p.length + k, min_of(p.length - k, kChunk), chunk);
        }
        for (int j = 0; j < kPerWord; ++j, to += pitch) {
          for (int lane = 0; lane < kFloatLanes; ++lane) to[lane] = chunk[lane * kPerWord + j];
        }
      }
    }
  });
}

// One row of x times a whole panel.
template <class F>
HWY_NOINLINE void multiply_row(const PackedWords<F>& weights, int64_t unit, int length,
                               const float* x, float* sums) {
  constexpr int kPerWord = PackedWords<F>::kPerWord, kChunk = PackedWords<F>::kChunk;
  const auto panel = weights.panel(unit);
  FloatVector totals[kUnits];
  for (FloatVector& total : totals) total = hn::Zero(Floats());
  for (int chunk = 0; chunk * kChunk < length; ++chunk, x += kChunk) {
    FASTOPS_UNROLL
    for (int row = 0; row < kUnits; ++row) {
      const auto words = weights.words(panel, row, chunk);
      FloatVector sum = hn::Mul(weights.value(words, 0), hn::Load(Floats(), x));
      FASTOPS_UNROLL
      for (int j = 1; j < kPerWord; ++j) {
        sum = hn::MulAdd(weights.value(words, j), hn::Load(Floats(), x + j * kFloatLanes), sum);
      }
      totals[row] = hn::MulAdd(sum, weights.steps(panel, row, chunk), totals[row]);
    }
  }
  add_lanes(totals, sums);
}

// A tile of x times elements [begin, end) of a panel.
template <class F>
HWY_NOINLINE void multiply_tile_in_registers(const PackedWords<F>& weights, int64_t unit, int begin,
                                             int end, const float* x, float* sums) {
  constexpr int kPerWord = PackedWords<F>::kPerWord, kChunk = PackedWords<F>::kChunk;
  const auto panel = weights.panel(unit);
  FloatVector totals[kTileRows][kUnits];
  FASTOPS_UNROLL
  for (int i = 0; i < kTileRows * kUnits; ++i) totals[i / kUnits][i % kUnits] = hn::Zero(Floats());
  for (int chunk = begin / kChunk; chunk * kChunk < end; ++chunk) {
    decltype(weights.words(panel, 0, 0)) words[kUnits];
    FloatVector steps[kUnits];
    FASTOPS_UNROLL
    for (int u = 0; u < kUnits; ++u) {
      words[u] = weights.words(panel, u, chunk), steps[u] = weights.steps(panel, u, chunk);
    }
#pragma GCC unroll 1
    for (int j = 0; j < kPerWord; ++j, x += kTileRows * kFloatLanes) {
      FASTOPS_UNROLL
      for (int u = 0; u < kUnits; ++u) {
        const FloatVector values = hn::Mul(weights.value(words[u], 0), steps[u]);
        words[u] = hn::ShiftRight<F::kBits>(words[u]);
        FASTOPS_UNROLL
        for (int i = 0; i < kTileRows; ++i) {
          totals[i][u] = hn::MulAdd(hn::Load(Floats(), x + i * kFloatLanes), values, totals[i][u]);
        }
      }
    }
  }
  FASTOPS_UNROLL
  for (int i = 0; i < kTileRows; ++i) add_lanes(totals[i], sums + i * Plan::kPatchUnits);
}

// Elements [begin, end) of a panel, with the vectors of its rows in turn. `weights` is a copy,
// which the stores cannot alias.
template <class F>
HWY_NOINLINE void decode_by_vectors(const PackedWords<F> weights, int64_t unit, int begin, int end,
                                    float* __restrict to) {
  constexpr int kPerWord = PackedWords<F>::kPerWord, kChunk = PackedWords<F>::kChunk;
  const auto panel = weights.panel(unit);
  for (int chunk = begin / kChunk; chunk * kChunk < end; ++chunk, to += kUnits * kChunk) {
    for (int row = 0; row < kUnits; ++row) {
      const auto words = weights.words(panel, row, chunk);
      const FloatVector steps = weights.steps(panel, row, chunk);
      FASTOPS_UNROLL
      for (int j = 0; j < kPerWord; ++j) {
        hn::Store(hn::Mul(weights.value(words, j), steps), Floats(),
                  to + (j * kUnits + row) * kFloatLanes);
      }
    }
  }
}

template <class F>
void decode_one_by_one(const QuantizedMatmul& p, int64_t unit, int begin, int end, float* to) {
  for (int k = begin; k < end; k += kFloatLanes) {
    for (int64_t row = unit; row < unit + kUnits; ++row) {
      for (int at = k; at < k + kFloatLanes; ++at) {
        *to++ = row < p.units && at < end ? p.weight<F>(row, at) : 0;
      }
    }
  }
}

// A tile of x times a decoded panel.
HWY_NOINLINE void multiply_tile(const float* x, const float* panel, int vectors, float* sums) {
  FloatVector totals[kTileRows][kUnits];
  FASTOPS_UNROLL
  for (int i = 0; i < kTileRows * kUnits; ++i) totals[i / kUnits][i % kUnits] = hn::Zero(Floats());
  do {
    FloatVector rows[kTileRows];
    FASTOPS_UNROLL
    for (int i = 0; i < kTileRows; ++i, x += kFloatLanes) rows[i] = hn::Load(Floats(), x);
    FASTOPS_UNROLL
    for (int unit = 0; unit < kUnits; ++unit, panel += kFloatLanes) {
      const FloatVector values = hn::Load(Floats(), panel);
      FASTOPS_UNROLL
      for (int i = 0; i < kTileRows; ++i) {
        totals[i][unit] = hn::MulAdd(rows[i], values, totals[i][unit]);
      }
    }
  } while (--vectors);
  FASTOPS_UNROLL
  for (int i = 0; i < kTileRows; ++i) add_lanes(totals[i], sums + i * Plan::kPatchUnits);
}

// `multiply(first row, rows, first unit, units, room for a panel, sums)` adds to a patch's sums.
using PatchProduct = std::function<void(int64_t, int, int64_t, int, float*, float*)>;

void for_patches(const QuantizedMatmul& p, const Plan& plan, const Threads& threads,
                 const PatchProduct& multiply) {
  const int64_t across = ceil_div(p.units, Plan::kPatchUnits);
  const int64_t patches = across * ceil_div(p.rows, Plan::kPatchRows);
  const int64_t tasks = min_of(plan.tasks, patches);
  parallel_for(threads, tasks, [&](int64_t task, int worker) HWY_ATTR {
    float *panel = plan.workers + worker * Plan::kWorkerFloats,
          *sums = panel + kUnits * Plan::kPiece;
    for (int64_t i = share(patches, task, tasks); i < share(patches, task + 1, tasks); ++i) {
      const int64_t row = i / across * Plan::kPatchRows, unit = i % across * Plan::kPatchUnits;
      const int rows = min_of(p.rows - row, Plan::kPatchRows);
      const int units = min_of(p.units - unit, Plan::kPatchUnits);
      std::fill_n(sums, round_up(rows, kTileRows) * Plan::kPatchUnits, 0.0f);
      multiply(row, rows, unit, units, panel, sums);
      for (int r = 0; r < rows; ++r) {
        write_run(p.y, (row + r) * p.units + unit, units, sums + r * Plan::kPatchUnits);
      }
    }
  });
}

// `decode(first unit, begin, end, panel)` pads to a multiple of `chunk` elements.
void multiply_by_panels(const QuantizedMatmul& p, const Plan& plan, const Threads& threads,
                        int chunk, const std::function<void(int64_t, int, int, float*)>& decode) {
  const int64_t padded = round_up(p.length, Plan::kLongestChunk);
  const auto multiply = [&](int64_t row, int rows, int64_t unit, int units, float* panel,
                            float* sums) {
    for (int begin = 0; begin < p.length; begin += Plan::kPiece) {
      const int end = min_of(begin + Plan::kPiece, p.length);
      const int vectors = round_up(end - begin, chunk) / kFloatLanes;
      for (int u = 0; u < units; u += kUnits) {
        decode(unit + u, begin, end, panel);
        for (int r = 0; r < rows; r += kTileRows) {
          multiply_tile(plan.interleaved + (row + r) * padded + begin * kTileRows, panel, vectors,
                        sums + r * Plan::kPatchUnits + u);
        }
      }
    }
  };
  for_patches(p, plan, threads, multiply);
}

template <class F>
void multiply_round(const QuantizedMatmul& p, const Plan& plan, const Threads& threads) {
  if (plan.weights == CpuWeights::one_by_one) {
    interleave<1>(p, plan, kTileRows, threads);
    return multiply_by_panels(p, plan, threads, kFloatLanes,
                              [&](auto... where) { decode_one_by_one<F>(p, where...); });
  }
  const PackedWords<F> weights(p, plan);
  const int tile_rows = plan.weights == CpuWeights::for_each_row ? 1 : kTileRows;
  interleave<PackedWords<F>::kPerWord>(p, plan, tile_rows, threads);
  if (plan.weights == CpuWeights::by_vectors) {
    return multiply_by_panels(p, plan, threads, PackedWords<F>::kChunk,
                              [&](auto... where) { decode_by_vectors(weights, where...); });
  }
  const int64_t padded = round_up(p.length, Plan::kLongestChunk);
  const auto multiply = [&](int64_t row, int rows, int64_t unit, int units, float*, float* sums) {
    // Tiles go in pieces, so that their part of x stays in the cache.
    const int piece = tile_rows == 1 ? p.length : 4 * Plan::kPiece;
    for (int begin = 0; begin < p.length; begin += piece) {
      for (int u = 0; u < units; u += kUnits) {
        for (int r = 0; r < rows; r += tile_rows) {
          const float* x = plan.interleaved + (row + r) * padded + begin * tile_rows;
          float* to = sums + r * Plan::kPatchUnits + u;
          if (tile_rows == 1) {
            multiply_row(weights, unit + u, p.length, x, to);
          } else {
            multiply_tile_in_registers(weights, unit + u, begin, min_of(begin + piece, p.length), x,
                                       to);
          }
        }
      }
    }
  };
  for_patches(p, plan, threads, multiply);
}

}  // namespace

void run(const QuantizedMatmul& p, void* scratch, const Threads& threads) {
  const Plan plan(p, scratch);
  for (int64_t first = 0; first < p.rows; first += plan.round) {
    const QuantizedMatmul part = p.part(first, min_of(plan.round, p.rows - first));
    run(plan.rotation(part), plan.transform_scratch, threads);
    visit_format(p.format, [&]<class F>(F) { multiply_round<F>(part, plan, threads); });
  }
}

}  // namespace fastops::hadamard::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
