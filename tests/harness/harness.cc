// The harness's C functions. One that can fail returns null, or the error.
#include "harness.h"

#include <cstring>
#include <memory>
#include <thread>

#include "core/strategy.h"
#include "registry.h"

namespace fastops::harness {

#ifndef FASTOPS_WITH_CUDA
double run_on_gpu(const OpDescription&, const Call&, int) { reject("this build has no CUDA"); }
double time_gpu_copy(int64_t, int) { reject("this build has no CUDA"); }
std::string name_of_gpu() { return ""; }
#endif

namespace {

Call pending;
Steering pending_steering;
std::string message;

const OpDescription& find(const char* name) {
  for (const OpDescription& op : all_ops()) {
    if (op.name == name) return op;
  }
  reject("there is no op called ", name);
}

void run_on_cpu(const OpDescription& op, Call call, int thread_count) {
  std::vector<char> scratch(op.scratch_bytes(call, Device::cpu), char(kPoison));
  call.scratch = scratch.data();
  pending_steering.choices.clear();  // sizing the scratch may have planned for other thread counts
  std::vector<std::jthread> threads;
  op.cpu(call, {thread_count,
                [&](std::function<void()> task) { threads.emplace_back(std::move(task)); }});
}

template <class Body>
const char* guarded(Body body) {
  const char* error = nullptr;
  steering() = &pending_steering;
  try {
    body();
  } catch (const std::exception& exception) {
    error = (message = exception.what()).c_str();
  }
  steering() = nullptr;
  return error;
}

}  // namespace

extern "C" {

void begin_call(int deterministic, int small_parts, int shared_bytes, int l2_bytes) {
  pending = {.deterministic = deterministic != 0};
  pending_steering = {
      .small_parts = small_parts != 0, .shared_bytes = shared_bytes, .l2_bytes = l2_bytes};
}
void force_strategy(const char* name) { pending_steering.forced.insert(name); }
void set_integer(const char* name, int64_t value) { pending.attributes[name] = value; }
void set_text(const char* name, const char* value) { pending.attributes[name] = value; }

const char* set_tensor(const char* name, int is_output, void* data, const char* dtype, int rank,
                       const int64_t* dims) {
  return guarded([&] {
    for (const DTypeTraits& row : kDTypes) {
      if (std::strcmp(row.name, dtype)) continue;
      Tensor& tensor = (is_output ? pending.outputs : pending.inputs)[name] = {data, row.dtype};
      tensor.shape.dims.assign(dims, dims + rank);
      if (tensor.shape.elements() == 0) tensor.data = nullptr;
      return;
    }
    reject(name, " has dtype ", dtype, ", which no op takes");
  });
}

// One line for each attribute, as it is declared.
const char* list_attributes(const char* op, const char** lines) {
  return guarded([&] {
    message.clear();
    for (const std::string& declared : find(op).attributes) message += declared + "\n";
    *lines = message.c_str();
  });
}

// One line for each output: its name, its type and its sizes.
const char* list_outputs(const char* op, const char** lines) {
  return guarded([&] {
    const Shapes shapes = find(op).output_shapes(pending);
    message.clear();
    for (const Argument& output : find(op).outputs) {
      if (!shapes.count(output.name)) continue;
      message += concat(output.name, " ", output.type, " ", shapes.at(output.name), "\n");
    }
    *lines = message.c_str();
  });
}

// One line for each choice of the last run: what it took; what was possible; all its options.
const char* list_choices() {
  message.clear();
  for (const Steering::Choice& choice : pending_steering.choices) {
    message += choice.taken;
    for (const auto* names : {&choice.possible, &choice.all}) {
      message += ";";
      for (const std::string& name : *names) message += " " + name;
    }
    message += "\n";
  }
  return message.c_str();
}

const char* plan_scratch(const char* op, int on_gpu, int64_t* bytes) {
  return guarded([&] {
    find(op).output_shapes(pending);
    *bytes = find(op).scratch_bytes(pending, on_gpu ? Device::cuda : Device::cpu);
  });
}

const char* run(const char* op, int on_gpu, int threads, int repeats, double* microseconds) {
  return guarded([&] {
    if (!on_gpu) return run_on_cpu(find(op), pending, threads);
    *microseconds = run_on_gpu(find(op), pending, repeats);
  });
}

const char* time_copy(int64_t bytes, int repeats, double* microseconds) {
  return guarded([&] { *microseconds = time_gpu_copy(bytes, repeats); });
}

const char* gpu_name() { return (message = name_of_gpu()).c_str(); }
}

}  // namespace fastops::harness
