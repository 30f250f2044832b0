// The programs of attention. An additive score is GATv2's, with one feature and a factor of 1.
#pragma once

#include "core/strategy.h"
#include "graph/cpu/walk.h"

HWY_BEFORE_NAMESPACE();
namespace fastops::graph::FASTOPS_TARGET {

// Adds up what `fold(sums, load)` gives for each vector of `count` elements.
template <class Value, class Fold>
HWY_INLINE Value sum_vectors(int64_t count, Fold fold) {
  const hn::CappedTag<Value, 8> d;
  constexpr int kLanes = hn::MaxLanes(d);
  auto sums = hn::Zero(d);
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    sums = fold(sums, [&](const Value* row) HWY_ATTR { return hn::LoadU(d, row + at); });
  }
  if (at < count) {
    sums =
        fold(sums, [&](const Value* row) HWY_ATTR { return hn::LoadN(d, row + at, count - at); });
  }
  return hn::ReduceSum(d, sums);
}

template <class Value>
HWY_INLINE Value dot(const Value* left, const Value* right, int64_t count) {
  return sum_vectors<Value>(count, [&](auto sums, auto load) HWY_ATTR {
    return hn::MulAdd(load(left), load(right), sums);
  });
}

template <class Value>
class Scorer {
 public:
  Scorer(const Attention& p, Value* buffer)
      : p_(p),
        attention_(p.attention ? read_run(p.attention, 0, p.heads * p.depth, buffer) : nullptr) {}

  // `query` and `key` are whole rows. Not inlined, so that both passes round alike.
  HWY_NOINLINE Value score(const Value* query, const Value* key, int64_t edge, int64_t head) const {
    const Scoring& scoring = p_.scoring;
    const int64_t start = head * p_.depth;
    const Value bias = p_.bias ? p_.bias.get<Value>(edge * p_.heads + head) : 0;
    if (is_left_out(bias)) return bias;
    query += start, key += start;
    if (scoring.score == Score::dot) {
      return dot(query, key, p_.depth) * scoring.scale.as<Value>() + bias;
    }
    if (scoring.score == Score::additive) {
      return scoring.slope_at(*query + *key) * (*query + *key) + bias;
    }
    return bias + sum_vectors<Value>(p_.depth, [&](auto sums, auto load) HWY_ATTR {
             const auto sum = hn::Add(load(query), load(key));
             const hn::DFromV<decltype(sums)> d;
             const auto leaked = hn::Mul(sum, hn::Set(d, scoring.negative_slope.as<Value>()));
             return hn::MulAdd(load(attention_ + start),
                               hn::IfThenElse(hn::Gt(sum, hn::Zero(d)), sum, leaked), sums);
           });
  }

  Value weight(int64_t edge, int64_t head) const {
    return p_.weights ? p_.weights.get<Value>(edge * p_.heads + head) : 1;
  }

  // Adds `factor` times the score's derivative in `own`, less its constant factors, to a head.
  HWY_INLINE void add_derivative(Value* sums, Value factor, const Value* own, const Value* other,
                                 int64_t head) const {
    if (factor == 0) return;
    const int64_t start = head * p_.depth, end = start + p_.depth;
    const Scoring scoring = p_.scoring;
    if (scoring.score == Score::dot)
      return add_scaled(sums + start, factor, other + start, p_.depth);
    for (int64_t i = start; i < end; ++i) sums[i] += factor * scoring.slope_at(own[i] + other[i]);
  }

  // Writes a query's or a key's gradient from those sums, and its `terms` for `attention`.
  void write_gradient(const Array& gradient, const Array& own, int64_t node, Value* sums,
                      Value* terms, Value* buffer) const {
    const int64_t size = p_.heads * p_.depth;
    if (attention_) {
      const Value* row = read_run(own, node * size, size, buffer);
      for (int64_t i = 0; i < size; ++i) {
        terms[node * size + i] = product_or_zero(sums[i], row[i]);
        sums[i] *= attention_[i];
      }
    }
    write_run(gradient, node * size, size, sums);
  }

 private:
  const Attention& p_;
  const Value* attention_;
};

// The state is the sums of the values, and then a Softmax for each head.
template <class Value>
class Attend {
 public:
  Attend(const Attention& p, WorkRows<Value> rows)
      : p_(p),
        rows_(rows),
        scorer_(p, rows[0]),
        keys_(p.heads * p.depth),
        values_(p.heads * p.width) {}

