import numpy as np
import pytest


def onnx_runner(path):
    """Takes inputs and gives outputs by name, as a LiteRT signature does."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 8  # so that a race shows on a machine with few cores
    session = runtime.InferenceSession(str(path), options)
    names = [output.name for output in session.get_outputs()]

    def run(**inputs):
        outputs = session.run(names, {name: np.asarray(x) for name, x in inputs.items()})
        return dict(zip(names, outputs, strict=True))

    return run
