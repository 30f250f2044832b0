"""Tries each op on a call whose result and gradient are known."""

import functools

import numpy as np
import tensorflow as tf

from tf_fastops._primitive import Known, Primitive

KNOWN: dict[str, Known] = {
    name: known for op in Primitive.by_op.values() for name, known in op.known.items()
}


def with_gradient(known: Known, x: tf.Tensor) -> list[tf.Tensor]:
    """The result; and the gradient of its sum, if the op has one."""
    if not known.gradient:
        return [known.function(x)]
    with tf.GradientTape() as tape:
        tape.watch(x)
        result = known.function(x)
    return [result, tf.convert_to_tensor(tape.gradient(result, x))]


def _fault(known: Known, xla: bool) -> str | None:
    run = functools.partial(with_gradient, known)
    run = tf.function(run, jit_compile=True, autograph=False) if xla else run
    mode = "under XLA" if xla else "eagerly"
    try:
        results = [np.ravel(tensor) for tensor in run(tf.constant(known.argument, tf.float32))]
    except tf.errors.OpError as error:
        return f"it failed {mode}: {error.message}"
    for actual, wanted in zip(results, (known.result, known.gradient), strict=False):
        if len(actual) != len(wanted) or not np.allclose(actual, wanted, atol=1e-5):
            return (
                f"it gave {actual.tolist()} {mode}, not {wanted}. Install tf-fastops again with "
                "--no-cache-dir, and if that does not help, report this output."
            )
    return None


def failures(device: str) -> dict[str, str]:
    """What went wrong, for each call that fails on this device."""
    with tf.device(device):
        faults = {
            name: _fault(known, False) or _fault(known, True) for name, known in KNOWN.items()
        }
    return {name: fault for name, fault in faults.items() if fault}
