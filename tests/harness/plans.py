"""Runs a raw op's kernels in every way that its plans allow, without TensorFlow."""

import harness
from harness import Steering

T4_SHARED_BYTES, GEFORCE_SHARED_BYTES = 64 << 10, 99 << 10
STEERINGS = {
    False: [Steering(threads=1), Steering(small_parts=True, threads=3)],
    True: [
        Steering(),
        Steering(small_parts=True, shared_bytes=T4_SHARED_BYTES, l2_bytes=1 << 10),
        Steering(shared_bytes=GEFORCE_SHARED_BYTES),
    ],
}


def check_every_plan(call, on_gpu, check, steerings=None, every_combination=True):
    """Calls `check(outputs)` for each plan. Returns the choices that the plans made."""
    choices = set()
    for steering in steerings or STEERINGS[on_gpu]:
        for outcome in harness.run_every_plan(call, on_gpu, steering, every_combination):
            choices |= outcome.choices
            try:
                check(outcome.outputs)
            except AssertionError as error:
                inputs = {name: f"{a.dtype}{list(a.shape)}" for name, a in call.inputs.items()}
                error.add_note(f"{call.op} {inputs} {call.attributes}")
                error.add_note(f"by {sorted(outcome.strategies)} under {steering}")
                raise
    return choices


def assert_every_strategy_ran(choices):
    assert choices
    assert {choice.taken for choice in choices} == set().union(*(c.options for c in choices))
