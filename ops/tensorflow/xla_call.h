// The custom call that xla_kernel.cc emits and xla_handler.cc runs.
//
// Its operands are the op's tensors, and its results the op's outputs followed by the scratch.
// Its attributes are the op's, the size inputs, and the ones below.
#pragma once

namespace fastops::binding {

inline constexpr char kXlaTarget[] = "tf_fastops";
inline constexpr char kOpAttribute[] = "op";
inline constexpr char kDeterministicAttribute[] = "deterministic";

}  // namespace fastops::binding
