// How both devices go through a graph: node by node, and through the edges of each in their order.
//
// A node with more edges than a *piece* is cut at every multiple of that size. Each part is folded
// into a slot, and a node's slots are then merged. A piece meets at most two such nodes: the one
// that continues into it has its even slot, and the one that starts in it the odd.
//
//   pieces   |       0       |       1       |       2       |       3       |
//   nodes    a a b b b b b b b b b b b b b b b b c d d d d d d d d d d d e e e
//   slots        1 . . . . . 2 . . . . . . . 4 .   5 . . . . 6 . . . . .
#pragma once

#include "graph/arithmetic.h"
#include "scatter/membership.h"

namespace fastops::graph {

// Positions in the grouping.
struct Span {
  uint32_t begin = 0, end = 0;

  FASTOPS_INLINE uint32_t size() const { return end - begin; }
};

struct Edge {
  uint32_t id = kNone, other = kNone;  // `other` is the node at its far end

  FASTOPS_INLINE explicit operator bool() const { return other != kNone; }
};

// The edges, grouped by one end. A caller may have forged the grouping, so nothing here trusts it.
struct Walk {
  Grouping grouping;
  Indices other_ends;
  uint32_t nodes, other_nodes, edges;

  FASTOPS_INLINE Span span_of(uint32_t node) const {
    const uint32_t begin = min_of<uint32_t>(grouping.offsets[node], edges);
    return {begin, clamp<uint32_t>(grouping.offsets[node + 1], begin, edges)};
  }
  FASTOPS_INLINE Edge edge_at(uint32_t position) const {
    const uint32_t id = grouping.row_at(position);
    if (id >= edges) return {};
    const int64_t other = other_ends[id];
    return {id, in_range(other, other_nodes) ? uint32_t(other) : kNone};
  }
};

// Some edges of one node.
struct Part {
  uint32_t node = kNone;
  Span span;

  FASTOPS_INLINE explicit operator bool() const { return node != kNone; }
};

struct Pieces {
  int bits = 0;
  uint32_t count = 0;  // 0 if no node is cut

  Pieces() = default;
  Pieces(int64_t edges, int bits)
      : bits(bits), count(edges > int64_t{1} << bits ? ceil_div(edges, int64_t{1} << bits) : 0) {}

  FASTOPS_INLINE int64_t slots() const { return 2 * int64_t{count}; }
  FASTOPS_INLINE bool cuts(Span span) const { return count && span.size() > 1u << bits; }

  // All of a node that is not cut.
  FASTOPS_INLINE Part whole(const Walk& walk, uint32_t node) const {
    if (node >= walk.nodes) return {};
    const Span span = walk.span_of(node);
    return cuts(span) ? Part{} : Part{node, span};
  }

  FASTOPS_INLINE Part in_slot(const Walk& walk, int64_t slot) const {
    const Span piece = span_of(walk, slot / 2);
    const Part owner = owner_of(walk, piece, slot % 2);
    if (!owner) return {};
    return {owner.node, {max_of(owner.span.begin, piece.begin), min_of(owner.span.end, piece.end)}};
  }

  // All of the node that starts in a piece, if it is cut.
  FASTOPS_INLINE Part starting_in(const Walk& walk, int64_t piece) const {
    return piece < count ? owner_of(walk, span_of(walk, piece), true) : Part{};
  }
  // How many such a node has, and which they are.
  FASTOPS_INLINE uint32_t slots_of(Span span) const {
    return ((span.end - 1) >> bits) + 1 - (span.begin >> bits);
  }
  static FASTOPS_INLINE int64_t slot_at(int64_t piece, uint32_t step) {
    return 2 * (piece + step) + (step == 0);
  }

 private:
  FASTOPS_INLINE Span span_of(const Walk& walk, int64_t piece) const {
    return {uint32_t(piece << bits), uint32_t(min_of((piece + 1) << bits, walk.edges))};
  }

  FASTOPS_INLINE Part owner_of(const Walk& walk, Span piece, bool starts) const {
    const uint32_t node = walk.grouping.keys[starts ? piece.end - 1 : piece.begin];
    if (node >= walk.nodes) return {};
    const Span span = walk.span_of(node);
    const bool meets = span.begin < piece.end && piece.begin < span.end;
    return meets && cuts(span) && (span.begin >= piece.begin) == starts ? Part{node, span} : Part{};
  }
};

// Tensors with a row for each edge. No walk reaches an edge that is padding, so its rows are
// cleared apart.
struct PaddedRows {
  struct Rows {
    void* data = nullptr;
    int64_t bytes = 0;  // of each
  };

  Indices source, target;
  int64_t sources = 0, targets = 0;
  Rows tensors[3];

  FASTOPS_INLINE bool is_padding(int64_t edge) const {
    return !(in_range(source[edge], sources) & in_range(target[edge], targets));
  }
  // Those to look at.
  int64_t edges() const {
    return tensors[0].data || tensors[1].data || tensors[2].data ? source.size : 0;
  }
};

}  // namespace fastops::graph
