// A base matrix travels as kernel arguments, since a copy from the host's heap would wait.
#pragma once

#include <cstring>

#include "core/cuda/launch.cuh"
#include "hadamard/base.h"

namespace fastops::hadamard {

struct Parcel {
  static constexpr int kWords = 960;  // a launch takes 4 KB of arguments
  uint32_t words[kWords];
};

// Calls `send(parcel, number of its first word)` for each part of `bytes`.
template <class Send>
void for_parcels(const Base::Bytes& bytes, Send send) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(Parcel)) {
    Parcel parcel{};
    std::memcpy(parcel.words, bytes.data() + at, min_of(bytes.size() - at, sizeof(Parcel)));
    send(parcel, at / sizeof(uint32_t));
  }
}

}  // namespace fastops::hadamard
