// The compile-time half of the XLA adapter: lowers any described op to a custom call.
#include "adapter.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/core/util/determinism.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla_call.h"

namespace fastops::binding {
namespace {

xla::Shape row_major(xla::PrimitiveType type, const Shape& shape) {
  return xla::ShapeUtil::MakeShapeWithDescendingLayout(type, shape.dims);
}

// There is no data yet, but the scratch must be planned as it will be when there is.
Tensor stand_in(tf::DataType type, const Shape& shape) {
  alignas(kAlignment) static char never_read;
  return {shape.elements() ? &never_read : nullptr, from_tf(type), shape};
}

// An MLIR dictionary. The shape rule has checked every string, so none needs escaping.
std::string backend_config(const Node& node, const Call& call) {
  auto attributes = call.attributes;
  attributes[kOpAttribute] = node.op->name;
  attributes[kDeterministicAttribute] = int64_t{call.deterministic};
  for (const Argument& input : node.op->inputs) {
    if (input.kind != Argument::optional) continue;
    attributes[count_attribute(input)] = int64_t{call.has(input.name.c_str())};
  }
  std::string entries;
  for (const auto& [name, value] : attributes) {
    const auto* text = std::get_if<std::string>(&value);
    entries += concat(entries.empty() ? "" : ", ", name, " = ",
                      text ? concat('"', *text, '"') : concat(std::get<int64_t>(value), " : i64"));
  }
  return "{" + entries + "}";
}

class XlaKernel : public tf::XlaOpKernel {
 public:
  explicit XlaKernel(tf::OpKernelConstruction* context)
      : XlaOpKernel(context),
        device_(context->device_type() == tf::DeviceType(tf::DEVICE_GPU_XLA_JIT) ? Device::cuda
                                                                                 : Device::cpu) {
    OP_REQUIRES_OK(context, guarded([&] { node_ = Node(find_op(def().op()), context); }));
  }

  void Compile(tf::XlaOpKernelContext* context) override {
    OP_REQUIRES_OK(context, guarded([&] { lower(context); }));
  }

 private:
  int64_t constant_size(tf::XlaOpKernelContext* context, int i) const {
    const std::string& name = node_.inputs[i]->name;
    int64_t value;
    const absl::Status status = context->ConstantInputAsIntScalar(i, &value);
    require(status.ok(), "under XLA, ", name,
            " must be a scalar that follows from shapes or constants: ", status.message());
    return size_value(*node_.inputs[i], tf::Tensor(value));
  }

  void lower(tf::XlaOpKernelContext* context) const {
    require(device_ == Device::cpu || node_.op->cuda,
            "tf-fastops was built without CUDA, so XLA cannot run it on a GPU. ", kReinstall,
            " without FASTOPS_CUDA=OFF");
    std::vector<xla::XlaOp> operands;
    std::vector<xla::Shape> operand_shapes, result_shapes;
    Call call = node_.call(
        [&](int i) { return constant_size(context, i); },
        [&](int i) {
          const auto xla_shape = context->InputXlaShape(i);
          throw_if_failed(xla_shape.status());
          require(xla_shape->is_static(), "under XLA, the shape of ", node_.inputs[i]->name,
                  " must not depend on data; pad it to a fixed size (an index pads with -1)");
          const Shape shape = from_tf(context->InputShape(i));
          operands.push_back(context->Input(i));
          operand_shapes.push_back(row_major(context->input_xla_type(i), shape));
          return stand_in(context->input_type(i), shape);
        });
    call.deterministic = tf::OpDeterminismRequired();

    const Shapes shapes = node_.op->output_shapes(call);
    for (int i = 0; i < context->num_outputs(); ++i) {
      const std::string& name = node_.outputs[i]->name;
      call.outputs[name] = stand_in(context->expected_output_dtype(i), shapes.at(name));
      result_shapes.push_back(row_major(context->output_xla_type(i), shapes.at(name)));
    }
    result_shapes.push_back(row_major(xla::U8, {node_.op->scratch_bytes(call, device_)}));

    const xla::XlaOp results = xla::CustomCallWithLayout(
        context->builder(), kXlaTarget, operands, xla::ShapeUtil::MakeTupleShape(result_shapes),
        operand_shapes, backend_config(node_, call), /*has_side_effect=*/false, {}, nullptr,
        xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    for (int i = 0; i < context->num_outputs(); ++i) {
      context->SetOutput(i, xla::GetTupleElement(results, i));
    }
  }

  Device device_;
  Node node_;
};

tf::OpKernel* make_kernel(tf::OpKernelConstruction* context) { return new XlaKernel(context); }

}  // namespace

void register_xla_kernels(const OpDescription& op) {
  auto builder = tf::XlaOpRegistrationBuilder::Name(op.name);
  for (const Argument& input : op.inputs) {
    if (input.kind == Argument::size) builder.CompileTimeConstantInput(input.name);
  }
  tf::XlaOpRegistrar{builder.Build(make_kernel)};
  // XLA reads its own registry only once, which may have happened before this library loaded.
  for (const char* device : {tf::DEVICE_CPU_XLA_JIT, tf::DEVICE_GPU_XLA_JIT}) {
    tf::kernel_factory::OpKernelRegistrar(
        tf::KernelDefBuilder(op.name.c_str()).Device(device).Priority(1).Build(), op.name,
        make_kernel);
  }
}

}  // namespace fastops::binding
