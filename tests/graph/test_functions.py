"""The fused layers through their public functions. kernels/ goes through their plans."""

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from graph import reference
from support import assert_repeats, check_all_gradients, gradients, rejected, rounded
from tolerance import assert_within

SOURCE, TARGET = np.array([1, 3, 0, -1, 2, 0, 1, 2]), np.array([2, 0, -1, 2, 0, 2, 4, 2])
each_score = pytest.mark.parametrize("score", ["dot", "additive", "gatv2"])


def normal(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}


def attended(score, depth=3, width=2):
    scored = (2,) if score == "additive" else (2, depth)
    shapes = {"query": (5, *scored), "key": (4, *scored), "value": (4, 2, width)}
    shapes |= {"weights": (8, 2), "bias": (8, 2)} | (
        {"attention": scored} if score == "gatv2" else {}
    )
    return normal(**shapes)


def by_position(function, names, **fixed):
    return lambda *tensors: function(**dict(zip(names, tensors, strict=True)), **fixed)


def check_against(expected, function, floats, backprop, dtype, mode, roundings=200):
    """`expected` takes what the tensors hold."""
    pairs = {
        name: rounded(array, dtype) for name, array in (floats | {"backprop": backprop}).items()
    }
    wanted = expected(**{name: exact for name, (_, exact) in pairs.items()})
    *tensors, upstream = (tensor for tensor, _ in pairs.values())
    output, grads = mode(lambda *x: (function(*x), gradients(function, x, upstream)))(*tensors)
    assert_within(output, *wanted["output"])
    for name, gradient in zip(floats, grads, strict=True):
        assert gradient.dtype == dtype
        assert_within(gradient, *wanted[f"{name}_grad"], roundings)


@each_score
def test_attention(score, device, mode):
    options = {"source": SOURCE, "target": TARGET, "score": score, "negative_slope": 0.1}
    options |= {"scale": 0.7} if score == "dot" else {}
    floats = attended(score)
    check_against(
        lambda **arrays: reference.attention(**arrays, **options),
        by_position(fo.graph_attention, floats, **options),
        floats,
        normal(backprop=(5, 2, 2))["backprop"],
        tf.float64,
        mode,
    )


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_messages(reduce, device, dtype):
    floats = normal(values=(4, 2, 4), weights=(8, 1, 4), bias=(8, 2))
    options = {"source": SOURCE, "target": TARGET, "reduce": reduce}
    check_against(
        lambda **arrays: reference.messages(**arrays, **options, relu=True),
        by_position(fo.gather_scatter, floats, **options, num_segments=5, activation="relu"),
        floats,
        normal(backprop=(5, 2, 4))["backprop"],
        dtype,
        lambda function: function,
    )


@pytest.mark.parametrize(
    "shape", [(8,), (1,), (8, 1), (1, 2), (8, 2), (8, 2, 3), (8, 1, 3)], ids=str
)
def test_weights_of_every_shape(shape, device, mode):
    floats = normal(values=(4, 2, 3), weights=shape)
    check_against(
        lambda **arrays: reference.messages(**arrays, source=SOURCE, target=TARGET),
        by_position(fo.gather_scatter, floats, source=SOURCE, target=TARGET, num_segments=5),
        floats,
        normal(backprop=(5, 2, 3))["backprop"],
        tf.float32,
        mode,
    )


@pytest.mark.parametrize("features", [(3,), (2, 4)], ids=str)
def test_edge_dot(features, device, dtype):
    floats = normal(left=(4, *features), right=(5, *features))
    (left, exact_left), (right, exact_right) = (rounded(x, dtype) for x in floats.values())
    products = exact_left[SOURCE] * exact_right[TARGET]
    products[(SOURCE < 0) | (TARGET < 0)] = 0
    dots = fo.edge_dot(left, right, SOURCE, TARGET)
    assert_within(dots, products.sum(-1), np.abs(products).sum(-1))
    specs = [tf.TensorSpec(None, dtype)] * 2
    unranked = tf.function(lambda *nodes: fo.edge_dot(*nodes, SOURCE, TARGET), specs)
    assert_within(unranked(left, right), dots)


@each_score
def test_gradients_of_attention(score, device):
    floats = attended(score, depth=2, width=1)
    function = by_position(fo.graph_attention, floats, source=SOURCE, target=TARGET, score=score)
    check_all_gradients(function, list(floats.values()), device)


@pytest.mark.parametrize(("reduce", "bias"), [("sum", (8, 2)), ("mean", (1, 2)), ("max", (8,))])
def test_gradients_of_messages(reduce, bias, device):
    floats = normal(values=(4, 2), weights=(8, 2), bias=bias)
    options = {"source": SOURCE, "target": TARGET, "num_segments": 5, "reduce": reduce}
    function = by_position(fo.gather_scatter, floats, **options, activation="relu")
    check_all_gradients(function, list(floats.values()), device)


