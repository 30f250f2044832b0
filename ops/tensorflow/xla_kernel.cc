// The compile-time half of the XLA adapter: lowers any described op to a custom call.
#include "adapter.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/core/util/determinism.h"
#include "xla_call.h"
#include "xla_emit.h"
#include "xla_sizes.h"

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

int64_t presence_bits(const std::vector<Argument>& arguments, const Call::Named<Tensor>& tensors) {
  int64_t bits = 0;
  for (size_t i = 0; i < arguments.size(); ++i) bits |= tensors.count(arguments[i].name) << i;
  return bits;
}

std::string backend_config(const OpDescription& op, const Call& call) {
  auto attributes = call.attributes;
  attributes[kOpAttribute] = op.name;
  attributes[kDeterministicAttribute] = int64_t{call.deterministic};
  attributes[kInputsAttribute] = presence_bits(op.inputs, call.inputs);
  attributes[kOutputsAttribute] = presence_bits(op.outputs, call.outputs);
  return dictionary(attributes);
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
  void lower(tf::XlaOpKernelContext* context) const {
    require(device_ == Device::cpu || node_.op->cuda,
            "tf-fastops was built without CUDA, so XLA cannot run it on a GPU. ", kReinstall,
            " without FASTOPS_CUDA=OFF");
    FixedSizes sizes(context);
    try {
      lower(context, sizes);
    } catch (const InvalidArgument& error) {
      if (sizes.complaint().empty()) throw;
      reject(sizes.complaint(), ". Taking the largest size that it can have: ", error.what());
    }
  }

  void lower(tf::XlaOpKernelContext* context, FixedSizes& sizes) const {
    const OpDescription& op = *node_.op;
    std::vector<xla::XlaOp> operands;
    CustomCall custom;
    Call call =
        node_.call([&](int i) { return sizes.size(i, *node_.inputs[i]); },
                   [&](int i) {
#pragma GCC diagnostic push  // the bounds of dynamic sizes are what is wanted here
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
                     const Shape shape = from_tf(context->InputShape(i));
#pragma GCC diagnostic pop
                     operands.push_back(sizes.tensor(i, *node_.inputs[i]));
                     custom.operand_shapes.push_back(row_major(context->input_xla_type(i), shape));
                     return stand_in(context->input_type(i), shape);
                   });
    call.deterministic = tf::OpDeterminismRequired();

    const Shapes shapes = op.output_shapes(call);
    for (int i = 0; i < context->num_outputs(); ++i) {
      const std::string& name = node_.outputs[i]->name;
      call.outputs[name] = stand_in(context->expected_output_dtype(i), shapes.at(name));
      custom.result_shapes.push_back(row_major(context->output_xla_type(i), shapes.at(name)));
    }
    custom.result_shapes.push_back(row_major(xla::U8, {op.scratch_bytes(call, device_)}));
    custom.target = op.waits && op.waits(call) ? kWaitingTarget : kQueuedTarget;
    custom.config = backend_config(op, call);

    const xla::XlaOp results = sizes.emit(custom, operands);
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
