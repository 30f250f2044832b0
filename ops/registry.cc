#include "registry.h"

#include <atomic>

#include "bilateral/ops.h"
#include "core/cpu/target.h"
#include "graph/neighbour_ops.h"
#include "graph/ops.h"
#include "graph/segment_matmul.h"
#include "hadamard/base.h"
#include "hadamard/ops.h"
#include "scatter/ops.h"

namespace fastops {

const std::vector<OpDescription>& all_ops() {
  // Never destroyed: TensorFlow's threads may still use it while the process exits.
  static const auto* const ops = [] {
    auto* list = new std::vector<OpDescription>;
    for (const auto& family :
         {bilateral::ops(), hadamard::ops(), scatter::ops(), scatter::stored_ops(), graph::ops(),
          graph::stored_ops(), neighbours::ops(), segment_products::ops()}) {
      list->insert(list->end(), family.begin(), family.end());
    }
    return list;
  }();
  return *ops;
}

bool claim_registration() {
  static std::atomic<bool> claimed{false};
  return !claimed.exchange(true);
}

namespace {

// Python calls the functions below through ctypes. An answer lasts until the thread's next call,
// and one that starts with '!' is an error.
template <class Question>
const char* answer(Question question) {
  thread_local std::string text;
  try {
    text = question();
  } catch (const std::exception& error) {
    text = concat('!', error.what());
  }
  return text.c_str();
}

}  // namespace

extern "C" FASTOPS_EXPORT const char* fastops_cpu_target() {
  return answer([] { return cpu_target().name; });
}

extern "C" FASTOPS_EXPORT const char* fastops_hadamard_base(int64_t n, const char* given) {
  return answer([&] {
    hadamard::check_base(given);
    return hadamard::Base::of(hadamard::base_order(n, given), given)->signs();
  });
}

}  // namespace fastops
