// The OpKernel adapter: runs any described op eagerly or in a graph, on either device.
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <cstring>

#include "adapter.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/determinism.h"
#include "xla/stream_executor/stream.h"

namespace fastops::binding {
namespace {

// A large tensor is fresh memory, and faulting it in 4 KiB at a time takes longer than most
// kernels. This is only advice, so a refusal does not matter.
void ask_for_huge_pages(void* data, size_t bytes) {
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t start = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (start + kHugePage - 1) & -kHugePage, end = (start + bytes) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
}

int64_t host_memory() {
  struct sysinfo host{};
  sysinfo(&host);
  return (host.totalram + host.totalswap) * host.mem_unit;
}

template <Device device>
class Kernel : public tf::OpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, guarded([&] { node_ = Node(find_op(def().op()), context); }));
  }

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, guarded([&] { run(context); }));
  }

 private:
  void run(tf::OpKernelContext* context) const {
    std::vector<tf::Tensor> temporaries;
    int64_t taken = 0;
    const auto allocate = [&](int64_t bytes) {
      refuse_if_hopeless(context, "the scratch", taken += bytes);
      throw_if_failed(context->allocate_temp(tf::DT_UINT8, {bytes}, &temporaries.emplace_back()));
      return prepared(temporaries.back());
    };

    Call call =
        node_.call([&](int i) { return size_value(*node_.inputs[i], context->input(i)); },
                   [&](int i) {
                     const tf::Tensor& input = context->input(i);
                     void* data = input.NumElements() ? input.data() : nullptr;
                     if (reinterpret_cast<uintptr_t>(data) % kAlignment) {
                       data = copy(context, allocate(input.TotalBytes()), data, input.TotalBytes());
                     }
                     return Tensor{data, from_tf(input.dtype()), from_tf(input.shape())};
                   });
    call.deterministic = tf::OpDeterminismRequired();

    Shapes shapes = node_.op->output_shapes(call);
    for (int i = 0; i < context->num_outputs(); ++i) {
      const std::string& name = node_.outputs[i]->name;
      Shape& sizes = shapes.at(name);
      tf::TensorShape shape;
      tf::Tensor* output;
      throw_if_failed(tf::TensorShape::BuildTensorShape(sizes.dims, &shape));
      taken += shape.num_elements() * tf::DataTypeSize(output_type(i));
      refuse_if_hopeless(context, name, taken);
      throw_if_failed(context->allocate_output(i, shape, &output));
      call.outputs[name] = {prepared(*output), from_tf(output->dtype()), std::move(sizes)};
    }
    if (const int64_t bytes = node_.op->scratch_bytes(call, device)) call.scratch = allocate(bytes);

    if constexpr (device == Device::cuda) {
      void* stream = context->op_device_context()->stream()->platform_specific_handle().stream;
      node_.op->cuda(call, static_cast<Stream>(stream));
    } else {
      const auto* pool = context->device()->tensorflow_cpu_worker_threads();
      node_.op->cpu(call, {pool->num_threads, [pool](std::function<void()> task) {
                             pool->workers->Schedule(std::move(task));
                           }});
    }
  }

  // The GPU's allocator would wait ten seconds first, and a host that overcommits would kill us.
  static void refuse_if_hopeless(tf::OpKernelContext* context, std::string_view what,
                                 int64_t bytes) {
    if (bytes < int64_t{1} << 32) return;
    std::optional<int64_t> limit;
    if constexpr (device == Device::cpu) {
      limit = host_memory();
    } else if (const auto stats = context->device()->GetAllocator({})->GetStats()) {
      limit = stats->bytes_limit;
    }
    if (limit.value_or(0) == 0 || bytes <= *limit) return;
    throw absl::ResourceExhaustedError(concat(what, " is too large to allocate: the call needs ",
                                              bytes >> 30, " GiB, and the device has ",
                                              *limit >> 30));
  }

  static void* prepared(const tf::Tensor& fresh) {
    if (fresh.NumElements() == 0) return nullptr;
    if constexpr (device == Device::cpu) ask_for_huge_pages(fresh.data(), fresh.TotalBytes());
    return fresh.data();
  }

  static void* copy(tf::OpKernelContext* context, void* to, void* from, size_t bytes) {
    if constexpr (device == Device::cpu) return std::memcpy(to, from, bytes);
#pragma GCC diagnostic push  // TensorFlow 2.20 has only this name
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    stream_executor::DeviceMemoryBase target(to, bytes), source(from, bytes);
#pragma GCC diagnostic pop
    throw_if_failed(context->op_device_context()->stream()->Memcpy(&target, source, bytes));
    return to;
  }

  Node node_;
};

template <Device device>
void register_on(const char* device_name, const OpDescription& op) {
  tf::KernelDefBuilder builder(op.name.c_str());
  builder.Device(device_name);
  for (const Argument& input : op.inputs) {
    if (input.kind == Argument::size) builder.HostMemory(input.name.c_str());
  }
  tf::kernel_factory::OpKernelRegistrar(builder.Build(), op.name,
                                        [](tf::OpKernelConstruction* context) -> tf::OpKernel* {
                                          return new Kernel<device>(context);
                                        });
}

}  // namespace

void register_kernels(const OpDescription& op) {
  register_on<Device::cpu>(tf::DEVICE_CPU, op);
  if (op.cuda) register_on<Device::cuda>(tf::DEVICE_GPU, op);
}

}  // namespace fastops::binding
