// Messages with edge terms: forward by target, and backward by source.
#include "graph/cuda/atomics.h"
#include "graph/cuda/walk.cuh"
#include "scatter/cuda/checking.h"

namespace fastops::graph {
namespace {

// A lane's columns of the weights or the bias.
template <class Access>
struct TermReader {
  using Vector = typename Access::Vector;
  using Loaded = typename Access::Loaded;

  const EdgeTerm& term;
  const typename Access::Cursor cursor;

  __device__ __forceinline__ TermReader(const EdgeTerm& term, const Columns& columns)
      : term(term),
        cursor(term.values,
               {columns.exist,
                Access::kIsGeneral ? uint32_t(term.own_column(columns.start)) : columns.start,
                uint32_t(term.edge_stride)}) {}

  __device__ __forceinline__ Loaded load(const Visit& visit, bool wanted = true) const {
    if (!wanted || !term.values) return {};
    if constexpr (Access::kIsGeneral && Access::kVector > 1) {
      if (!term.contiguous) return filled(term.values.get<float>(cursor.columns(visit.edge)));
    }
    return cursor.load(visit.edge);
  }
  __device__ __forceinline__ Vector widened(const Loaded& loaded) const {
    return Access::widened(term.values, loaded);
  }
  __device__ __forceinline__ Vector factors(const Loaded& loaded) const {
    return term.values ? widened(loaded) : filled(1);
  }

 private:
  static __device__ __forceinline__ Vector filled(typename Access::Value value) {
    Vector values;
#pragma unroll
    for (int i = 0; i < Access::kVector; ++i) values[i] = value;
    return values;
  }
};

template <class Access, class Policy>
struct Send {
  using Value = typename Access::Value;
  using Vector = typename Access::Vector;
  static constexpr bool kNeedsFarEnd = true, kClearsPadding = false;
  static constexpr int kVector = Access::kVector, kBatch = 2, kBlocks = 4;
  using State = Partial<Policy, kVector>;

  struct Arguments {
    GatherScatter p;
    Policy policy;
  };
  struct Loaded {
    typename Access::Loaded values, weights, bias;
  };

  const GatherScatter& p;
  const Policy& policy;
  const Columns columns;
  const typename Access::Cursor values;
  const TermReader<Access> weights, bias;

  __device__ __forceinline__ Send(const Arguments& arguments, const Lane& lane)
      : p(arguments.p),
        policy(arguments.policy),
        columns(lane, 1, p.width),
        values(p.values, columns),
        weights(p.weights, columns),
        bias(p.bias, columns) {}

  __device__ __forceinline__ State empty() const { return empty_partial<kVector>(policy); }
  __device__ __forceinline__ State merge(const State& a, const State& b) const {
    return scatter::merged(policy, a, b);
  }

  __device__ __forceinline__ void enter(uint32_t) const {}
  __device__ __forceinline__ bool needs_edge() const { return true; }
  __device__ __forceinline__ Loaded load(const Visit& visit) const {
    return {values.load(visit.other), weights.load(visit), bias.load(visit)};
  }

  __device__ __forceinline__ void fold(State& state, const Visit (&visits)[kBatch],
                                       const Loaded (&loaded)[kBatch]) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Vector factors = weights.factors(loaded[i].weights),
                   shifts = bias.widened(loaded[i].bias);
      Vector messages = Access::widened(p.values, loaded[i].values);
#pragma unroll
      for (int c = 0; c < kVector; ++c)
        messages[c] = message_of(factors[c], messages[c], shifts[c], p.relu);
      if (visits[i].exists) scatter::fold(policy, state, messages.packed(), visits[i].edge);
    }
  }

  __device__ __forceinline__ void finish(uint32_t node, const State& state) const {
    if (p.counts && blockIdx.y == 0 && threadIdx.x % kWarp == 0) p.counts[node] = state.count;
    if (!columns.exist) return;
    Vector results;
    [[maybe_unused]] Pack<uint32_t, kVector> winners;
#pragma unroll
    for (int c = 0; c < kVector; ++c) {
      const auto result = policy.finish(state.states[c], state.count);
      if constexpr (kIsExtreme) {
        results[c] = result.value, winners[c] = result.row;
      } else {
        results[c] = result;
      }
    }
    Access::store(p.output, columns(node), results);
    if (kIsExtreme && p.winners) store_pack(p.winners + columns(node), winners);
  }

 private:
  static constexpr bool kIsExtreme = std::is_same_v<Policy, Extreme<Value>>;
};

template <class Access>
struct SendBack : Summing<typename Access::Value, Access::kVector> {
  using Value = typename Access::Value;
  using State = typename Access::Vector;
  using Arguments = GatherScatterGradient;
  static constexpr bool kNeedsFarEnd = true, kClearsPadding = true;
  static constexpr int kVector = Access::kVector, kBatch = 2, kBlocks = Access::kIsGeneral ? 3 : 4;

  struct Loaded {
    typename Access::Loaded backprop, weights, bias;
    Pack<uint32_t, kVector> winners;
    uint32_t count;
  };

  const GatherScatterGradient& p;
  const Columns columns;
  const typename Access::Cursor backprops;
  const TermReader<Access> weights, bias;
  State values;

  __device__ __forceinline__ SendBack(const Arguments& p, const Lane& lane)
      : p(p),
        columns(lane, 1, p.width),
        backprops(p.backprop, columns),
        weights(p.weights, columns),
        bias(p.bias, columns) {}

