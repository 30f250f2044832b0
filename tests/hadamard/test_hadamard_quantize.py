"""The public functions of rotated quantisation, native and portable, against the reference."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from hadamard import reference as hadamard
from hadamard import reference_quantization as reference
from hadamard.inputs import hard_groups, small_integers
from support import gradients, rejected, rounded
from tolerance import assert_within

FIXTURES = Path(__file__).parents[1] / "fixtures" / "quantization"
every_format = pytest.mark.parametrize("format", reference.FORMATS)
both_forms = pytest.mark.parametrize(
    "form", [contextlib.nullcontext, fo.portable], ids=["native", "portable"]
)


def assert_same_bytes(quantized, expected):
    for got, wanted in zip(map(np.asarray, quantized), expected, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_array_equal(got, wanted)


def assert_same_but_for_division(quantized, expected, format, x, block_size):
    """For quotients within 2 ulp: a scale is one, and a code can differ only beside a tie."""
    codes, scales = map(np.asarray, quantized)
    np.testing.assert_array_max_ulp(scales, expected[1], 2)
    y = hadamard.transform(x.numpy().astype(np.float64), block_size=block_size) / block_size**0.5
    steps = np.repeat(scales, y.shape[-1] // scales.shape[-1], -1)
    assert np.all(np.abs(reference.decode(codes, scales, format) - y) <= (0.5 + 1e-4) * steps)


def check(x, format, mode=lambda f: f, group_size=None, exact_division=True, **rotation):
    @mode
    def run(x):
        quantized = fo.hadamard_quantize(x, format, group_size=group_size, **rotation)
        back = fo.hadamard_dequantize(quantized, format, dtype=x.dtype, **rotation)
        fake = fo.hadamard_fake_quantize(x, format, group_size=group_size, **rotation)
        return quantized, back, fake

    quantized, *results = run(x)
    assert isinstance(quantized, fo.Quantized)
    expected = reference.quantize(x.numpy(), format, group_size=group_size, **rotation)
    if exact_division:
        assert_same_bytes(quantized, expected)
    else:
        assert_same_but_for_division(quantized, expected, format, x, **rotation)
    for result in results:
        assert result.dtype == x.dtype
        result = tf.cast(result, tf.float32) if x.dtype == tf.float64 else result
        assert_within(result, *reference.dequantized(*quantized, format, **rotation))


@both_forms
@every_format
def test_every_dtype(device, dtype, format, form):
    x, signs = small_integers((2, 3, 192))
    with form():
        check(rounded(x, dtype)[0], format, signs=signs)


@both_forms
@every_format
def test_every_mode(device, mode, format, form, request):
    """XLA's own division on a GPU is PTX's `div.full`, which is within 2 ulp."""
    x = tf.constant(small_integers((3, 96))[0], tf.float32)
    xla_on_gpu = request.node.callspec.params["mode"] == "xla" and "GPU" in device
    approximate = xla_on_gpu and form is fo.portable and format != "mxfp4"
    with form():
        check(x, format, mode, 48, exact_division=not approximate, block_size=8)


@both_forms
@pytest.mark.parametrize("length", [2, 10, 48])
def test_every_even_length(device, length, form):
    with form():
        for format in reference.FORMATS:
            check(tf.constant(small_integers((length,))[0], tf.float32), format)


@both_forms
@every_format
def test_ties_and_hard_numbers(device, format, form):
    with form():
        check(tf.constant(hard_groups(8)), format, block_size=1, group_size=8)


@pytest.mark.parametrize(("format", "error"), [("int8", 0.01), ("int4", 0.16), ("mxfp4", 0.13)])
def test_rotation_tames_outliers(device, format, error):
    x = np.random.default_rng(0).standard_t(2, (16, 1024)).astype(np.float32)
    y = fo.hadamard_fake_quantize(x, format, signs=fo.random_signs(1024, 0))
    assert np.linalg.norm(y - x) < error * np.linalg.norm(x)


@pytest.mark.parametrize("shape", [(0, 64), (3, 0)])
def test_empty(device, mode, shape):
    quantized = mode(lambda x: fo.hadamard_quantize(x, "mxfp4"))(tf.zeros(shape))
    assert [part.shape for part in quantized] == [(shape[0], shape[1] // n) for n in (2, 32)]
    assert mode(lambda q: fo.hadamard_dequantize(q, "mxfp4"))(quantized).shape == shape


@pytest.mark.parametrize("shape", [None, [None, None]])
def test_defaults_wait_for_an_unknown_length(device, shape):
    @tf.function(input_signature=[tf.TensorSpec(shape)])
    def run(x):
        return fo.hadamard_dequantize(fo.hadamard_quantize(x))

    x = tf.random.normal([2, 96])
    np.testing.assert_array_equal(run(x), fo.hadamard_fake_quantize(x))


@both_forms
def test_the_gradient_passes_straight_through(device, mode, dtype, form):
    x, backprop = (rounded(a, dtype)[0] for a in np.random.default_rng(0).normal(size=(2, 3, 32)))

    def function(x):
        return fo.hadamard_fake_quantize(x, "int4", signs=fo.random_signs(32, 0))

    with form():
        (gradient,) = mode(lambda x, backprop: gradients(function, [x], backprop))(x, backprop)
    np.testing.assert_array_equal(*(tf.cast(g, tf.float32) for g in (gradient, backprop)))


def test_gradients_in_scales_and_signs_are_those_of_the_portable_form(device):
    x, signs = (tf.constant(a, tf.float32) for a in small_integers((3, 16)))
    codes, scales = fo.hadamard_quantize(x, "int4", group_size=4)

    def twice(function, inputs):
        def first(*inputs):
            return gradients(lambda *args: tf.sin(function(*args) / 9), inputs)

        return first(*inputs) + gradients(lambda *args: list(map(tf.square, first(*args))), inputs)

    for function, inputs in [
        (lambda a, b: fo.hadamard_dequantize((codes, a), "int4", signs=b), [scales, signs * 1.5]),
        (lambda a, b: fo.hadamard_fake_quantize(a, signs=b), [x, signs * 1.5]),
    ]:
        with fo.portable():
            expected = twice(function, inputs)
        for got, wanted in zip(twice(function, inputs), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@both_forms
def test_codes_and_scales_have_no_gradient(form):
    with form():
        assert gradients(lambda x: fo.hadamard_quantize(x).scales, [tf.ones(4)]) == [None]


def test_lists_and_arrays():
    for convert in (np.asarray, lambda tensor: tensor.numpy().tolist()):
        quantized = [convert(part) for part in fo.hadamard_quantize([1, 2, 3, 8], "int4")]
        y = fo.hadamard_dequantize(quantized, "int4", signs=[1, 1, -1, 1], dtype="float16")
        assert y.dtype == tf.float16 and y.numpy().tolist() == [1, 2, -3, 8]


@both_forms
@every_format
def test_stored_bytes_never_change(device, format, form):
    stored = np.load(FIXTURES / f"{format}.npz")
    quantized, signs = (stored["codes"], stored["scales"]), fo.random_signs(384, 7)
    with form():
        assert_same_bytes(fo.hadamard_quantize(stored["x"], format, signs=signs), quantized)
        restored = fo.hadamard_dequantize(quantized, format, signs=signs)
    np.testing.assert_allclose(restored, stored["restored"], atol=1e-4)


def test_a_saved_model_still_loads():
    saved, signs = tf.saved_model.load(FIXTURES / "saved_model"), fo.random_signs(384, 7)
    for format in reference.FORMATS:
        stored = np.load(FIXTURES / f"{format}.npz")
        codes, scales, *results = saved.run(stored["x"], signs)[format]
        assert_same_bytes((codes, scales), (stored["codes"], stored["scales"]))
        np.testing.assert_allclose(results, [stored["restored"]] * 2, atol=1e-4)


X, CODES = np.ones((2, 8), np.float32), np.ones((2, 8), np.int8)
BAD = {
    "format is 'fp8'": lambda: fo.hadamard_quantize(X, "fp8"),
    "format is None": lambda: fo.hadamard_dequantize((CODES, X), None),
    "x is a scalar": lambda: fo.hadamard_quantize(1.0),
    "x has dtype int8": lambda: fo.hadamard_quantize(CODES),
    "must have an even length": lambda: fo.hadamard_fake_quantize(X[:, :7], "int4"),
    "group_size is 3; it must divide": lambda: fo.hadamard_quantize(X, group_size=3),
    "group_size is 0": lambda: fo.hadamard_quantize(X, group_size=0),
    "block_size is 16": lambda: fo.hadamard_dequantize((CODES, X), block_size=16),
    "no Hadamard transform of size 6": lambda: fo.hadamard_quantize(X[:, :6], block_size=6),
    "signs has shape .8.": lambda: fo.hadamard_dequantize(
        (CODES.view(np.uint8), X), "int4", signs=X[0]
    ),
    "codes has dtype int8; in the format int4": lambda: fo.hadamard_dequantize((CODES, X), "int4"),
    "scales has dtype float32": lambda: fo.hadamard_dequantize((CODES.view(np.uint8), X), "mxfp4"),
    "number of equal groups": lambda: fo.hadamard_dequantize((CODES, X[:, :3])),
    "all but the last axis": lambda: fo.hadamard_dequantize((CODES, X[:1])),
    "pair of codes and scales": lambda: fo.hadamard_dequantize(CODES),
    "dtype is tf.int32": lambda: fo.hadamard_dequantize((CODES, X), dtype=tf.int32),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with rejected(message):
        BAD[message]()
