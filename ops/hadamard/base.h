// Base matrices H_K for sizes K * 2^k, as K * K signs ('+' or '-') in row-major order.
// Users store weights rotated by these, so they never change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fastops::hadamard {

// `given` is the caller's own matrix, or empty to use the built-in ones.
void check_base(std::string_view given);
// K for a transform of size n. Throws if there is none.
int base_order(int64_t n, std::string_view given);
std::string base_matrix(int order, std::string_view given);

// The kernels read the matrix as [i / 4][k][i % 4], for output i and input k.
constexpr int packed_entries(int order) { return (order + 3) / 4 * 4 * order; }
// A bit for each of those entries, set if it is -1.
std::vector<uint32_t> packed_minus_bits(int order, std::string_view given, bool transpose);

}  // namespace fastops::hadamard
