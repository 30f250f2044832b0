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
  return tensor;
}

// An input from DLPack may start anywhere. XLA's own buffers are aligned.
bool is_aligned(const Tensor& input) {
  return reinterpret_cast<uintptr_t>(input.data) % kAlignment == 0;
}

Call rebuild(const OpDescription& op, Device device, const ffi::RemainingArgs& operands,
             const ffi::RemainingRets& results, const ffi::Dictionary& attributes) {
  // This runs for every call, and a `get` that fails is slow, as it writes a diagnostic.
  const auto integer = [&](std::string_view name) { return *attributes.get<int64_t>(name); };
  Call call;
  for (const std::string& declaration : op.attributes) {
    const auto [name, type] = DeclaredAttribute(declaration);
    if (type == "string") {
      call.attributes.emplace(name, std::string(*attributes.get<std::string_view>(name)));
    } else if (type == "int" || type == "bool") {
      call.attributes.emplace(name, integer(name));
    }
  }
  const int64_t inputs = integer(kInputsAttribute), outputs = integer(kOutputsAttribute);
  size_t operand = 0, result = 0;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const std::string& name = op.inputs[i].name;
    if (op.inputs[i].kind == Argument::size) {
      call.attributes.emplace(name, integer(name));
    } else if (inputs >> i & 1) {
      call.inputs.emplace(name, view(*operands.get<ffi::AnyBuffer>(operand++)));
    }
  }
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    if (outputs >> i & 1) {
      call.outputs.emplace(op.outputs[i].name, view(**results.get<ffi::AnyBuffer>(result++)));
    }
  }

  call.deterministic = integer(kDeterministicAttribute);
  const ffi::AnyBuffer scratch = **results.get<ffi::AnyBuffer>(result);
  if (static_cast<int64_t>(scratch.size_bytes()) != op.scratch_bytes(call, device)) {
    throw std::logic_error(concat(op.name, " was compiled with another scratch than it needs"));
  }
  call.scratch = scratch.untyped_data();
  return call;
}

void run(const OpDescription& op, const Call& call, Stream stream) {
  for (const auto& [name, input] : call.inputs) {
    require(is_aligned(input), name, " must be aligned to ", kAlignment, " bytes; copy it");
  }
  op.cuda(call, stream);
}

void run(const OpDescription& op, Call call, ffi::ThreadPool& pool) {
  static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= kAlignment);
  std::vector<std::vector<char>> copies;
  for (auto& [name, input] : call.inputs) {
    if (is_aligned(input)) continue;
    const char* start = static_cast<const char*>(input.data);
    const int64_t bytes = input.shape.elements() * size_of(input.dtype);
    input.data = copies.emplace_back(start, start + bytes).data();
  }
  op.cpu(call, {std::max<int>(pool.num_threads(), 1),
                [&](std::function<void()> task) { pool.Schedule(std::move(task)); }});
}

template <class Context, Device device, ffi::Traits... traits>
XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame) {
  static auto* const handler =
      ffi::Ffi::Bind()
          .Ctx<Context>()
          .RemainingArgs()
          .RemainingRets()
          .Attrs()
          .To(
              [](auto context, ffi::RemainingArgs operands, ffi::RemainingRets results,
                 ffi::Dictionary attributes) -> ffi::Error {
                const absl::Status status = guarded([&] {
                  const OpDescription& op =
                      find_op(*attributes.get<std::string_view>(kOpAttribute));
                  run(op, rebuild(op, device, operands, results, attributes), context);
                });
                if (status.ok()) return ffi::Error::Success();
                return {static_cast<XLA_FFI_Error_Code>(status.code()),
                        std::string(status.message())};
              },
              {traits...})
          .release();
  return handler->Call(frame);
}

XLA_FFI_Error* refuse(XLA_FFI_CallFrame* frame) {
  static auto* const handler =
      ffi::Ffi::Bind()
          .RemainingRets()
          .Attr<std::string_view>(kMessageAttribute)
          .To([](ffi::RemainingRets, std::string_view message) -> ffi::Error {
            return {XLA_FFI_Error_Code_INVALID_ARGUMENT, std::string(message)};
          })
          .release();
  return handler->Call(frame);
}

}  // namespace

void register_xla_handlers() {
  using CudaStream = ffi::PlatformStream<Stream>;
  constexpr ffi::Traits kRecordable = ffi::Traits::kCmdBufferCompatible;
  const auto add = [](const char* target, const char* platform, XLA_FFI_Handler* handler,
                      XLA_FFI_Handler_Traits traits = 0) {
    ffi::Ffi::RegisterStaticHandler(ffi::GetXlaFfiApi(), target, platform, handler, traits);
  };
  add(kWaitingTarget, "Host", handle<ffi::ThreadPool, Device::cpu>);
  add(kQueuedTarget, "Host", handle<ffi::ThreadPool, Device::cpu>);
  add(kRefusalTarget, "Host", refuse);
  add(kWaitingTarget, "CUDA", handle<CudaStream, Device::cuda>);
  add(kQueuedTarget, "CUDA", handle<CudaStream, Device::cuda, kRecordable>,
      static_cast<XLA_FFI_Handler_Traits>(kRecordable));
  add(kRefusalTarget, "CUDA", refuse);
}

}  // namespace fastops::binding