  void empty(char* state) const {
    std::fill_n(sums(state), values_, 0);
    std::fill_n(softmaxes(state), p_.heads, Softmax<Value>{});
  }
  void enter(int64_t node) { query_ = read_run(p_.query, node * keys_, keys_, rows_[1]); }
  void prefetch(const Edge& edge) const {
    prefetch_row(p_.key, edge.other, keys_), prefetch_row(p_.value, edge.other, values_);
  }

  HWY_INLINE void fold(char* state, const Edge& edge) const {
    const Value* key = read_run(p_.key, edge.other * keys_, keys_, rows_[2]);
    const Value* value = read_run(p_.value, edge.other * values_, values_, rows_[3]);
    for (int64_t head = 0; head < p_.heads; ++head) {
      const Value score = scorer_.score(query_, key, edge.id, head);
      if (is_left_out(score)) continue;
      const Value share = raised(state, head, score).share_of(score);
      softmaxes(state)[head].total += share;
      add_scaled(sums(state, head), share * scorer_.weight(edge.id, head), value + head * p_.width,
                 p_.width);
    }
  }

  void merge(char* state, char* later) const {
    for (int64_t head = 0; head < p_.heads; ++head) {
      const Softmax<Value>& other = softmaxes(later)[head];
      const Value share = raised(state, head, other.largest).share_of(other.largest);
      softmaxes(state)[head].total += share * other.total;
      add_scaled(sums(state, head), share, sums(later, head), p_.width);
    }
  }

  void finish(int64_t node, char* state) const {
    for (int64_t head = 0; head < p_.heads; ++head) {
      scale(state, head, softmaxes(state)[head].inverse());
    }
    write_run(p_.output, node * values_, values_, sums(state));
    if (p_.residuals) {
      for (int64_t i = 0; i < values_; ++i) sums(state)[i] = residual_of(sums(state)[i], p_.dtype);
      write_run(p_.residuals, node * values_, values_, sums(state));
    }
    std::copy_n(softmaxes(state), p_.heads,
                static_cast<Softmax<Value>*>(p_.normalisers) + node * p_.heads);
  }

 private:
  Value* sums(char* state, int64_t head = 0) const {
    return reinterpret_cast<Value*>(state) + head * p_.width;
  }
  Softmax<Value>* softmaxes(char* state) const {
    return reinterpret_cast<Softmax<Value>*>(sums(state) + values_);
  }
  HWY_INLINE void scale(char* state, int64_t head, Value factor) const {
    Value* row = sums(state, head);
    for (int64_t i = 0, width = p_.width; i < width; ++i) row[i] *= factor;
  }
  HWY_INLINE const Softmax<Value>& raised(char* state, int64_t head, Value score) const {
    Softmax<Value>& softmax = softmaxes(state)[head];
    if (const Value factor = softmax.raise_to(score); factor != 1) scale(state, head, factor);
    return softmax;
  }

  const Attention& p_;
  const WorkRows<Value> rows_;
  const Scorer<Value> scorer_;
  const int64_t keys_, values_;  // in a row
  const Value* query_ = nullptr;
};

template <class Value>
void record_targets(const AttentionGradient& p, TargetRecord<Value>* records,
                    const Threads& threads) {
  constexpr int kRun = 256;
  const auto* softmaxes = static_cast<const Softmax<Value>*>(p.normalisers);
  const int64_t grain = part_size(1 << 17, 8) / (p.width + 16);
  parallel_ranges(
      threads, p.by_target.nodes * p.heads, grain, [&](int64_t at, int64_t end) HWY_ATTR {
        Value first[kRun], second[kRun];
        for (; at < end; ++at) {
          Value mean = 0;
          for (int64_t column = 0; column < p.width; column += kRun) {
            const int64_t start = at * p.width + column, count = min_of(p.width - column, kRun);
            const Value* backprop = read_run(p.backprop, start, count, first);
            mean += dot(backprop, read_run(p.output, start, count, second), count);
            if (p.residuals)
              mean += dot(backprop, read_run(p.residuals, start, count, second), count);
          }
          records[at] = {softmaxes[at].largest, softmaxes[at].inverse(), mean};
        }
      });
}

// By source. The state is the sums for the gradients of the value, and then of the key.
template <class Value>
class DifferentiateSources : public Summing<Value> {
 public:
  DifferentiateSources(const AttentionGradient& p, const AttentionBuffers& buffers,
                       WorkRows<Value> rows)
      : Summing<Value>{p.heads * (p.width + p.depth)},
        p_(p),
        buffers_(buffers),
        rows_(rows),
        scorer_(p, rows[0]),
        keys_(p.heads * p.depth),
        values_(p.heads * p.width) {}

