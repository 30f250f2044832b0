"""Settings that last for a whole process. Those that can share one do."""

import json

import pytest

from integration.processes import run_python, start_python

_SCRIPT = """
import json, shutil, sys, traceback
import tensorflow as tf

tf.config.experimental.enable_tensor_float_32_execution(False)
tf.function(lambda x: x + 1, jit_compile=True)(tf.ones(1))
for name in [name for name in sys.modules if name.startswith("tensorflow.lite")]:
    sys.modules[name] = None  # importing it now fails
import tf_fastops as fo
from integration import zoo
from catalogue import CASES
from scatter.cases import INDEX
from support import assert_same

failures = {}

def check(name, function, expected):
    try:
        assert_same(function(), expected)
        failures.setdefault(name, "")
    except Exception:
        failures[name] = traceback.format_exc()

tf.load_op_library(shutil.copy(fo.library_path(), sys.argv[1]))
compiled = tf.function(fo.hadamard_transform, jit_compile=True)
check("late import", lambda: compiled(tf.ones(2)), tf.constant([2.0, 0.0]))

def ways(function, tensors):
    specs = [tf.TensorSpec([None] * t.shape.rank, t.dtype) for t in tensors]

    def portable():
        with fo.portable():
            return function(*tensors)

    traced = tf.function(lambda *x: function(*x), input_signature=specs, autograph=False)
    return [lambda: function(*tensors), lambda: traced(*tensors), portable]

def default_counts(src, index):
    segments = fo.Segments.from_index(index)
    sums = fo.scatter_sum(src, index)
    return sums, fo.gather_scatter(src, index, index), fo.gather(sums, segments)

uses = {name: (case.with_gradients, case.tensors()) for name, case in CASES.items()}
for dtype in (tf.int32, tf.int64):
    uses[dtype.name] = (default_counts, [tf.ones(7), tf.constant(INDEX, dtype)])
before = {name: function(*tensors) for name, (function, tensors) in uses.items()}
model, batch = zoo.build(), zoo.batch()
outputs = model(batch)

tf.experimental.numpy.experimental_enable_numpy_behavior(dtype_conversion_mode="safe")
for name, use in uses.items():
    for number, way in enumerate(ways(*use)):
        check(f"numpy behaviour {name} {number}", way, before[name])
check("numpy behaviour in layers", lambda: model(batch), outputs)
print(json.dumps(failures))
"""


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """What each check raised, or an empty string."""
    return json.loads(run_python(_SCRIPT, tmp_path_factory.mktemp("copy")).splitlines()[-1])


@pytest.mark.xdist_group("settings")
def test_late_import_without_litert_and_a_second_copy(failures):
    """XLA reads its registry once, and aborts if a handler is registered twice."""
    assert failures["late import"] == ""


@pytest.mark.xdist_group("settings")
def test_every_function_under_safe_numpy_behaviour(failures):
    checks = {name: text for name, text in failures.items() if name.startswith("numpy")}
    assert len(checks) > 60
    assert not any(checks.values()), "\n".join(f"{n}: {t}" for n, t in checks.items() if t)


def test_a_backend_that_cannot_be_imported_is_named(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    done = start_python("import sys; sys.modules['torch'] = None; import tf_fastops")
    assert "set KERAS_BACKEND=tensorflow" in done.stderr.splitlines()[-1]
