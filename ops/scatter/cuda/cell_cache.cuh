// A block's cache of cells in shared memory, for the keys that come often. Atomics on one address
// of global memory queue up, and a long chain of them loses digits.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/pack.h"
#include "scatter/layout.h"

namespace fastops::scatter {

// One thread's use of it. An address gets its slot for good when it asks twice in a row.
template <class Op, int kVector>
class CellCache {
 public:
  static constexpr int kBits = 9, kSlots = 1 << kBits;
  using Cells = Pack<typename Op::Cell, kVector>;
  struct Slots {
    typename Op::Cached cells[kVector][kSlots];
    uint32_t owners[kSlots], last_asked[kSlots];
  };

  // The block must synchronise before it offers any.
  __device__ __forceinline__ CellCache(Slots* slots, bool is_used) : slots_(*slots) {
#pragma unroll
    for (int i = 0; i < kVector; ++i) held_[i] = Op::kNothing;
    for (int slot = threadIdx.x; is_used && slot < kSlots; slot += kBlock) {
      slots_.owners[slot] = slots_.last_asked[slot] = kNone;
#pragma unroll
      for (int i = 0; i < kVector; ++i) slots_.cells[i][slot] = Op::kNothing;
    }
  }

  // Whether it took them. They are vector number `vector` of their row.
  __device__ __forceinline__ bool takes(uint32_t at, uint32_t vector, const Cells& cells) {
    // Fibonacci hashing. A row's slots are neighbours, and so in different banks.
    const uint32_t hash = (at - vector * kVector) * 2654435769u >> (32 - kBits);
    const uint32_t slot = (hash + vector) % kSlots;
    const bool is_again = atomicExch(slots_.last_asked + slot, at) == at;
    const uint32_t owner = atomicCAS(slots_.owners + slot, is_again ? kNone : at, at);
    if (owner != at && !(is_again && owner == kNone)) return false;
    if (slot != held_slot_) put_down(), held_slot_ = slot;
#pragma unroll
    for (int i = 0; i < kVector; ++i)
      held_[i] = Op::joined(held_[i], typename Op::Cached(cells[i]));
    return true;
  }

  // A thread holds its last cells in registers, as one key may be most of the input.
  __device__ __forceinline__ void put_down() {
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if (held_[i] != Op::kNothing) Op::send(slots_.cells[i] + held_slot_, held_[i]);
      held_[i] = Op::kNothing;
    }
  }

  // Calls `send(at, cells)`, after the block has put all down, and synchronised.
  template <class Send>
  __device__ __forceinline__ void empty(Send send) const {
#pragma unroll 1
    for (int slot = threadIdx.x; slot < kSlots; slot += kBlock) {
      if (slots_.owners[slot] == kNone) continue;
      Cells cells;
#pragma unroll
      for (int i = 0; i < kVector; ++i) cells[i] = slots_.cells[i][slot];
      send(slots_.owners[slot], cells);
    }
  }

 private:
  Slots& slots_;
  uint32_t held_slot_ = kNone;
  typename Op::Cached held_[kVector];
};

}  // namespace fastops::scatter
