"""The public functions of rotated quantisation, native and portable, against the reference."""

import contextlib
import pickle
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


def assert_same_but_for_division(quantized, expected, format, x, block_size, signs):
    """For quotients within 2 ulp: a scale is one, and a code can differ only beside a tie."""
    codes, scales = map(np.asarray, quantized)
    np.testing.assert_array_max_ulp(scales, expected[1], 2)
    y = hadamard.transform(x.numpy().astype(np.float64), block_size=block_size) / block_size**0.5
    steps = np.repeat(scales, y.shape[-1] // scales.shape[-1], -1)
    assert np.all(np.abs(reference.decode(codes, scales, format) - y) <= (0.5 + 1e-4) * steps)


def check(x, format, mode=lambda f: f, group_size=None, exact_division=True, **rotation):
    rotation = {"signs": None} | rotation

    @mode
    def run(x):
        quantized = fo.hadamard_quantize(x, format, group_size=group_size, **rotation)
        back = fo.hadamard_dequantize(quantized, format, dtype=x.dtype, **rotation)
        fake = fo.hadamard_fake_quantize(x, format, group_size=group_size, **rotation)
        return quantized, back, fake

    quantized, *results = run(x)
    assert isinstance(quantized, fo.Quantized)
    if not group_size and format != "mxfp4" and quantized.block_size < 32:
        group_size = x.shape[-1]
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
        (lambda a, b: fo.hadamard_dequantize((codes, a), "int4", signs=b), [scales, signs]),
        (lambda a, b: fo.hadamard_fake_quantize(a, signs=b), [x, signs]),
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
        quantized = [
            convert(part) for part in fo.hadamard_quantize([1, 2, 3, 8], "int4", signs=None)
        ]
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


def relative_error(y, x):
    return np.linalg.norm(np.asarray(y, np.float64) - x) / np.linalg.norm(np.asarray(x, np.float64))


def test_the_defaults_suit_data_of_one_sign(device):
    x = np.maximum(np.random.default_rng(0).normal(size=(64, 4096)), 0).astype(np.float32)
    assert relative_error(fo.hadamard_dequantize(fo.hadamard_quantize(x, "int4")), x) < 0.17
    assert relative_error(fo.hadamard_fake_quantize(x, "int4"), x) < 0.17


def test_the_fixed_signs_never_change():
    period = fo.random_signs(32768, 0)
    for length in (6, 50257):
        np.testing.assert_array_equal(
            fo.hadamard_quantize(tf.ones(length)).signs, np.resize(period, length)
        )


@both_forms
@pytest.mark.parametrize(("length", "block_size"), [(50257, None), (64, 1), (48, None)])
def test_a_short_block_shares_the_scale_of_its_row(device, length, block_size, form):
    with form():
        assert fo.hadamard_quantize(tf.ones([2, length]), block_size=block_size).scales.shape == (
            2,
            1,
        )


def test_it_knows_how_it_was_made(device, mode):
    x, signs = tf.random.normal([3, 96]), fo.random_signs(96, 5)
    q = mode(lambda x: fo.hadamard_quantize(x, "int4", block_size=48, signs=signs))(x)
    assert (q.format, q.block_size, q.signs.numpy().tolist()) == ("int4", 48, signs.tolist())
    back = mode(fo.hadamard_dequantize)(q)
    assert relative_error(back, x) < 0.2
    rebuilt = fo.Quantized(*map(np.asarray, q), format="int4", block_size=48, signs=signs)
    for same in (rebuilt, pickle.loads(pickle.dumps(q))):
        np.testing.assert_array_equal(fo.hadamard_dequantize(same), back)


def test_it_passes_through_a_saved_model(tmp_path):
    module = tf.Module()
    module.run = tf.function(fo.hadamard_quantize, input_signature=[tf.TensorSpec([None, 8])])
    tf.saved_model.save(module, tmp_path)
    assert relative_error(fo.hadamard_dequantize(tf.saved_model.load(tmp_path).run(X)), X) < 0.01


@both_forms
@every_format
@pytest.mark.parametrize("block_size", [None, 12])
def test_the_largest_numbers_stay_finite(device, format, block_size, form):
    rows = {
        np.float16: np.tile([65504, 100, -20000, 7], 3),
        np.float32: np.full(4096 * 3, 1e35 if block_size is None else 5e37),
    }
    for dtype, row in rows.items():
        options = {"format": format, "block_size": block_size, "signs": None}
        with form():
            back = fo.hadamard_dequantize(
                fo.hadamard_quantize(row.astype(dtype), **options), dtype=dtype
            )
            fake = fo.hadamard_fake_quantize(row.astype(dtype), **options)
        assert relative_error(back, row) < 0.25 and relative_error(fake, row) < 0.25


def test_what_never_was_a_float16_overflows(device):
    assert np.isinf(fo.hadamard_dequantize(fo.hadamard_quantize([1e6]), dtype=tf.float16)).all()


@both_forms
def test_mxfp4s_least_scale(device, form):
    """The codes are 6 and 1. The latter is denormal, which TensorFlow's own CPU ops make 0."""
    least = fo.Quantized([0x27], [0], format="mxfp4", block_size=1, signs=None)
    with form():
        six, one = fo.hadamard_dequantize(least).numpy().view(np.uint32)
    assert six == np.float32(6 * 2.0**-127).view(np.uint32)
    assert one == 1 << 22 or (form is fo.portable and one == 0)


@both_forms
@pytest.mark.parametrize(("block_size", "code"), [(1, 0x88), (4, 0)])
def test_the_code_of_minus_zero(device, block_size, code, form):
    with form():
        q = fo.hadamard_quantize(
            -np.zeros(4, np.float32), "mxfp4", block_size=block_size, signs=None
        )
    assert q.codes.numpy().tolist() == [code] * 2


def bare(*pair, format="int8", signs=None, **options):
    return fo.hadamard_dequantize(pair, format, signs=signs, **options)


X, CODES = np.ones((2, 8), np.float32), np.ones((2, 8), np.int8)
BAD = {
    "format is 'fp8'": lambda: fo.hadamard_quantize(X, "fp8"),
    "format is 4": lambda: bare(CODES, X, format=4),
    "x is a scalar": lambda: fo.hadamard_quantize(1.0),
    "x has dtype int8": lambda: fo.hadamard_quantize(CODES),
    "must have an even length": lambda: fo.hadamard_fake_quantize(X[:, :7], "int4"),
    "group_size is 3; it must divide": lambda: fo.hadamard_quantize(X, group_size=3),
    "group_size is 0": lambda: fo.hadamard_quantize(X, group_size=0),
    "block_size is 16": lambda: bare(CODES, X, block_size=16),
    "no Hadamard transform of size 6": lambda: fo.hadamard_quantize(X[:, :6], block_size=6),
    "signs has shape .8.": lambda: bare(CODES.view(np.uint8), X, format="int4", signs=X[0]),
    "codes has dtype int8; in the format int4": lambda: bare(CODES, X, format="int4"),
    "scales has dtype float32": lambda: bare(CODES.view(np.uint8), X, format="mxfp4"),
    "number of equal groups": lambda: bare(CODES, X[:, :3]),
    "all but the last axis": lambda: bare(CODES, X[:1]),
    "pair of codes and scales": lambda: fo.hadamard_dequantize(CODES),
    "dtype is tf.int32": lambda: bare(CODES, X, dtype=tf.int32),
    "signs is not given": lambda: fo.hadamard_dequantize((CODES, X)),
    "signs is not given,": lambda: fo.hadamard_dequantize(fo.Quantized(CODES, X)),
    "signs is not given, and": lambda: fo.Quantized(CODES, X, format="int8"),
    "signs has the value 2": lambda: fo.hadamard_quantize(X, signs=2 * X[0]),
    "signs has the value 0": lambda: fo.hadamard_fake_quantize(X, signs=tf.Variable(tf.zeros(8))),
    "signs has the value 3": lambda: bare(CODES, X, signs=[3] * 8),
    "signs is 'random'": lambda: fo.hadamard_quantize(X, signs="random"),
    "but quantized was made with 'int8'": lambda: fo.hadamard_dequantize(
        fo.hadamard_quantize(X), "int4"
    ),
    "but quantized was made with 8": lambda: fo.hadamard_dequantize(
        fo.hadamard_quantize(X), block_size=4
    ),
    "signs differs": lambda: fo.hadamard_dequantize(fo.hadamard_quantize(X), signs=None),
    "signs differs from": lambda: fo.hadamard_dequantize(fo.hadamard_quantize(X), signs=X[0]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with rejected(message):
        BAD[message]()
