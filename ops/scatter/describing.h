// What the descriptions of this family's ops are made of.
#pragma once

#include "scatter/entries.h"

namespace fastops::scatter {

using Arguments = std::vector<Argument>;

inline constexpr char kIndexTypes[] = "Tindex: {int32, int64, uint32}";
inline constexpr char kSourceTypes[] = "Tsource: {int32, int64, uint32}";
inline constexpr char kReduce[] = "reduce: string = 'sum'";
// Without it, the outputs for the arg and the count are empty. With it, min and max have an arg,
// and mean and std a count.
inline constexpr char kWithSideOutputs[] = "with_side_outputs: bool = true";

template <class Item>
std::vector<Item> operator+(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The parts of a Segments. An empty `keys` means none, and an empty `order` a sorted index.
inline Arguments grouping_of(const std::string& prefix) {
  return {{prefix + "order", "uint32", Argument::optional},
          {prefix + "keys", "uint32", Argument::optional},
          {prefix + "offsets", "int64", Argument::optional}};
}

template <class Problem, class Body>
auto with_problem(const Problem& problem, Body body) {
  return body(problem);
}
template <class... Problems, class Body>
auto with_problem(const std::variant<Problems...>& problem, Body body) {
  return std::visit(body, problem);
}

// Gives an op the entries for the problem that kRead builds.
template <auto kRead>
OpDescription solving(OpDescription op) {
  op.scratch_bytes = [](const Call& call, Device device) {
    return with_problem(kRead(call), [&](const auto& p) {
      return device == Device::cpu ? cpu_scratch(p) : cuda_scratch(p);
    });
  };
  op.cpu = [](const Call& call, const Threads& threads) {
    with_problem(kRead(call), [&](const auto& p) { run_on_cpu(p, call.scratch, threads); });
  };
#ifdef FASTOPS_WITH_CUDA
  op.cuda = [](const Call& call, Stream stream) {
    with_problem(kRead(call), [&](const auto& p) { run_on_cuda(p, call.scratch, stream); });
  };
#endif
  return op;
}

}  // namespace fastops::scatter
