// What the OpKernel adapter and the XLA adapter share.
#pragma once

#include <new>
#include <optional>

#include "absl/status/status.h"
#include "core/op.h"
#include "tensorflow/core/framework/tensor.h"

namespace fastops::binding {

namespace tf = ::tensorflow;

const OpDescription& find_op(std::string_view name);
DType from_tf(tf::DataType type);
Shape from_tf(const tf::TensorShape& shape);

// `types` has a framework's name for each row of kDTypes.
template <class Type>
std::optional<DType> find_dtype(const Type (&types)[std::size(kDTypes)], Type type) {
  for (size_t row = 0; row < std::size(kDTypes); ++row) {
    if (types[row] == type) return kDTypes[row].dtype;
  }
  return std::nullopt;
}

// The first two words of a declaration such as "axis: int = -1".
struct DeclaredAttribute {
  std::string_view name, type;

  explicit DeclaredAttribute(std::string_view declaration)
      : name(declaration.substr(0, declaration.find(':'))),
        type(declaration.substr(name.size() + 2)) {
    type = type.substr(0, type.find(' '));
  }
};

// The attribute that tells whether an optional argument is there.
inline std::string count_attribute(const Argument& argument) {
  return "num_" + (argument.counted_with.empty() ? argument.name : argument.counted_with);
}

// Carries one of TensorFlow's own failures out through `guarded`.
inline void throw_if_failed(const absl::Status& status) {
  if (!status.ok()) throw status;
}

// One node of a graph: its attributes, and the arguments that it really has, in order.
struct Node {
  const OpDescription* op = nullptr;
  Call::Named<Call::Attribute> attributes;
  std::vector<const Argument*> inputs, outputs;

  Node() = default;
  template <class Context>
  Node(const OpDescription& op, const Context* context) : op(&op) {
    const auto get = [&](const std::string& name, auto value) {
      throw_if_failed(context->GetAttr(name, &value));
      return value;
    };
    for (const std::string& declaration : op.attributes) {
      const DeclaredAttribute declared(declaration);
      const std::string name(declared.name);
      if (declared.type == "string") attributes[name] = get(name, std::string());
      if (declared.type == "int") attributes[name] = get(name, int64_t{});
      if (declared.type == "bool") attributes[name] = int64_t{get(name, false)};
    }
    const auto present = [&](const std::vector<Argument>& arguments) {
      std::vector<const Argument*> list;
      for (const Argument& argument : arguments) {
        const int64_t count =
            argument.kind == Argument::optional ? get(count_attribute(argument), int64_t{}) : 1;
        require(count <= 1, argument.name, " is a list of ", count, " tensors; give one or none");
        if (count == 1) list.push_back(&argument);
      }
      return list;
    };
    inputs = present(op.inputs);
    outputs = present(op.outputs);
  }

  // A call with the attributes, and each input as `size(i)` or `tensor(i)` gives it.
  template <class GetSize, class GetTensor>
  Call call(GetSize size, GetTensor tensor) const {
    Call call;
    call.attributes = attributes;
    for (int i = 0; i < static_cast<int>(inputs.size()); ++i) {
      if (inputs[i]->kind == Argument::size) {
        call.attributes[inputs[i]->name] = size(i);
      } else {
        call.inputs[inputs[i]->name] = tensor(i);
      }
    }
    return call;
  }
};

int64_t size_value(const Argument& argument, const tf::Tensor& tensor);

template <class Body>
absl::Status guarded(Body body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const absl::Status& status) {
    return status;
  } catch (const InvalidArgument& error) {
    return absl::InvalidArgumentError(error.what());
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of host memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

void register_definition(const OpDescription& op);
void register_kernels(const OpDescription& op);
void register_xla_kernels(const OpDescription& op);
void register_xla_handlers();

}  // namespace fastops::binding
