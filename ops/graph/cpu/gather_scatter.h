// The programs of messages with edge terms.
#pragma once

#include "graph/cpu/walk.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::graph::FASTOPS_TARGET {

// Gives an edge's term for every column of its message.
template <class Value>
class TermReader {
 public:
  TermReader(const EdgeTerm& term, int64_t width, Value absent, Value* buffer)
      : term_(term), width_(width), buffer_(buffer) {
    if (!term.values) std::fill_n(buffer, width, absent);
  }

  void prefetch(const Edge& edge) const {
    if (term_.per_edge) prefetch_row(term_.values, edge.id, term_.columns);
  }

  HWY_INLINE const Value* operator()(const Edge& edge) const {
    if (!term_.values) return buffer_;
    const int64_t row = term_.row_of(edge.id);
    if (term_.repeats == 1) return read_run(term_.values, row, width_, buffer_);
    for (int64_t column = 0; column < width_; column += term_.run) {
      const int64_t at = row + term_.own_column(column);
      Value* run = buffer_ + column;
      if (!term_.contiguous) {
        std::fill_n(run, term_.run, term_.values.get<Value>(at));
      } else if (const Value* read = read_run(term_.values, at, term_.run, run); read != run) {
        std::copy_n(read, term_.run, run);
      }
    }
    return buffer_;
  }

 private:
  const EdgeTerm& term_;
  const int64_t width_;
  Value* const buffer_;
};

// The state is the policy's for each column, and then the count.
template <class Policy>
class Send {
 public:
  using Value = typename Policy::Value;
  using State = typename Policy::State;

  Send(const GatherScatter& p, const Policy& policy, WorkRows<Value> rows)
      : p_(p),
        policy_(policy),
        rows_(rows),
        weights_(p.weights, p.width, 1, rows[0]),
        bias_(p.bias, p.width, 0, rows[1]) {}

  void empty(char* state) const {
    std::fill_n(columns(state), p_.width, policy_.empty());
    count(state) = 0;
  }
  void enter(int64_t) const {}
  void prefetch(const Edge& edge) const {
    prefetch_row(p_.values, edge.other, p_.width), weights_.prefetch(edge), bias_.prefetch(edge);
  }

  HWY_INLINE void fold(char* state, const Edge edge) const {
    const int64_t width = p_.width;
    const bool relu = p_.relu;
    const Policy policy = policy_;
    const Value *values = read_run(p_.values, edge.other * width, width, rows_[2]),
                *weights = weights_(edge), *bias = bias_(edge);
    State* HWY_RESTRICT states = columns(state);
    for (int64_t i = 0; i < width; ++i) {
      states[i] =
          policy.fold(states[i], 0, message_of(weights[i], values[i], bias[i], relu), edge.id);
    }
    ++count(state);
  }

  void merge(char* state, char* later) const {
    for (int64_t i = 0; i < p_.width; ++i) {
      columns(state)[i] =
          policy_.merge(columns(state)[i], count(state), columns(later)[i], count(later));
    }
    count(state) += count(later);
  }

  void finish(int64_t node, char* state) const {
    const int64_t width = p_.width;
    const uint32_t edges = count(state);
    const Policy policy = policy_;
    Value* results = staging(p_.output, node * width, rows_[2]);
    for (int64_t i = 0; i < width; ++i) {
      const auto result = policy.finish(columns(state)[i], edges);
      if constexpr (std::is_same_v<Policy, Extreme<Value>>) {
        results[i] = result.value;
        if (p_.winners) p_.winners[node * width + i] = result.row;
      } else {
        results[i] = result;
      }
    }
    write_run(p_.output, node * width, width, results);
    if (p_.counts) p_.counts[node] = edges;
  }

 private:
  static State* columns(char* state) { return reinterpret_cast<State*>(state); }
  uint32_t& count(char* state) const {
    return *reinterpret_cast<uint32_t*>(columns(state) + p_.width);
  }

  const GatherScatter& p_;
  const Policy policy_;
  const WorkRows<Value> rows_;
  const TermReader<Value> weights_, bias_;
};

// By source.
template <class Value>
class SendBack : public Summing<Value> {
 public:
  SendBack(const GatherScatterGradient& p, WorkRows<Value> rows)
      : Summing<Value>{p.width},
        p_(p),
        rows_(rows),
        weights_(p.weights, p.width, 1, rows[0]),
        bias_(p.bias, p.width, 0, rows[1]) {}

  void enter(int64_t node) { values_ = read_run(p_.values, node * p_.width, p_.width, rows_[2]); }
  void prefetch(const Edge& edge) const {
    prefetch_row(p_.backprop, edge.other, p_.width), weights_.prefetch(edge);
    if (p_.relu) bias_.prefetch(edge);
  }

  HWY_INLINE void fold(char* state, const Edge edge) const {
    const int64_t width = p_.width, at = edge.id * width;
    const bool relu = p_.relu;
    // Only the activation needs the bias.
    const Value *backprop = read_run(p_.backprop, edge.other * width, width, rows_[3]),
                *values = values_, *weights = weights_(edge), *bias = relu ? bias_(edge) : weights;
    const Value share = p_.counts ? Value(1) / max_of(p_.counts[edge.other], 1) : 1;
    const Array bias_grad = p_.full_bias_grad, weights_grad = p_.full_weights_grad;
    Value* HWY_RESTRICT passed = bias_grad ? staging(bias_grad, at, rows_[4]) : rows_[4];
    for (int64_t i = 0; i < width; ++i) {
      passed[i] =
          pick(passes_gradient(weights[i], values[i], bias[i], relu), backprop[i] * share, 0);
    }
    if (p_.winners) {
      const uint32_t* winners = p_.winners + edge.other * width;
      for (int64_t i = 0; i < width; ++i) passed[i] = pick(winners[i] == edge.id, passed[i], 0);
    }
    Value* HWY_RESTRICT sums = this->sums(state);
    for (int64_t i = 0; i < width; ++i) sums[i] += product_or_zero(passed[i], weights[i]);
    if (bias_grad) write_run(bias_grad, at, width, passed);
    if (!weights_grad) return;
    Value* HWY_RESTRICT products = staging(weights_grad, at, rows_[5]);
    for (int64_t i = 0; i < width; ++i) products[i] = product_or_zero(passed[i], values[i]);
    write_run(weights_grad, at, width, products);
  }

  void finish(int64_t node, char* state) const {
    write_run(p_.values_grad, node * p_.width, p_.width, this->sums(state));
  }

 private:
  const GatherScatterGradient& p_;
  const WorkRows<Value> rows_;
  const TermReader<Value> weights_, bias_;
  const Value* values_ = nullptr;
};

}  // namespace fastops::graph::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
