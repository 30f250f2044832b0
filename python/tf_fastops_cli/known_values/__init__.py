"""One call of each op whose result and gradient can be worked out by hand."""

import numpy as np
import tensorflow as tf

from tf_fastops._primitive import Primitive

from . import hadamard, scatter
from .known import Known

KNOWN = hadamard.KNOWN | scatter.KNOWN
KNOWN |= {name: Known(*k) for op in Primitive.by_op.values() for name, k in op.known.items()}


def _fault(known: Known, xla: bool) -> str | None:
    run = tf.function(known.run, jit_compile=True, autograph=False) if xla else known.run
    mode = "under XLA" if xla else "eagerly"
    try:
        results = [np.ravel(tensor) for tensor in run(tf.constant(known.argument, tf.float32))]
    except tf.errors.OpError as error:
        return f"it failed {mode}: {error.message}"
    for actual, wanted in zip(results, (known.result, known.gradient), strict=True):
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
