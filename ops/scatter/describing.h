// What the descriptions of this family's ops are made of.
#pragma once

#include "scatter/entries.h"

namespace fastops::scatter {

using Arguments = std::vector<Argument>;
using Attributes = std::vector<std::string>;

inline constexpr char kDataTypes[] = "T: {half, bfloat16, float, double, int32, int64}";
inline constexpr char kIndexTypes[] = "Tindex: {int32, int64, uint32}";
inline constexpr char kReduce[] = "reduce: string = 'sum'";
inline constexpr char kAxis[] = "axis: int = -1";
inline constexpr char kValidate[] = "validate: bool = true";
// Asks for "kept", which the gradient needs: the winners of min and max, or the counts of mean and
// std. Each uint32 is a pair of uint16, since a tape makes zeros like every output, and TensorFlow
// cannot fill a uint32 tensor on a GPU.
inline constexpr char kKept[] = "num_kept: int >= 0 = 0";
// Asks for a *receipt*: an empty tensor, [segments, 0]. Later ops that are given it do not check
// that index again, and so never wait for the GPU.
inline constexpr char kNewReceipt[] = "num_new_receipt: int >= 0 = 0";

inline const Argument kIndex{"index", "Tindex"};
// It must not follow an optional input: an eager call would then take it to the GPU and back.
inline const Argument kNumSegments{"num_segments", "Tsize", Argument::size};

inline Argument optional(std::string name, const char* type = "T", std::string counted_with = {}) {
  return {name, type, Argument::optional, counted_with};
}

inline bool validates(const Call& call) { return call.flag("validate"); }

template <class Item>
std::vector<Item> operator+(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The parts of a Segments. An empty `keys` means none, and an empty `order` a sorted index.
inline Arguments grouping_of(const std::string& prefix) {
  return {optional(prefix + "order", "uint32"), optional(prefix + "keys", "uint32"),
          optional(prefix + "offsets", "int64")};
}

// What may be known of an index: all those parts or none, and a receipt.
inline Arguments known_of(const std::string& prefix) {
  Arguments known = grouping_of(prefix);
  known[0].counted_with = known[2].counted_with = known[1].name;
  return known + Arguments{optional(prefix + "receipt", "uint16")};
}

// Two problems that run in turn, in the same scratch.
template <class First, class Second>
struct Both {
  First first;
  Second second;
};

template <class Problem, class Body>
void for_problems(const Problem& problem, Body body) {
  body(problem);
}
template <class... Problems, class Body>
void for_problems(const std::variant<Problems...>& problem, Body body) {
  std::visit(body, problem);
}
template <class First, class Second, class Body>
void for_problems(const Both<First, Second>& problems, Body body) {
  body(problems.first), body(problems.second);
}

// Gives an op the entries for the problem that kRead builds.
template <auto kRead>
OpDescription solving(OpDescription op) {
  op.scratch_bytes = [](const Call& call, Device device) {
    int64_t bytes = 0;
    for_problems(kRead(call), [&](const auto& p) { bytes = max_of(bytes, scratch_on(device, p)); });
    return bytes;
  };
  op.cpu = [](const Call& call, const Threads& threads) {
    for_problems(kRead(call), [&](const auto& p) { run_on_cpu(p, call.scratch, threads); });
  };
#ifdef FASTOPS_WITH_CUDA
  op.cuda = [](const Call& call, Stream stream) {
    for_problems(kRead(call), [&](const auto& p) { run_on_cuda(p, call.scratch, stream); });
  };
#endif
  return op;
}

}  // namespace fastops::scatter