  __device__ __forceinline__ void enter(uint32_t node) {
    values = columns.exist ? Access::read(p.values, columns(node)) : State{};
  }
  __device__ __forceinline__ bool needs_edge() const { return true; }
  __device__ __forceinline__ bool has_winners() const { return Access::kIsGeneral && p.winners; }
  __device__ __forceinline__ Loaded load(const Visit& visit) const {
    Loaded loaded{backprops.load(visit.other), weights.load(visit), bias.load(visit, p.relu)};
    if (has_winners()) loaded.winners = load_pack<kVector>(p.winners + columns(visit.other));
    if (p.counts) loaded.count = p.counts[visit.other];
    return loaded;
  }

  __device__ __forceinline__ void fold(State& sums, const Visit (&visits)[kBatch],
                                       const Loaded (&loaded)[kBatch]) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (!visits[i].exists || !columns.exist) continue;
      const Loaded& edge = loaded[i];
      const State factors = weights.factors(edge.weights), shifts = bias.widened(edge.bias);
      State passed = Access::widened(p.backprop, edge.backprop);
      if (p.counts) passed = passed.times(Value(1) / max_of(edge.count, 1));
#pragma unroll
      for (int c = 0; c < kVector; ++c) {
        const bool lost = has_winners() && edge.winners[c] != visits[i].edge;
        if (lost || !passes_gradient(factors[c], values[c], shifts[c], p.relu)) passed[c] = 0;
        sums[c] += product_or_zero(passed[c], factors[c]);
      }
      const int64_t at = columns(visits[i].edge);
      if (p.full_bias_grad) Access::store(p.full_bias_grad, at, passed);
      if (!p.full_weights_grad) continue;
#pragma unroll
      for (int c = 0; c < kVector; ++c) passed[c] = product_or_zero(passed[c], values[c]);
      Access::store(p.full_weights_grad, at, passed);
    }
  }

  __device__ __forceinline__ void finish(uint32_t node, const State& sums) const {
    if (columns.exist) Access::store(p.values_grad, columns(node), sums);
  }
};

bool allows_lean_access(const GatherScatter& p) {
  return p.width > 0 && p.weights.repeats == 1 && p.bias.repeats == 1 && !p.reducer.is_extreme();
}

// A few lanes share the repeats of each element.
template <class Value>
__global__ void differentiate_term(const __grid_constant__ GatherScatterGradient p,
                                   const __grid_constant__ TermGradient sums, Array destination,
                                   int lane_bits) {
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const int64_t at = thread_index() >> lane_bits;
  const bool exists = at < sums.rows * sums.columns;
  Value sum = exists ? sums.sum<Value, Value>(p, at, lane, lanes) : 0;
  for (int step = 1; step < lanes; step *= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  if (exists && lane == 0) destination.set(at, sum);
}

// `walk_with(access, walk, plan)` runs the pass, unless atomics do.
template <class Problem, class WalkWith>
void send(const Problem& p, const Walk& walk, const SendingBuffers& buffers, Checking& checking,
          Stream stream, WalkWith walk_with) {
  if (buffers.atomics) return send_by_atomics(p, *buffers.atomics, checking.hand_over(), stream);
  if (buffers.sort) run_on_cuda(buffers.sort->problem, buffers.sort->scratch, stream);
  const CudaWalkPlan plan(p, lanes_for(p));
  visit_access(p.dtype, plan.lanes, allows_lean_access(p),
               [&](auto access) { walk_with(access, buffers.grouped(walk), plan); });
}

}  // namespace

void run_on_cuda(const GatherScatter& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const SendingBuffers buffers(arena, p, Device::cuda);
  Checking checking(p.checks, stream);
  send(p, p.by_target, buffers, checking, stream,
       [&]<class Access>(Access, const Walk& walk, const CudaWalkPlan& plan) {
         using Value = typename Access::Value;
         const auto by = [&]<class Policy>(const Policy& policy) {
           walk_edges<Send<Access, Policy>>(walk, plan, plan.lanes, buffers.walk->slots,
                                            {p, policy}, {}, stream);
         };
         if constexpr (Access::kIsGeneral) {
           if (p.reducer.is_extreme()) return by(Extreme<Value>::of(p.reducer.reduce));
         }
         visit_adding_policy<Value, Value>(p.reducer, by);
       });
  checking.finish();
}

void run_on_cuda(const GatherScatterGradient& p, void* scratch, Stream stream) {
  Arena arena(scratch);
  const GatherScatterBuffers buffers(arena, p, Device::cuda);
  Checking checking(p.checks, stream);
  send(p, p.by_source, buffers.sending, checking, stream,
       [&]<class Access>(Access, const Walk& walk, const CudaWalkPlan& plan) {
         walk_edges<SendBack<Access>>(walk, plan, plan.lanes, buffers.sending.walk->slots, p,
                                      p.padded_rows(), stream);
       });
  for (const auto& term : buffers.terms) {
    const TermGradient& sums = term.sums;
    const int lane_bits = min_of(ceil_log2(sums.term_in(p).repeats / 4), 5);
    launch(p.dtype == DType::f64 ? differentiate_term<double> : differentiate_term<float>,
           grid_for(sums.rows * sums.columns << lane_bits), stream, p, sums, term.destination(),
           lane_bits);
    add_rows(term.shares, sums.gradient, stream);
  }
  checking.finish();
}

}  // namespace fastops::graph
