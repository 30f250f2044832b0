// Writes a custom call into an XLA program.
#pragma once

#include "adapter.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla_call.h"

namespace fastops::binding {

// An MLIR dictionary. Every string is ours, or checked by a shape rule, so none needs escaping.
inline std::string dictionary(const Call::Named<Call::Attribute>& attributes) {
  std::string entries;
  for (const auto& [name, value] : attributes) {
    const auto* text = std::get_if<std::string>(&value);
    entries += concat(entries.empty() ? "" : ", ", name, " = ",
                      text ? concat('"', *text, '"') : concat(std::get<int64_t>(value), " : i64"));
  }
  return "{" + entries + "}";
}

template <class Value>
Value value_of(absl::StatusOr<Value> result) {
  throw_if_failed(result.status());
  return *std::move(result);
}

struct CustomCall {
  const char* target;
  std::string config;
  std::vector<xla::Shape> operand_shapes, result_shapes;

  xla::XlaOp emit(xla::XlaBuilder* builder, const std::vector<xla::XlaOp>& operands) const {
    // A check must run even if the results are empty, which XLA would replace by constants.
    const bool has_side_effect = std::string_view(target) == kWaitingTarget;
    return xla::CustomCallWithLayout(
        builder, target, operands, xla::ShapeUtil::MakeTupleShape(result_shapes), operand_shapes,
        config, has_side_effect, {}, nullptr, xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
  }

  // A branch of a conditional, which takes a tuple and gives the first `outputs` results.
  xla::XlaComputation as_branch(xla::XlaBuilder* outer, int outputs) const {
    const auto builder = outer->CreateSubBuilder(target);
    const xla::XlaOp tuple = xla::Parameter(
        builder.get(), 0, xla::ShapeUtil::MakeTupleShape(operand_shapes), "operands");
    const xla::XlaOp results = emit(builder.get(), elements(tuple, operand_shapes.size()));
    return value_of(builder->Build(xla::Tuple(builder.get(), elements(results, outputs))));
  }

  static std::vector<xla::XlaOp> elements(xla::XlaOp tuple, int count) {
    std::vector<xla::XlaOp> list;
    for (int i = 0; i < count; ++i) list.push_back(xla::GetTupleElement(tuple, i));
    return list;
  }
};

}  // namespace fastops::binding
