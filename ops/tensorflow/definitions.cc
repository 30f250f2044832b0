// Turns op descriptions into TensorFlow's op definitions, and registers everything at load time.
#include "adapter.h"
#include "registry.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace fastops::binding {
namespace {

using tf::shape_inference::InferenceContext;

std::string declaration(const Argument& argument) {
  const std::string count =
      argument.kind == Argument::optional ? count_attribute(argument) + " * " : "";
  return argument.name + ": " + count + argument.type;
}

Shape static_shape(InferenceContext* context, int input) {
  const auto handle = context->input(input);
  if (!context->RankKnown(handle)) return Shape::unranked();
  Shape shape;
  for (int axis = 0; axis < context->Rank(handle); ++axis) {
    const auto dim = context->Dim(handle, axis);
    shape.dims.push_back(context->ValueKnown(dim) ? context->Value(dim) : kUnknown);
  }
  return shape;
}

DType static_dtype(const InferenceContext* context, const Argument& argument) {
  tf::DataType type;
  if (!tf::DataTypeFromString(argument.type, &type)) {
    throw_if_failed(context->GetAttr(argument.type, &type));
  }
  return from_tf(type);
}

void infer_shapes(const OpDescription& op, InferenceContext* context) {
  const Node node(op, context);
  const Shapes shapes = op.output_shapes(node.call(
      [&](int i) {
        const tf::Tensor* constant = context->input_tensor(i);
        return constant ? size_value(*node.inputs[i], *constant) : kUnknown;
      },
      [&](int i) {
        return Tensor{nullptr, static_dtype(context, *node.inputs[i]), static_shape(context, i)};
      }));
  for (int i = 0; i < context->num_outputs(); ++i) {
    const Shape& shape = shapes.at(node.outputs[i]->name);
    std::vector<tf::shape_inference::DimensionHandle> dims;
    for (int64_t size : shape.dims) {
      dims.push_back(known(size) ? context->MakeDim(size) : context->UnknownDim());
    }
    context->set_output(i, shape.ranked ? context->MakeShape(dims) : context->UnknownShape());
  }
}

[[maybe_unused]] const bool registered = [] {
  if (!claim_registration()) return false;
  for (const OpDescription& op : all_ops()) {
    register_definition(op);
    register_kernels(op);
    register_xla_kernels(op);
  }
  register_xla_handlers();
  return true;
}();

}  // namespace

const OpDescription& find_op(std::string_view name) {
  for (const OpDescription& op : all_ops()) {
    if (op.name == name) return op;
  }
  reject("there is no op called ", name);
}

DType from_tf(tf::DataType type) {
  // In the order of DType.
  constexpr tf::DataType kTypes[] = {tf::DT_HALF,  tf::DT_BFLOAT16, tf::DT_FLOAT,  tf::DT_DOUBLE,
                                     tf::DT_INT32, tf::DT_INT64,    tf::DT_UINT32, tf::DT_UINT16,
                                     tf::DT_UINT8, tf::DT_INT8};
  if (const auto dtype = find_dtype(kTypes, type)) return *dtype;
  reject("tensors of type ", tf::DataTypeString(type), " are not supported");
}

Shape from_tf(const tf::TensorShape& shape) {
  Shape result;
  result.dims.reserve(shape.dims());
  for (int axis = 0; axis < shape.dims(); ++axis) result.dims.push_back(shape.dim_size(axis));
  return result;
}

int64_t size_value(const Argument& argument, const tf::Tensor& tensor) {
  require(tensor.dims() == 0, argument.name, " has shape ", from_tf(tensor.shape()),
          "; it must be a scalar");
  const int64_t value =
      tensor.dtype() == tf::DT_INT32 ? tensor.scalar<int32_t>()() : tensor.scalar<int64_t>()();
  require(value >= 0, argument.name, " is ", value, "; it must be at least 0");
  return value;
}

void register_definition(const OpDescription& op) {
  tf::OpDefBuilder builder(op.name);
  for (const std::string& attribute : op.attributes) builder.Attr(attribute);
  for (const Argument& input : op.inputs) {
    builder.Input(declaration(input));
    if (input.kind != Argument::optional || !input.counted_with.empty()) continue;
    builder.Attr(count_attribute(input) + ": int >= 0 = 0");
  }
  for (const Argument& output : op.outputs) builder.Output(declaration(output));
  builder.SetShapeFn(
      [&op](InferenceContext* context) { return guarded([&] { infer_shapes(op, context); }); });
  tf::OpRegistry::Global()->Register(
      [builder](tf::OpRegistrationData* data) { return builder.Finalize(data); });
}

}  // namespace fastops::binding
