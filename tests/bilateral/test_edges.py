"""Known values, special values and bad input."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import tf_fastops as fo
from support import gradients, rejected

RAMP = np.arange(8, dtype=np.float32).reshape(1, 1, 1, 8, 1)
OPS = tf.load_op_library(fo.library_path())


def ones(*shape):
    return np.ones(shape, np.float32)


def test_ramp(device):
    guide = [[[0, 0.25, 0.5, 1]]]
    assert fo.bilateral_slice(RAMP, guide).numpy().ravel().tolist() == [0, 1.5, 3.5, 7]
    aligned = fo.bilateral_slice(RAMP, guide, align_corners=True)
    assert aligned.numpy().ravel().tolist() == [0, 1.75, 3.5, 7]


def test_matrix_layout(device):
    grid = np.broadcast_to(np.arange(12, dtype=np.float32), (1, 2, 2, 2, 12))
    output = fo.bilateral_slice_apply(grid, [[[0.5]]], [[[[1, 2, 3]]]])
    assert output.numpy().ravel().tolist() == [11, 39, 67]


@pytest.mark.parametrize("width", [1, 64])
def test_constant_grid_has_no_slope(device, width):
    grid, guide = 0.37 * ones(1, 3, 3, 8, 12), ones(1, 9, width) * 3.5 / 8
    _, slope, _ = gradients(fo.bilateral_slice_apply, [grid, guide, ones(1, 9, width, 3)])
    assert not slope.numpy().any()


def test_kinks_take_the_right_slope(device):
    guide = np.float32([[[0, 0.5, 1.5, 7.5, 8]]]) / 8
    _, slope = gradients(fo.bilateral_slice, [RAMP**2, guide])
    assert slope.numpy().ravel().tolist() == [0, 8, 24, 0, 0]


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("depth", [1, 8])
def test_huge_guide_reads_the_edge(device, align, depth):
    guide = np.tile(np.float32([-np.inf, -1e9, 1e9, np.inf]), (1, 16, 4))
    grid = RAMP[..., :depth, :] + 1

    def function(*args):
        return fo.bilateral_slice(*args, align_corners=align)

    np.testing.assert_array_equal(function(grid, guide)[..., 0], np.where(guide > 0, depth, 1))
    to_grid, to_guide = gradients(function, [grid, guide])
    assert to_grid.numpy().sum() == 256 and not to_guide.numpy().any()


@pytest.mark.parametrize("size", [2, 40])
def test_nan_guide_stays_in_its_pixel_and_item(device, size):
    guide = ones(2, size, size) / 2
    guide[1, 1, 0] = np.nan
    inputs = [ones(2, 2, 2, 4, 12), guide, ones(2, size, size, 3)]
    to_grid, to_guide, to_image = gradients(fo.bilateral_slice_apply, inputs)
    for tensor in (fo.bilateral_slice_apply(*inputs)[..., 0], to_guide, to_image[..., 2]):
        np.testing.assert_array_equal(np.isnan(tensor), np.isnan(guide))
    assert np.isnan(to_grid).any((1, 2, 3, 4)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("value", "side"),
    [
        (0.1, 1000),
        pytest.param(0.1, 3000, marks=pytest.mark.slow),
        pytest.param(1.0, 3000, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("with_coords", [False, True])
def test_long_sums_stay_accurate(device, value, side, with_coords):
    guide = tf.fill([1, side, side], 0.3)
    coords = tf.stack([guide, guide], -1) if with_coords else None
    total = fo.bilateral_splat(tf.fill([1, side, side, 1], value), guide, (1, 1, 1), coords=coords)
    np.testing.assert_allclose(total.numpy().item(), side**2 * value, rtol=1e-5)


@pytest.mark.parametrize("pixels", [(0, 3, 4), (2, 0, 4), (2, 3, 0), (2, 20, 20)])
@pytest.mark.parametrize("outputs", [0, 3])
def test_empty(device, mode, pixels, outputs):
    inputs = [ones(pixels[0], 2, 2, 2, 4 * outputs), ones(*pixels), ones(*pixels, 3)]

    def run(*args):
        return fo.bilateral_slice_apply(*args), gradients(fo.bilateral_slice_apply, args)

    output, grads = mode(run)(*inputs)
    assert output.shape == (*pixels, outputs)
    assert [grad.shape for grad in grads] == [value.shape for value in inputs]
    assert any(grad.numpy().any() for grad in grads) == bool(np.size(output))


@pytest.mark.parametrize(("index", "size"), [(3, 1), (-1, 30), (2**40, 30)])
def test_index_outside_the_bank(device, mode, index, size):
    inputs = [ones(3, 2, 2, 2, 12), ones(2, size, size), ones(2, size, size, 3)]

    def function(*args, validate=False):
        return fo.bilateral_slice_apply(*args, grid_index=[1, index], validate=validate)

    with rejected(f"grid_index is {index} at position 1, but there are 3 grids"):
        mode(function)(*inputs, validate=True).numpy()
    output = mode(function)(*inputs).numpy()
    assert np.isnan(output[1]).all() and np.allclose(output[0], 4)
    to_bank, to_guide, _ = gradients(function, inputs)
    np.testing.assert_allclose(np.sum(to_bank, (1, 2, 3, 4)), [0, 12 * size**2, 0], rtol=1e-5)
    assert np.isnan(to_guide[1]).all()


def test_gradient_alone_checks_the_index(device, mode):
    def function(bank, index, validate):
        def sliced(bank):
            return fo.bilateral_slice(bank, ones(1, 2, 2), grid_index=index, validate=validate)

        return gradients(sliced, [bank], tf.ones([1, 2, 2, 1]))[0]

    bank, index = tf.ones([2, 2, 2, 2, 1]), tf.constant([5], tf.int64)
    with rejected("grid_index is 5 at position 0, but there are 2 grids"):
        mode(function)(bank, index, True).numpy()
    assert not mode(function)(bank, index, False).numpy().any()


GRID, GUIDE, IMAGE = ones(1, 2, 2, 2, 12), ones(1, 4, 5), ones(1, 4, 5, 3)
BAD = {
    "batch size 64 but guide has 1": lambda: fo.bilateral_slice(ones(64, 2, 2, 2, 1), GUIDE),
    "must each be at least 1": lambda: fo.bilateral_slice(ones(1, 2, 2, 0, 1), GUIDE),
    "grid has shape .2, 2, 2, 12.": lambda: fo.bilateral_slice(GRID[0], GUIDE),
    "guide has shape .1, 4, 5, 3.": lambda: fo.bilateral_slice(GRID, IMAGE),
    "needs a channel": lambda: fo.bilateral_slice_apply(GRID, GUIDE, ones(1, 4, 5, 0), False),
    "multiple of Cin . has_offset = 5": lambda: fo.bilateral_slice_apply(
        GRID, GUIDE, ones(1, 4, 5, 4)
    ),
    "last size must be": lambda: fo.bilateral_slice_apply(ones(1, 2, 2, 2, 4, 3), GUIDE, IMAGE),
    "input has shape": lambda: fo.bilateral_slice_apply(GRID, GUIDE, ones(1, 5, 4, 3)),
    "coords has shape": lambda: fo.bilateral_slice(GRID, GUIDE, coords=IMAGE),
    "grid_index has shape": lambda: fo.bilateral_slice(GRID, GUIDE, grid_index=[0, 0]),
    "grid_index has dtype": lambda: fo.bilateral_slice(GRID, GUIDE, grid_index=[0.5]),
    "backprop has shape .1, 4, 5, 3.": lambda: OPS.bilateral_slice_grad(GRID, GUIDE, IMAGE),
    "backprop has shape .1, 4, 5.": lambda: OPS.bilateral_slice_apply_grad(
        GRID, GUIDE, IMAGE, GUIDE
    ),
    "derivative is 2": lambda: OPS.bilateral_slice(GRID, GUIDE, derivative=2),
    "must be .GH, GW, D.": lambda: fo.bilateral_splat(IMAGE, GUIDE, (2, 2)),
    "grid_shape is -1": lambda: fo.bilateral_splat(IMAGE, GUIDE, (2, 2, -1)),
    "grid_shape has shape": lambda: fo.bilateral_splat(IMAGE, GUIDE, (2, 0, 2)),
    "grid_shape .* may have at most": lambda: fo.bilateral_splat(IMAGE, GUIDE, (2**30,) * 3),
    "values has shape": lambda: fo.bilateral_splat(GUIDE, GUIDE, (2, 2, 2)),
    "has dtype float64 but": lambda: fo.bilateral_slice(
        tf.constant(GRID), tf.constant(GUIDE, tf.float64)
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with rejected(message):
        BAD[message]()


def test_every_mode_and_device_gives_the_same_message(device, mode):
    with rejected("batch size 64 but guide has 1"):
        mode(BAD["batch size 64 but guide has 1"])()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(np.uint8, 128), (np.uint8, 1), (np.uint16, 0), (np.int64, 2), (np.int8, -1)],
)
@pytest.mark.parametrize("name", ["guide", "coords"])
def test_numpy_integers_are_not_positions(name, dtype, value):
    where = {"guide": GUIDE, "coords": ones(1, 4, 5, 2)}
    where[name] = np.full(where[name].shape, value, dtype)
    grid, image = tf.constant(GRID), tf.constant(IMAGE)
    for call in (
        lambda: fo.bilateral_slice(grid, **where),
        lambda: fo.bilateral_slice_apply(grid, input=image, **where),
        lambda: fo.bilateral_splat(image, grid_shape=(2, 2, 2), **where),
    ):
        with pytest.raises(TypeError, match=f"{name} has dtype {np.dtype(dtype)}; .* floats in"):
            call()


def test_numpy_integers_that_mean_themselves_adopt_the_dtype():
    ramp = tf.constant(RAMP)
    assert fo.bilateral_slice(ramp, np.array([[[0, 1]]])).numpy().ravel().tolist() == [0, 7]
    image = np.full((1, 1, 1, 1), 200, np.uint8)
    assert fo.bilateral_slice_apply(ramp, [[[1]]], image, False).numpy().item() == 1400


def test_static_shapes():
    def shape(function, *shapes):
        specs = [tf.TensorSpec(shape) for shape in shapes]
        return tf.function(function).get_concrete_function(*specs).output_shapes.as_list()

    apply = fo.bilateral_slice_apply
    assert shape(apply, [2, 4, 4, 8, 12], [None, 5, None], [None, None, 7, 3]) == [2, 5, 7, 3]
    assert shape(apply, None, None, None) == [None] * 4
    assert shape(fo.bilateral_slice, [None] * 4 + [3, 4], None) == [None] * 3 + [3, 4]


def test_hdrnet_graph_loads(device):
    dtype = 'attr { key: "dtype" value { type: DT_FLOAT } }'
    nodes = "".join(f'node {{ name: "{name}" op: "Placeholder" {dtype} }}' for name in "abc")
    offset = 'attr { key: "has_offset" value { b: true } }'
    nodes += f"""
        node {{ name: "s" op: "BilateralSlice" input: ["a", "b"] }}
        node {{ name: "ds" op: "BilateralSliceGrad" input: ["a", "b", "s"] }}
        node {{ name: "y" op: "BilateralSliceApply" input: ["a", "b", "c"] {offset} }}
        node {{ name: "dy" op: "BilateralSliceApplyGrad" input: ["a", "b", "c", "y"] {offset} }}"""
    graph = text_format.Parse(nodes, tf.compat.v1.GraphDef())

    @tf.function
    def run(a, b, c):
        inputs = {"a": a, "b": b, "c": c}
        return tf.graph_util.import_graph_def(graph, inputs, ["s:0", "ds:0", "y:0", "dy:2"])

    sliced, to_grid, output, to_image = run(*map(tf.constant, (GRID, GUIDE, IMAGE)))
    assert np.allclose(sliced, 1) and np.allclose(output, 4) and np.allclose(to_image, 12)
    assert np.isclose(np.sum(to_grid), 20 * 12)


@pytest.mark.parametrize(("items", "with_coords"), [(2, False), (2, True), (300, False)])
def test_xla_plans_the_scratch_for_optional_inputs(device, deterministic, items, with_coords):
    """Coordinates, a bank and a large batch each change which kernels run."""
    rng = np.random.default_rng(0)
    bank, guide, coords = map(rng.random, [(3, 2, 2, 4, 4), (items, 24, 24), (items, 24, 24, 2)])
    options = {"grid_index": rng.integers(0, 3, items), "coords": coords if with_coords else None}

    def run(bank, guide):
        def function(*inputs):
            return fo.bilateral_slice(*inputs, **options)

        return function(bank, guide), *gradients(function, [bank, guide])

    compiled = tf.function(run, jit_compile=True, autograph=False)
    for actual, wanted in zip(compiled(bank, guide), run(bank, guide), strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.huge
def test_over_two_billion_elements(device):
    side = 27000
    image, guide = tf.ones([1, side, side, 3], tf.bfloat16), tf.zeros([1, side, side], tf.bfloat16)
    grid = tf.ones([1, 2, 2, 2, 12], tf.bfloat16)
    assert (fo.bilateral_slice_apply(grid, guide, image)[0, -1].numpy() == 4).all()
    to_grid, _, to_image = OPS.bilateral_slice_apply_grad(grid, guide, image, image)
    assert (to_image[0, -1].numpy() == 3).all()
    np.testing.assert_allclose(to_grid[0, :, :, 0].numpy().astype(float), side**2 / 4, rtol=2**-8)