def test_gradients_of_edge_dot(device):
    inputs = list(normal(left=(4, 2, 2), right=(5, 2, 2)).values())
    check_all_gradients(lambda *nodes: fo.edge_dot(*nodes, SOURCE, TARGET), inputs, device)


def test_gradients_of_one_tensor_in_three_roles_and_of_the_scale(device):
    def attend(x, scale):
        return fo.graph_attention(x, x, x, SOURCE, TARGET, scale=scale[0])

    check_all_gradients(attend, list(normal(x=(5, 1, 2), scale=(1,)).values()), device)


def test_a_force_field_trains_on_its_forces(device, mode):
    """The gradient in the weights, of a loss on the gradient in the positions."""
    floats = normal(positions=(5, 3), kernel=(1, 4), x=(5, 4))
    source, target = np.abs(SOURCE), np.abs(TARGET)

    def loss(positions, kernel, x):
        def energy(positions):
            steps = fo.gather(positions, source, 0) - fo.gather(positions, target, 0)
            filters = tf.sin(tf.reduce_sum(tf.square(steps), 1, keepdims=True) @ kernel)
            h = fo.gather_scatter(x, source, target, 5, weights=filters)[:, None]
            return tf.square(fo.graph_attention(h, h, h, source, target))

        return tf.reduce_sum(tf.square(gradients(energy, [positions])[0]))

    positions, kernel, x = map(tf.constant, floats.values())
    exact = mode(lambda kernel: gradients(lambda k: loss(positions, k, x), [kernel])[0])(kernel)
    steps = 1e-6 * np.eye(4)
    numeric = [
        (loss(positions, kernel + s, x) - loss(positions, kernel - s, x)) / 2e-6 for s in steps
    ]
    np.testing.assert_allclose(exact[0], numeric, rtol=1e-5)


@each_score
@pytest.mark.parametrize("portable", [False, True])
def test_a_node_whose_scores_are_all_minus_infinity(score, portable, device):
    floats = attended(score)
    floats["bias"][TARGET == 2] = floats["bias"][1] = -np.inf
    floats["bias"][SOURCE < 0] = floats["weights"][TARGET < 0] = np.nan
    options = {"source": SOURCE, "target": TARGET, "score": score}
    attend = by_position(fo.graph_attention, floats, **options)

    def function(*tensors):
        with fo.portable() if portable else tf.name_scope("native"):
            return attend(*tensors)

    expected = lambda **arrays: reference.attention(**arrays, **options)  # noqa: E731
    check_against(expected, function, floats, np.ones((5, 2, 2)), tf.float64, lambda f: f)
    assert not function(*floats.values()).numpy()[[1, 2, 3]].any()
    seconds = gradients(
        lambda *x: gradients(lambda *y: tf.square(function(*y)), x), floats.values()
    )
    assert all(np.isfinite(second).all() for second in seconds)


def every_layer(x, edges, source, target, **options):
    return [
        fo.edge_dot(x, x, source, target, **options),
        fo.gather_scatter(x, source, target, 5, bias=edges, activation="relu", **options),
        fo.graph_attention(x, x, x, source, target, **options),
    ]


def test_segments_stand_for_either_end(device):
    source, target = np.array([0, 0, 1, 3, 3, 4]), np.array([1, 1, 1, 2, 4, 4])
    floats = list(map(tf.constant, normal(x=(5, 2, 4), edges=(6, 2, 4)).values()))

    def run(*ends):
        return [*every_layer(*floats, *ends), *gradients(lambda *x: every_layer(*x, *ends), floats)]

    def offsets(index):
        return fo.Segments.from_offsets(np.searchsorted(index, np.arange(6)))

    expected = run(source, target)
    for ends in [
        (fo.Segments.from_index(source, 5), fo.Segments.from_sorted_index(target, 5)),
        (offsets(source), target.astype(np.int32)),
        (source, offsets(target)),
        (offsets(source), offsets(target)),
    ]:
        for actual, wanted in zip(run(*ends), expected, strict=True):
            assert_within(actual, wanted, 10)


def test_sizes_are_the_degrees(device):
    for segments in (
        fo.Segments.from_index([2, -1, 0, 2], 4),
        fo.Segments.from_sorted_index([-1, 0, 2, 2], 4),
        fo.Segments.from_offsets([0, 1, 1, 3, 3]),
        fo.Segments(*(field.numpy() for field in fo.Segments.from_index([0, 2, 2], 4))),
    ):
        assert segments.sizes.dtype == tf.int64 and segments.sizes.numpy().tolist() == [1, 0, 2, 0]


