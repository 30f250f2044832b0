"""Every case against its reference, and its gradients against finite differences."""

import numpy as np
import pytest
import tensorflow as tf

from catalogue import CASES, every_case_and_preparation
from support import check_second_derivative, gradients

SMOOTH = {name: case for name, case in CASES.items() if case.smooth}
every_smooth_case = pytest.mark.parametrize("case", SMOOTH.values(), ids=SMOOTH)

pytestmark = pytest.mark.usefixtures("full_precision")


@every_case_and_preparation
def test_values(case, device, dtype):
    tensors = case.tensors(dtype)
    stored = [tensor.numpy().astype(np.float64) for tensor in tensors[: len(case.floats)]]
    expected = case.reference(*stored, *case.indices)
    rounding = {tf.float16: 2e-3, tf.bfloat16: 2e-2, tf.float32: 2e-5, tf.float64: 1e-12}[dtype]
    tolerance = max(case.tolerance, rounding)
    actual = case.function(*tensors).numpy()
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.astype(np.float64), expected, tolerance, tolerance)


@every_smooth_case
def test_gradients(case, device):
    """Along a random direction in each input."""
    rng = np.random.default_rng(0)

    def function(*floats):
        return case.function(*map(tf.convert_to_tensor, floats), *case.indices)

    backprop = rng.normal(size=function(*case.floats).shape)
    for at, gradient in enumerate(gradients(function, case.floats, backprop)):
        step = rng.normal(size=case.floats[at].shape)
        ahead, behind = (
            function(*case.floats[:at], case.floats[at] + by * step, *case.floats[at + 1 :])
            for by in (1e-6, -1e-6)
        )
        exact = np.sum(tf.convert_to_tensor(gradient) * step)
        np.testing.assert_allclose(exact, np.sum((ahead - behind) * backprop) / 2e-6, 1e-6, 1e-6)


@every_smooth_case
def test_second_derivatives(case, device):
    check_second_derivative(lambda *floats: case.function(*floats, *case.indices), case.floats)
