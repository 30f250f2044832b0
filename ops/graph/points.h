// The points of a neighbour search, as its inputs hold them. All geometry is in double, so the
// answer for narrower input does not depend on rounding.
#pragma once

#include <array>

#include "core/number.h"
#include "core/op.h"

namespace fastops::neighbours {

inline constexpr int kAxes = 3;  // those that a tree knows; a plane gets a third of zeros
inline constexpr int32_t kNoGraph = INT32_MAX;
inline constexpr int64_t kMostPairs = INT32_MAX;
inline constexpr int kMostImages = 1 << 20;  // of the cell, around one point
inline constexpr double kMostWraps = 1 << 29;

using Cells = std::array<int32_t, kAxes>;  // a number of them along each lattice vector

enum class Fault { none, position, graph, cell, distance, images };

FASTOPS_INLINE double load(const Array& array, int64_t at) {
  return array.dtype == DType::f64 ? array.get<double>(at) : array.get<float>(at);
}

FASTOPS_INLINE bool is_finite(double value) { return value - value == 0; }

FASTOPS_INLINE double dot(const double (&a)[kAxes], const double (&b)[kAxes]) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// A cell's periodic vectors, and their duals, which give a point's fractional coordinates. Both
// are 0 for any other axis, whose vector may be anything.
struct Lattice {
  double vectors[kAxes][kAxes] = {}, duals[kAxes][kAxes] = {};
  double reach[kAxes] = {};  // how many cells the cutoff spans along each
  Fault fault = Fault::none;

  // False if the vectors are not finite and independent.
  FASTOPS_INLINE bool invert(int periodic) {
    double gram[kAxes][kAxes], cofactors[kAxes][kAxes];
    for (int i = 0; i < kAxes; ++i) {
      for (int j = 0; j < kAxes; ++j) gram[i][j] = dot(vectors[i], vectors[j]);
      if (!(periodic >> i & 1)) gram[i][i] = 1;
    }
    for (int i = 0; i < kAxes; ++i) {
      for (int j = 0; j < kAxes; ++j) {
        const int a = (i + 1) % 3, b = (i + 2) % 3, c = (j + 1) % 3, d = (j + 2) % 3;
        cofactors[i][j] = gram[a][c] * gram[b][d] - gram[a][d] * gram[b][c];
      }
    }
    const double determinant = dot(gram[0], cofactors[0]), scale = 1 / determinant;
    for (int i = 0; i < kAxes; ++i) {
      for (int j = 0; j < kAxes; ++j) {
        for (int k = 0; k < kAxes; ++k) duals[i][j] += scale * cofactors[i][k] * vectors[k][j];
      }
    }
    return determinant > 1e-12 * gram[0][0] * gram[1][1] * gram[2][2];
  }

  FASTOPS_INLINE double moved(const Cells& cells, int axis) const {
    return cells[0] * vectors[0][axis] + cells[1] * vectors[1][axis] + cells[2] * vectors[2][axis];
  }
};

struct alignas(16) Point {
  double at[kAxes];  // moved into the cell
  int32_t graph;     // kNoGraph for padding, and for a point with a fault
  uint32_t id;
};

struct Points {
  Array positions;
  int64_t count, features;
  const int64_t* graph;
  int64_t graph_limit = kNoGraph;
  Array cells;
  int64_t cell_count = 0;  // if any axis is periodic
  bool cell_for_each_graph = false;
  int periodic = 0;  // a bit for each axis
  double cutoff = 0;

  FASTOPS_INLINE double coordinate(int64_t id, int64_t feature) const {
    return load(positions, id * features + feature);
  }

  FASTOPS_INLINE Lattice read_lattice(int64_t cell) const {
    Lattice lattice;
    for (int i = 0; i < kAxes; ++i) {
      for (int j = 0; j < kAxes; ++j) {
        const bool given = periodic >> i & 1 && j < features;
        lattice.vectors[i][j] = given ? load(cells, (cell * features + i) * features + j) : 0;
      }
    }
    const bool is_regular = lattice.invert(periodic);
    double images = 1;
    for (int axis = 0; axis < kAxes; ++axis) {
      lattice.reach[axis] = cutoff * sqrt(dot(lattice.duals[axis], lattice.duals[axis]));
      images *= 2 * lattice.reach[axis] + 1;
    }
    lattice.fault = !is_regular ? Fault::cell : images <= kMostImages ? Fault::none : Fault::images;
    return lattice;
  }

  FASTOPS_INLINE int64_t cell_of(int64_t graph) const { return cell_for_each_graph ? graph : 0; }

  // `wraps` gets the number of cells by which the point lay outside. A cell's fault counts only
  // if it has points, as a padded batch has cells of zeros.
  FASTOPS_INLINE Fault read(uint32_t id, const Lattice* lattices, Point& point,
                            Cells& wraps) const {
    point = {{}, kNoGraph, id};
    const int64_t own_graph = graph ? graph[id] : 0;
    if (own_graph < 0) return Fault::none;
    if (own_graph >= graph_limit) return Fault::graph;
    for (int64_t feature = 0; feature < features; ++feature) {
      if (!is_finite(coordinate(id, feature))) return Fault::position;
    }
    double at[kAxes];
    for (int axis = 0; axis < kAxes; ++axis) at[axis] = axis < features ? coordinate(id, axis) : 0;
    if (periodic) {
      const Lattice& lattice = lattices[cell_of(own_graph)];
      if (lattice.fault != Fault::none) return lattice.fault;
      for (int axis = 0; axis < kAxes; ++axis) {
        const double outside = floor(dot(at, lattice.duals[axis]));
        if (!(fabs(outside) < kMostWraps)) return Fault::distance;
        wraps[axis] = int32_t(outside);
      }
      for (int axis = 0; axis < kAxes; ++axis) at[axis] -= lattice.moved(wraps, axis);
    }
    point = {{at[0] + 0.0, at[1] + 0.0, at[2] + 0.0}, int32_t(own_graph), id};  // no -0
    return Fault::none;
  }
};

// What the kernels of a call tell the host. It starts as zeros.
struct Findings {
  unsigned long long first_fault;  // the complement of its code, so that the first is the largest
  unsigned long long pairs;        // of the points that have many

  FASTOPS_INLINE void report(Fault fault, uint32_t id, bool of_query = false) {
    if (fault == Fault::none) return;
    const unsigned long long code = ~(uint64_t{of_query} << 40 | uint64_t{id} << 8 | int(fault));
#ifdef __CUDA_ARCH__
    atomicMax(&first_fault, code);
#elif !defined(__CUDACC__)
    for (auto seen = 0ull; seen < code;) {
      __atomic_compare_exchange_n(&first_fault, &seen, code, true, __ATOMIC_RELAXED,
                                  __ATOMIC_RELAXED);
      seen = __atomic_load_n(&first_fault, __ATOMIC_RELAXED);
    }
#endif
  }

  FASTOPS_INLINE void add_pairs([[maybe_unused]] unsigned long long count) {
#ifdef __CUDA_ARCH__
    atomicAdd(&pairs, count);
#elif !defined(__CUDACC__)
    __atomic_fetch_add(&pairs, count, __ATOMIC_RELAXED);
#endif
  }

  FASTOPS_INLINE bool has_too_many_pairs() const {
    return *static_cast<const volatile unsigned long long*>(&pairs) > kMostPairs;
  }

  // Throws if anything was found. `name` is that of the points' argument.
  void raise(const Points& points, const char* name) const;
};

}  // namespace fastops::neighbours
