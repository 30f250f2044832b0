"""Every layer in ONNX Runtime, at sizes that the export has not seen."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from integration import zoo
from integration.onnx_runner import onnx_runner
from support import assert_same
from tf_fastops import layers

pytest.importorskip("tf2onnx")
pytestmark = pytest.mark.usefixtures("full_precision")

# A letter is a size that the model does not know. An index has the size that it counts.
FLOATS = {
    "grid": ("B", "Y", "X", "Z", 12),
    "guide": ("B", "H", "W"),
    "image": ("B", "H", "W", 3),
    "coords": ("B", "H", "W", 2),
    "rays": ("B", 3),
    "ray_coords": ("B", 2),
    "rows": ("B", "H", 24),
    "nodes": ("N", 4),
    "edges": ("E", 4),
    "weights": ("E",),
}
INDICES = {
    "view": ("B", "V"),
    "source": ("E", "N"),
    "target": ("E", "N"),
    "type": ("E", "V"),
    "counts": ("V", "V"),
}
SIZES = [
    dict(zip("BHWYXZNEV", sizes, strict=True))
    for sizes in [
        (2, 5, 6, 2, 3, 4, 5, 7, 3),
        (3, 17, 9, 4, 2, 8, 40, 9000, 3),
        (1, 1, 1, 1, 1, 1, 1, 1, 3),
        (1, 2, 3, 2, 2, 2, 3, 0, 3),
    ]
]
GRAPH = "nodes source target"
# A layer, and its inputs.
CASES = {
    "slice": (layers.BilateralSlice, "grid guide"),
    "slice_apply": (layers.BilateralSliceApply, "grid guide image coords=coords"),
    "grid": (lambda: layers.BilateralGrid(3, (2, 3, 4)), "image view"),
    "grid_uint8": (lambda: layers.BilateralGrid(3, (2, 3, 4)), "photo view"),
    "grid_rays": (lambda: layers.BilateralGrid(3, (2, 3, 4)), "rays view coords=ray_coords"),
    "lut": (lambda: layers.LUT(5), "image"),
    "lut_uint8": (lambda: layers.LUT(5), "photo"),
    "hadamard": (lambda: layers.Hadamard(signs_seed=1), "rows"),
    "fastfood": (lambda: layers.Fastfood(40), "rows"),
    "sum": (lambda: layers.Scatter("sum", 0), "edges target nodes"),
    "min": (lambda: layers.Scatter("min", 0, return_arg=True), "edges target nodes"),
    "softmax": (lambda: layers.ScatterSoftmax(0), "edges target nodes"),
    "gather": (lambda: layers.Gather(0), "nodes source"),
    "gcn": (lambda: layers.GatherScatter("mean"), f"{GRAPH} weights=weights"),
    "gine": (lambda: layers.GatherScatter(activation="relu"), f"{GRAPH} bias=edges"),
    "schnet": (lambda: layers.GatherScatter("max"), f"{GRAPH} weights=edges bias=weights"),
    "edge_dot": (layers.EdgeDot, f"nodes {GRAPH}"),
    "typed": (lambda: layers.SegmentDense(2, 3, "sigmoid"), "edges type"),
    "pooled": (lambda: layers.PoolGraphs("mean"), "edges type counts"),
    "with_edges": (lambda: layers.GraphAttention(3, 2), f"{GRAPH} nodes edges=edges"),
    "dot": (lambda: layers.GraphAttention(3, 2, "dot"), GRAPH),
    "additive": (lambda: layers.GraphAttention(3, 2, "additive", 0.5), GRAPH),
    "gatv2": (lambda: layers.GraphAttention(3, 2, "gatv2"), GRAPH),
}


def draw(name, sizes):
    if name == "photo":
        return (draw("image", sizes) * 256).astype(np.uint8)
    rng = np.random.default_rng(list(name.encode()))
    if name in INDICES:
        length, count = map(sizes.get, INDICES[name])
        return rng.integers(0 if name == "view" else -1, count, length)
    values = rng.random([sizes.get(size, size) for size in FLOATS[name]], np.float32)
    return 2 * values - 1 if name in ("nodes", "edges") else values


def symbolic(name):
    shape = {"photo": FLOATS["image"], **FLOATS}.get(name, ["E"])
    known = [size if isinstance(size, int) else None for size in shape]
    return keras.Input(batch_shape=known, dtype=draw(name, SIZES[0]).dtype.name, name=name)


def model_of(layer, inputs):
    words = [word.rpartition("=") for word in inputs.split()]
    x = {name: symbolic(name) for _, _, name in words}
    listed = [x[name] for keyword, _, name in words if not keyword]
    keywords = {keyword: x[name] for keyword, _, name in words if keyword}
    return keras.Model(x, layer(listed if len(listed) > 1 else listed[0], **keywords))


def test_every_layer_has_a_case():
    assert {type(make()).__name__ for make, _ in CASES.values()} == set(layers.__all__)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_same_numbers(case, tmp_path):
    make, inputs = CASES[case]
    keras.utils.set_random_seed(0)
    model = zoo.moved(model_of(make(), inputs))
    fo.export(model, tmp_path / "m.onnx", "onnx")
    run = onnx_runner(tmp_path / "m.onnx")
    for sizes in SIZES:
        x = {name: draw(name, sizes) for name in model.input}
        got, wanted = run(**x), model(x)
        if "photo" in x:  # a last bit can decide the rounding
            np.testing.assert_allclose(*tf.nest.flatten(got), wanted.numpy().astype(int), atol=1)
        else:
            assert_same(got, wanted)
