// Base matrices H_K for sizes K * 2^k, as K * K signs ('+' or '-') in row-major order.
// Users store weights rotated by these, so they never change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fastops::hadamard {

// `given` is the caller's own matrix, or empty to use the built-in ones.
void check_base(std::string_view given);
// K for a transform of size n. Throws if there is none.
int base_order(int64_t n, std::string_view given);
std::string base_matrix(int order, std::string_view given);

}  // namespace fastops::hadamard
