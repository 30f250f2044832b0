// The run-time half of the XLA adapter: rebuilds the call from XLA's buffers and runs it.
#include <algorithm>

#include "adapter.h"
#include "xla/ffi/api/ffi.h"
#include "xla_call.h"

namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();  // TensorFlow 2.20 exports it without declaring it
}

namespace fastops::binding {
namespace {

namespace ffi = xla::ffi;

DType from_xla(ffi::DataType type) {
  using Type = ffi::DataType;
  // In the order of DType.
  constexpr Type kTypes[] = {Type::F16, Type::BF16, Type::F32, Type::F64, Type::S32,
                             Type::S64, Type::U32,  Type::U16, Type::U8,  Type::S8};
  if (const auto dtype = find_dtype(kTypes, type)) return *dtype;
  reject("XLA's element type ", static_cast<int>(type), " is not supported");
}

Tensor view(const ffi::AnyBuffer& buffer) {
  Tensor tensor{buffer.element_count() ? buffer.untyped_data() : nullptr,
                from_xla(buffer.element_type())};
  tensor.shape.dims.assign(buffer.dimensions().begin(), buffer.dimensions().end());
  require(reinterpret_cast<uintptr_t>(tensor.data) % kAlignment == 0,
          "XLA passed a buffer that is not aligned to ", kAlignment, " bytes");
  return tensor;
}

Call rebuild(const OpDescription& op, Device device, const ffi::RemainingArgs& operands,
             const ffi::RemainingRets& results, const ffi::Dictionary& attributes) {
  Call call;
  const auto copy_attribute = [&](const std::string& name) {
    if (auto integer = attributes.get<int64_t>(name); integer.has_value()) {
      call.attributes[name] = *integer;
    } else if (auto text = attributes.get<std::string_view>(name); text.has_value()) {
      call.attributes[name] = std::string(*text);
    }
  };
  const auto present = [&](const Argument& argument) {
    return argument.kind != Argument::optional ||
           *attributes.get<int64_t>(count_attribute(argument));
  };
  for (const std::string& declared : op.attributes) copy_attribute(attribute_name(declared));
  size_t operand = 0, result = 0;
  for (const Argument& input : op.inputs) {
    if (input.kind == Argument::size) {
      copy_attribute(input.name);
    } else if (present(input)) {
      call.inputs[input.name] = view(*operands.get<ffi::AnyBuffer>(operand++));
    }
  }
  for (const Argument& output : op.outputs) {
    if (present(output)) call.outputs[output.name] = view(**results.get<ffi::AnyBuffer>(result++));
  }

  call.deterministic = *attributes.get<int64_t>(kDeterministicAttribute);
  const ffi::AnyBuffer scratch = **results.get<ffi::AnyBuffer>(result);
  if (static_cast<int64_t>(scratch.size_bytes()) != op.scratch_bytes(call, device)) {
    throw std::logic_error(concat(op.name, " was compiled with another scratch than it needs"));
  }
  call.scratch = scratch.untyped_data();
  return call;
}

void run(const OpDescription& op, const Call& call, Stream stream) { op.cuda(call, stream); }

void run(const OpDescription& op, const Call& call, ffi::ThreadPool& pool) {
  op.cpu(call, {std::max<int>(pool.num_threads(), 1),
                [&](std::function<void()> task) { pool.Schedule(std::move(task)); }});
}

template <class Context, Device device>
XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame) {
  static auto* const handler =
      ffi::Ffi::Bind()
          .Ctx<Context>()
          .RemainingArgs()
          .RemainingRets()
          .Attrs()
          .To([](auto context, ffi::RemainingArgs operands, ffi::RemainingRets results,
                 ffi::Dictionary attributes) -> ffi::Error {
            const absl::Status status = guarded([&] {
              const OpDescription& op = find_op(*attributes.get<std::string_view>(kOpAttribute));
              run(op, rebuild(op, device, operands, results, attributes), context);
            });
            if (status.ok()) return ffi::Error::Success();
            return {static_cast<XLA_FFI_Error_Code>(status.code()), std::string(status.message())};
          })
          .release();
  return handler->Call(frame);
}

}  // namespace

void register_xla_handlers() {
  const XLA_FFI_Api* api = ffi::GetXlaFfiApi();
  ffi::Ffi::RegisterStaticHandler(api, kXlaTarget, "Host", handle<ffi::ThreadPool, Device::cpu>);
  ffi::Ffi::RegisterStaticHandler(api, kXlaTarget, "CUDA",
                                  handle<ffi::PlatformStream<Stream>, Device::cuda>);
}

}  // namespace fastops::binding