@pytest.mark.parametrize("end", ["source", "target"])
@pytest.mark.parametrize("layer", range(3))
def test_an_index_that_is_too_large_raises_or_is_padding(layer, end, device, mode):
    floats = list(map(tf.constant, normal(x=(5, 2, 4), edges=(8, 2, 4)).values()))
    ends = {"source": SOURCE, "target": TARGET}
    too_large = ends | {end: np.where(ends[end] < 0, 5, ends[end])}

    def gradient(ends, **options):
        return gradients(lambda x: every_layer(x, floats[1], **ends, **options)[layer], floats[:1])[
            0
        ]

    with rejected(f"{end} is 5 at position"):
        mode(gradient)(tf.nest.map_structure(tf.constant, too_large))
    assert_within(gradient(too_large, validate=False), gradient(ends))


@pytest.mark.parametrize("by", ["determinism", "Segments"])
def test_results_repeat(device, by, request):
    rng = np.random.default_rng(1)
    source, target = (rng.zipf(1.5, 40_000) % 5 for _ in range(2))
    if by == "Segments":
        source, target = (fo.Segments.from_index(end, 5) for end in (source, target))
    else:
        request.getfixturevalue("deterministic")
    floats = [tf.constant(x, tf.float32) for x in normal(x=(5, 2, 4), edges=(1, 2)).values()]
    assert_repeats(lambda: every_layer(*floats, source, target))
    assert_repeats(lambda: gradients(lambda *x: every_layer(*x, source, target), floats))


ONES = np.ones((4, 2, 3), np.float32)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": "gat"}, "score is 'gat'; use one of"),
        ({"score": "additive"}, r"key has shape \[4, 2, 3\]; it must be \[4, 2\]"),
        ({"score": "gatv2"}, "attention must be given if score is 'gatv2'"),
        ({"attention": ONES[0]}, "attention must be given if score is 'gatv2', and only then"),
        ({"score": "gatv2", "attention": ONES[0], "scale": 2}, "scale was given, but score is"),
        ({"score": "gatv2", "attention": ONES[0].T}, "attention has shape"),
        ({"query": ONES[..., :2]}, r"query has shape \[4, 2, 2\]; it must be \[\?, 2, 3\]"),
        ({"value": ONES[:3]}, "key has shape .* with the nodes and heads of value"),
        ({"value": ONES[:, 0]}, "value has shape .* nodes, heads and features"),
        ({"value": None}, "value is None"),
        ({"value": ONES.astype(np.float64)}, "value has dtype float64 but query has float32"),
        ({"bias": np.ones((2, 3), np.float32)}, r"bias has shape \[2, 3\]; it must be \[2, 2\]"),
        ({"scale": float("nan")}, "scale is nan; it must be finite"),
        ({"scale": "1"}, "scale is '1'; it must be a Python number"),
        ({"negative_slope": None}, "negative_slope is None"),
        ({"target": [0]}, "target has shape .* must be a vector of length 2"),
        (
            {"target": fo.Segments(*np.uint32([[0, 1]] * 3), np.arange(3))},
            "2 segments but query has 4",
        ),
    ],
)
def test_mistakes_in_attention(changes, message):
    with rejected(message):
        fo.graph_attention(
            **dict.fromkeys(("query", "key", "value"), ONES)
            | {"source": [0, 1], "target": [1, 1]}
            | changes
        )


def test_mistakes_in_messages_and_edge_dot():
    for options, message in [
        ({"activation": "gelu"}, "activation is 'gelu'; use one of None, 'relu'"),
        ({"activation": tf.nn.relu}, "activation is <function"),
        ({"bias": [1.0] * 3}, r"bias has shape \[3\]; it must line up with .* \[2, 2, 3\]"),
        ({"bias": 1.0}, r"bias has shape \[\]"),
        ({"weights": ONES[:2, :, :2]}, "weights has shape"),
        ({"weights": ONES[:2, ..., None]}, "weights has shape"),
    ]:
        with rejected(message):
            fo.gather_scatter(ONES, [0, 1], [1, 1], **options)
    with rejected("values has dtype int32"):
        fo.gather_scatter(np.ones(2, np.int32), [0, 1], [1, 1], bias=[1, 2])
    with rejected(r"left has shape \(4,\); it must be \[N, F\] or"):
        fo.edge_dot(ONES[:, 0, 0], ONES[:, 0, 0], [0], [0])
    with rejected("right has shape"):
        fo.edge_dot(ONES, ONES[:, :1], [0], [0])
