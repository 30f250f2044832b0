// Gives an op the fixed sizes that it needs, where XLA has dynamic ones.
#pragma once

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "xla_call.h"
#include "xla_emit.h"

namespace fastops::binding {

// A custom call needs static sizes, but of some XLA knows only a bound. Those of `boolean_mask`
// depend on data. Those that a `cond` keeps for its gradient do not: they always equal their bound,
// but look the same. So the op is planned for the bounds, and raises at run time if one is missed.
class FixedSizes {
 public:
  explicit FixedSizes(tf::XlaOpKernelContext* context) : context_(context) {}

  xla::XlaOp tensor(int i, const Argument& argument) {
    const xla::Shape shape = value_of(context_->InputXlaShape(i));
    xla::XlaOp operand = context_->Input(i);
    if (shape.is_static()) return operand;
    note_bounded(
        concat("the shape of ", argument.name,
               " must not depend on data; pad it to a fixed size (an index pads with -1)"));
    for (size_t axis = 0; axis < shape.dimensions().size(); ++axis) {
      if (!shape.is_dynamic_dimension(axis)) continue;
      expect(xla::GetDimensionSize(context_->Input(i), axis), shape.dimensions(axis));
      operand = xla::RemoveDynamicDimension(operand, axis);
    }
    return operand;
  }

  int64_t size(int i, const Argument& argument) {
    int64_t value;
    if (!context_->ConstantInputAsIntScalar(i, &value).ok()) {
      note_bounded(
          concat(argument.name, " must be a scalar that follows from shapes or constants"));
      const absl::Status status =
          context_->ConstantInputAsIntScalar(i, &value, xla::ValueInferenceMode::kUpperBound);
      require(status.ok(), status.message());
      expect(context_->Input(i), value);
    }
    return size_value(argument, tf::Tensor(value));
  }

  // What to say if a bound is missed. Empty if every size is exact.
  const std::string& complaint() const { return complaint_; }

  xla::XlaOp emit(const CustomCall& call, const std::vector<xla::XlaOp>& operands) const {
    xla::XlaBuilder* builder = context_->builder();
    if (complaint_.empty()) return call.emit(builder, operands);
    const CustomCall refusal{
        kRefusalTarget, dictionary({{kMessageAttribute, complaint_}}), {}, call.result_shapes};
    const int outputs = context_->num_outputs();
    return xla::Conditional(at_bounds_, xla::Tuple(builder, operands),
                            call.as_branch(builder, outputs), xla::Tuple(builder, {}),
                            refusal.as_branch(builder, outputs));
  }

 private:
  void note_bounded(const std::string& rule) {
    if (complaint_.empty()) complaint_ = "under XLA, " + rule;
    // On this code, and no other, a cluster that TensorFlow chose to compile runs without XLA.
    if (context_->op_kernel().def().attr().count("_XlaAlreadyClustered")) {
      throw absl::UnimplementedError(complaint_);
    }
  }

  void expect(xla::XlaOp size, int64_t bound) {
    const xla::XlaOp equal = xla::Eq(xla::ConvertElementType(size, xla::S64),
                                     xla::ConstantR0<int64_t>(context_->builder(), bound));
    at_bounds_ = at_bounds_.valid() ? xla::And(at_bounds_, equal) : equal;
  }

  tf::XlaOpKernelContext* context_;
  std::string complaint_;
  xla::XlaOp at_bounds_;
};

}  // namespace fastops::binding
