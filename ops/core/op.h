// The description of an op: everything that a framework needs in order to check and run it.
// The binding includes this header, so it stays C++17.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor.h"

struct CUstream_st;

namespace fastops {

enum class Device { cpu, cuda };

// One use of an op. An optional tensor that was left out has no entry.
struct Call {
  template <class Value>
  using Named = std::map<std::string, Value, std::less<>>;
  using Attribute = std::variant<int64_t, std::string>;

  Named<Tensor> inputs, outputs;
  Named<Attribute> attributes;  // booleans are integers; size inputs are here too
  bool deterministic = false;
  void* scratch = nullptr;

  bool has(const char* name) const { return inputs.count(name) != 0; }
  const Tensor& input(const char* name) const { return inputs.at(name); }
  const Shape& shape(const char* name) const { return input(name).shape; }
  int64_t integer(const char* name) const { return std::get<int64_t>(attributes.at(name)); }
  bool flag(const char* name) const { return integer(name) != 0; }
  const std::string& text(const char* name) const {
    return std::get<std::string>(attributes.at(name));
  }

  // The data of an input or output, or null if the call has none of that name.
  template <class T = void>
  const T* read(const char* name) const {
    return has(name) ? static_cast<const T*>(input(name).data) : nullptr;
  }
  template <class T = void>
  T* write(const char* name) const {
    return outputs.count(name) ? static_cast<T*>(outputs.at(name).data) : nullptr;
  }
};

// The framework's threads. `schedule` may run its task late, even after the op has returned.
struct Threads {
  int count = 1;
  std::function<void(std::function<void()>)> schedule;
};

using Stream = CUstream_st*;
using Shapes = Call::Named<Shape>;

struct Argument {
  enum Kind {
    tensor,
    optional,  // a list of 0 or 1 tensors
    size,      // an integer scalar on the host, which shapes may depend on
  };
  std::string name;
  std::string type;  // a type attribute, or a fixed type such as "int64"
  Kind kind = tensor;
  std::string counted_with = {};  // the optional argument that this one comes and goes with
};

struct OpDescription {
  std::string name;
  std::vector<Argument> inputs, outputs;
  std::vector<std::string> attributes;  // in TensorFlow's notation, such as "axis: int = -1"

  // Checks the call, whose sizes may be unknown, and gives the shape of each output.
  Shapes (*infer)(const Call&);
  // The entries below take only calls that `infer` has accepted with every size known.
  int64_t (*scratch_bytes)(const Call&, Device);
  void (*cpu)(const Call&, const Threads&);
  void (*cuda)(const Call&, Stream);  // null in a CPU-only build
  // Whether `cuda` waits for the GPU, which keeps the call out of a CUDA graph. Null if never.
  bool (*waits)(const Call&) = nullptr;

  Shapes output_shapes(const Call& call) const {
    Shapes shapes = infer(call);
    for (const auto& output : shapes) output.second.elements();  // refuses absurd sizes
    return shapes;
  }
};

inline constexpr char kFloatTypes[] = "T: {half, bfloat16, float, double}";
inline constexpr char kSizeTypes[] = "Tsize: {int32, int64}";

#ifdef FASTOPS_WITH_CUDA
#define FASTOPS_CUDA_ENTRY(function) function
#else
#define FASTOPS_CUDA_ENTRY(function) nullptr
#endif

}  // namespace fastops
