#include "hadamard/base.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <list>

#include "core/error.h"

namespace fastops::hadamard {
namespace {

constexpr int64_t kMaxSize = int64_t{1} << 28;
constexpr size_t kBasesKept = 32;

// First rows of Williamson's circulants for order 172, from N. J. A. Sloane's library of Hadamard
// matrices.
constexpr int kCirculant = 43;
constexpr const char* kWilliamson[] = {
    "+---++--++++-+-+++-++--++-+++-+-++++--++---", "++-++++++----+-+--++-++-++--+-+----++++++-+",
    "+++-+-++--+-+-++++-+----+-++++-+-+--++-+-++", "++---++++-+--+--++--------++--+--+-++++---+"};

bool is_prime(int q) {
  for (int factor = 2; factor * factor <= q; ++factor) {
    if (q % factor == 0) return false;
  }
  return q > 1;
}

bool has_paley_one(int order) { return order % 4 == 0 && is_prime(order - 1); }
bool has_paley_two(int order) { return order % 8 == 4 && is_prime(order / 2 - 1); }

// 0 if no built-in matrix serves.
int built_in_order(int64_t n) {
  if (n > kMaxSize) return 0;
  for (int64_t order = n >> std::countr_zero<uint64_t>(n);
       order <= std::min<int64_t>(n, kLargestOrder); order *= 2) {
    if (order == 1 || has_paley_one(order) || has_paley_two(order) || order == 4 * kCirculant) {
      return order;
    }
  }
  return 0;
}

[[noreturn]] void reject_size(int64_t n) {
  int64_t next = 0, block = 1;
  for (int64_t odd = 1; odd < kLargestOrder; odd += 2) {
    for (int64_t size = odd; size <= kMaxSize; size *= 2) {
      if (!built_in_order(size)) continue;
      if (size > n && (!next || size < next)) next = size;
      if (n % size == 0 && size > block) block = size;
    }
  }
  const int64_t fast = std::min<int64_t>(n & -n, 1 << 15);
  reject("there is no Hadamard transform of size ", n, "; ",
         next ? concat("the next size that works is ", next)
              : concat("the largest size is ", kMaxSize),
         ", and the largest block_size that works is ", block,
         block == fast ? ", which is also fast" : concat("; a fast one is ", fast));
}

// [[0, 1], [1, Q]] with Q[i, j] the quadratic character of j - i modulo q.
class Conference {
 public:
  explicit Conference(int q) : q_(q), character_(q, -1) {
    for (int root = 0; root < q; ++root) character_[root * root % q] = root != 0;
  }
  int operator()(int i, int j) const {
    return i == 0 || j == 0 ? i != j : character_[(j - i + q_) % q_];
  }

 private:
  int q_;
  std::vector<int> character_;
};

template <class Entry>
std::string tabulate(int order, Entry entry) {
  std::string signs;
  for (int i = 0; i < order; ++i) {
    for (int j = 0; j < order; ++j) signs += entry(i, j) > 0 ? '+' : '-';
  }
  return signs;
}

std::string construct(int order) {
  if (order == 1) return "+";
  if (has_paley_one(order)) {
    const Conference c(order - 1);
    return tabulate(order, [&](int i, int j) { return i == j || j == 0 ? 1 : -c(i, j); });
  }
  if (has_paley_two(order)) {
    const int half = order / 2;
    const Conference c(half - 1);
    return tabulate(order, [&](int i, int j) {
      const int conference = c(i % half, j % half), identity = i % half == j % half;
      if (i < half && j < half) return conference + identity;
      return (i >= half && j >= half ? -conference : conference) - identity;
    });
  }
  constexpr int kBlockSigns[4][4] = {{1, 1, 1, 1}, {-1, 1, -1, 1}, {-1, 1, 1, -1}, {-1, -1, 1, 1}};
  return tabulate(order, [&](int i, int j) {
    const int row = i / kCirculant, column = j / kCirculant;
    const char sign = kWilliamson[row ^ column][(j - i + order) % kCirculant];
    return kBlockSigns[row][column] * (sign == '+' ? 1 : -1);
  });
}

int order_of(std::string_view matrix) { return std::lround(std::sqrt(matrix.size())); }

std::string checked(std::string_view given) {
  const size_t order = order_of(given);
  require(order * order == given.size() && given.find_first_not_of("+-") == given.npos,
          "base must be a square matrix, written row by row as '+' and '-'");
  require(order <= kLargestOrder, "base has order ", order, "; the largest is ", kLargestOrder);
  std::vector<std::bitset<kLargestOrder>> rows(order);
  for (size_t i = 0; i < order; ++i) {
    for (size_t j = 0; j < order; ++j) rows[i][j] = given[i * order + j] == '-';
    for (size_t other = 0; other < i; ++other) {
      require(2 * (rows[i] ^ rows[other]).count() == order, "base is not a Hadamard matrix: rows ",
              other, " and ", i, " must be orthogonal");
    }
  }
  return std::string(given);
}

}  // namespace

void check_base(std::string_view given) {
  if (!given.empty()) Base::of(order_of(given), given);
}

int base_order(int64_t n, std::string_view given) {
  require(n > 0, "n is ", n, "; it must be at least 1");
  if (given.empty()) {
    const int order = built_in_order(n);
    if (!order) reject_size(n);
    return order;
  }
  const int order = order_of(given);
  require(n <= kMaxSize && n % order == 0 && std::has_single_bit<uint64_t>(n / order),
          "base has order ", order, " but the transform has size ", n, "; that must be ", order,
          " times a power of two, and at most ", kMaxSize);
  return order;
}

Base::Base(int order, std::string_view given)
    : order_(order),
      built_in_(given.empty()),
      signs_(built_in_ ? construct(order) : checked(given)) {}

std::shared_ptr<const Base> Base::of(int order, std::string_view given) {
  struct Recent {
    std::mutex mutex;
    std::list<std::shared_ptr<const Base>> bases;  // the latest first
  };
  // Never destroyed: TensorFlow's threads may still use it while the process exits.
  static auto& [mutex, bases] = *new Recent;
  const std::lock_guard lock(mutex);
  const auto found = std::ranges::find_if(bases, [&](const auto& base) {
    return base->order_ == order && (given.empty() ? base->built_in_ : base->signs_ == given);
  });
  if (found == bases.end()) {
    bases.push_front(std::make_shared<Base>(order, given));
  } else {
    bases.splice(bases.begin(), bases, found);
  }
  if (bases.size() > kBasesKept) bases.pop_back();
  return bases.front();
}

const Base::Bytes& Base::packed(Packer packer, bool transpose, int bits) const {
  const std::lock_guard lock(mutex_);
  Bytes& bytes = layouts_[{reinterpret_cast<uintptr_t>(packer), transpose, bits}];
  if (bytes.empty()) bytes = packer({signs_, order_, bits, transpose});
  return bytes;
}

}  // namespace fastops::hadamard
