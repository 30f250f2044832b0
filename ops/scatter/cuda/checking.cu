#include "scatter/cuda/checking.h"

#include "core/cuda/check.cuh"

namespace fastops::scatter {

Checking::Checking(const IndexChecks& checks, Stream stream) : checks_(checks), stream_(stream) {
  if (checks[0].index || checks[1].index) alarm_.emplace(stream);
}

int* Checking::hand_over() {
  handed_over_ = true;
  return alarm_ ? alarm_->flag() : nullptr;
}

void Checking::finish() {
  if (!alarm_) return;
  for (const auto& [index, rule] : checks_) {
    if (!handed_over_) watch(index, rule, *alarm_, stream_);
  }
  if (!alarm_->wait()) return;
  for (const auto& [index, rule] : checks_) explain(index, rule, stream_);
}

}  // namespace fastops::scatter
