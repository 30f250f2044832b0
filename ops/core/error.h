// Errors. Kernels throw them; the adapters turn them into TensorFlow statuses.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#define FASTOPS_EXPORT __attribute__((visibility("default")))

namespace fastops {

// The caller's fault. Any other exception is the device's, or ours.
struct FASTOPS_EXPORT InvalidArgument : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Without these flags pip may keep, or reuse, the build that does not suit.
inline constexpr char kReinstall[] =
    "Install it again (pip install --force-reinstall --no-deps --no-cache-dir)";

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw InvalidArgument(concat(parts...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) reject(parts...);
}

}  // namespace fastops
