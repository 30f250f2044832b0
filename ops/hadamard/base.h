// Base matrices H_K for sizes K * 2^k, as K * K signs ('+' or '-') in row-major order.
// Users store weights rotated by these, so they never change.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace fastops::hadamard {

inline constexpr int kLargestOrder = 1024;

// `given` is the caller's own matrix, or empty to use the built-in ones.
void check_base(std::string_view given);
// K for a transform of size n. Throws if there is none.
int base_order(int64_t n, std::string_view given);

// What a kernel multiplies by: H_K or its transpose, Kronecker times Sylvester's H of 2^bits.
struct Factor {
  std::string_view base;
  int base_order, bits;
  bool transpose;

  int order() const { return base_order << bits; }
  // For output i and input k. False outside the matrix.
  bool is_minus(int i, int k) const {
    if (i >= order() || k >= order()) return false;
    const int row = (transpose ? k : i) >> bits, column = (transpose ? i : k) >> bits;
    const int sylvester = std::popcount<unsigned>(i & k & ((1 << bits) - 1));
    return (base[row * base_order + column] == '-') != sylvester % 2;
  }
};

// A checked matrix. Building, checking or packing one takes longer than a small transform, so
// each is done once.
class Base {
 public:
  using Bytes = std::vector<uint8_t>;
  using Packer = Bytes (*)(const Factor&);

  // Shared with the process's other recent calls.
  static std::shared_ptr<const Base> of(int order, std::string_view given);
  Base(int order, std::string_view given);

  const std::string& signs() const { return signs_; }
  // The matrix in a kernel's own layout, for as long as this object lasts.
  const Bytes& packed(Packer packer, bool transpose, int bits = 0) const;

 private:
  const int order_;
  const bool built_in_;
  const std::string signs_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<uintptr_t, bool, int>, Bytes> layouts_;
};

}  // namespace fastops::hadamard
