// Ops that are made of other problems, and the scratch that joins those.
#pragma once

#include "core/scratch.h"
#include "scatter/entries.h"

namespace fastops::scatter {

// A sort whose results live in scratch.
struct OwnSort {
  MakeSegments problem;
  char* scratch;

  OwnSort(Arena& arena, const Membership& members, MakeSegments::Task task, Device device);
  Grouping grouping() const { return {problem.sorted.keys, problem.sorted.order, problem.offsets}; }
};

// A reduction of the same rows, with no output.
Reduction step_of(const Segmented& p, Reduce reduce);

// A softmax, or its gradient, first reduces the rows into tables of the computed type, and then
// goes over the rows again with those.
struct Tabulation {
  // Where segments far outnumber rows, they get new numbers, so that the tables stay small.
  std::optional<OwnSort> renumbering;
  Membership members;
  std::optional<Reduction> peaks;  // of the softmax alone
  Reduction sums;
  char* scratch;  // of either

  Tabulation(Arena& arena, const Softmax& p, Device device);
  Tabulation(Arena& arena, const SoftmaxGradient& p, Device device);

 private:
  Tabulation(Arena& arena, const Segmented& p, bool has_peaks, Device device);
};

}  // namespace fastops::scatter