  void enter(int64_t node) {
    key_ = read_run(p_.key, node * keys_, keys_, rows_[1]);
    value_ = read_run(p_.value, node * values_, values_, rows_[2]);
  }
  void prefetch(const Edge& edge) const {
    prefetch_row(p_.query, edge.other, keys_), prefetch_row(p_.backprop, edge.other, values_);
    __builtin_prefetch(records(edge));
    __builtin_prefetch(static_cast<Value*>(buffers_.of_edges) + edge.id * p_.heads);
  }

  HWY_INLINE void fold(char* state, const Edge& edge) const {
    const Value* query = read_run(p_.query, edge.other * keys_, keys_, rows_[3]);
    const Value* backprop = read_run(p_.backprop, edge.other * values_, values_, rows_[4]);
    Value* sums = this->sums(state);
    for (int64_t head = 0; head < p_.heads; ++head) {
      const TargetRecord<Value>& target = records(edge)[head];
      const int64_t start = head * p_.width, at = edge.id * p_.heads + head;
      const Value score = scorer_.score(query, key_, edge.id, head);
      const bool counts = !is_left_out(score);
      const Value probability = target.probability_of(score);
      const Value weight = scorer_.weight(edge.id, head);
      const Value gain = counts ? dot(backprop + start, value_ + start, p_.width) : 0;
      const Value of_score = counts ? probability * (weight * gain - target.mean) : 0;
      const Value factor = of_score * p_.scoring.scale.as<Value>();
      if (counts) add_scaled(sums + start, probability * weight, backprop + start, p_.width);
      scorer_.add_derivative(sums + values_, factor, key_, query, head);
      static_cast<Value*>(buffers_.of_edges)[at] = factor;
      if (p_.weights_grad) p_.weights_grad.set(at, probability * gain);
      if (p_.bias_grad) p_.bias_grad.set(at, of_score);
    }
  }

  void finish(int64_t node, char* state) const {
    Value* terms = buffers_.attention_terms.matrix.as<Value>();
    write_run(p_.value_grad, node * values_, values_, this->sums(state));
    scorer_.write_gradient(p_.key_grad, p_.key, node, this->sums(state) + values_,
                           terms ? terms + p_.by_target.nodes * keys_ : nullptr, rows_[3]);
  }

 private:
  const TargetRecord<Value>* records(const Edge& edge) const {
    return static_cast<const TargetRecord<Value>*>(buffers_.records) + edge.other * p_.heads;
  }

  const AttentionGradient& p_;
  const AttentionBuffers& buffers_;
  const WorkRows<Value> rows_;
  const Scorer<Value> scorer_;
  const int64_t keys_, values_;
  const Value *key_ = nullptr, *value_ = nullptr;
};

// By target.
template <class Value>
class DifferentiateQueries : public Summing<Value> {
 public:
  DifferentiateQueries(const AttentionGradient& p, const AttentionBuffers& buffers,
                       WorkRows<Value> rows)
      : Summing<Value>{p.heads * p.depth},
        p_(p),
        buffers_(buffers),
        rows_(rows),
        scorer_(p, rows[0]) {}

  void enter(int64_t node) { query_ = read_run(p_.query, node * this->size, this->size, rows_[1]); }
  void prefetch(const Edge& edge) const {
    prefetch_row(p_.key, edge.other, this->size), __builtin_prefetch(factors(edge));
  }
  HWY_INLINE void fold(char* state, const Edge& edge) const {
    const Value* key = read_run(p_.key, edge.other * this->size, this->size, rows_[2]);
    for (int64_t head = 0; head < p_.heads; ++head) {
      scorer_.add_derivative(this->sums(state), factors(edge)[head], query_, key, head);
    }
  }
  void finish(int64_t node, char* state) const {
    scorer_.write_gradient(p_.query_grad, p_.query, node, this->sums(state),
                           buffers_.attention_terms.matrix.as<Value>(), rows_[2]);
  }

 private:
  const Value* factors(const Edge& edge) const {
    return static_cast<const Value*>(buffers_.of_edges) + edge.id * p_.heads;
  }

  const AttentionGradient& p_;
  const AttentionBuffers& buffers_;
  const WorkRows<Value> rows_;
  const Scorer<Value> scorer_;
  const Value* query_ = nullptr;
};

}  // namespace fastops::graph::FASTOPS_TARGET
HWY_AFTER_NAMESPACE();
