// How a plan picks among its strategies, and how a test takes that choice over.
#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "core/error.h"

namespace fastops {

// A test's hold on the plans that its thread makes. Only the harness installs one.
struct Steering {
  struct Choice {
    std::string taken;
    std::vector<std::string> possible, all;
  };

  std::set<std::string, std::less<>> forced;  // strategies to take wherever they are possible
  bool small_parts = false;                   // see `part_size`
  int shared_bytes = 0, l2_bytes = 0;         // of the GPU to imitate; 0 leaves the real one's
  std::vector<Choice> choices;                // what the plans did
};

// Null outside tests.
FASTOPS_EXPORT Steering*& steering();

template <class Strategy>
struct Option {
  Strategy strategy;
  const char* name;  // unique in the library, such as "scatter.cpu.tables"
  bool possible;     // it gives the right answer for this call
  bool wins = true;  // and is faster than the options after it
};

// The first option that is possible and wins. There must be one.
template <class Strategy>
Strategy choose(std::initializer_list<Option<Strategy>> options) {
  Steering* const test = steering();
  const Option<Strategy>* taken = nullptr;
  for (const auto& option : options) {
    if (!option.possible) continue;
    if ((!taken && option.wins) || (test && test->forced.count(option.name))) taken = &option;
  }
  if (!taken) throw std::logic_error(concat("no strategy suits, of ", options.begin()->name, "…"));
  if (test) {
    Steering::Choice& choice = test->choices.emplace_back();
    choice.taken = taken->name;
    for (const auto& option : options) {
      choice.all.push_back(option.name);
      if (option.possible) choice.possible.push_back(option.name);
    }
  }
  return taken->strategy;
}

// A size at which a plan cuts its work. A test can ask for the small one, so that little input
// already has many parts to join.
inline int64_t part_size(int64_t usual, int64_t small) {
  return steering() && steering()->small_parts ? small : usual;
}

}  // namespace fastops
