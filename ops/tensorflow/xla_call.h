// The custom calls that xla_kernel.cc emits and xla_handler.cc runs.
//
// An op's operands are its tensors, and its results its outputs followed by the scratch. Its
// attributes are the op's, the size inputs, and the ones below.
#pragma once

namespace fastops::binding {

// XLA records a call in a CUDA graph only if its target promises never to wait for the GPU.
inline constexpr char kQueuedTarget[] = "tf_fastops_queued";
inline constexpr char kWaitingTarget[] = "tf_fastops_waiting";

inline constexpr char kOpAttribute[] = "op";
inline constexpr char kDeterministicAttribute[] = "deterministic";
// Bit i is set if the call has the i-th input, or output, of the op's description.
inline constexpr char kInputsAttribute[] = "present_inputs";
inline constexpr char kOutputsAttribute[] = "present_outputs";

// Raises its message, in place of an op that cannot run.
inline constexpr char kRefusalTarget[] = "tf_fastops_refusal";
inline constexpr char kMessageAttribute[] = "message";

}  // namespace fastops::binding
