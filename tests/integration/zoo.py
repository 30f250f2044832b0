"""One functional model with a branch for every layer."""

import keras
import numpy as np

import tf_fastops as fo
from scatter.cases import INDEX, SOURCE

_FIELDS = fo.Segments._fields


def batch(items=2):
    rng = np.random.default_rng(items)
    floats = {
        "grid": (items, 2, 3, 4, 3),
        "image": (items, 5, 6, 3),
        "rows": (items, 24),
        "nodes": (5, 3),
        "edges": (7, 3),
    }
    return {
        **{name: rng.uniform(size=shape).astype(np.float32) for name, shape in floats.items()},
        **dict(zip(_FIELDS, map(np.asarray, fo.Segments.from_index(INDEX, 5)), strict=True)),
        "view": np.arange(items)[:, None] % 3,
        "source": SOURCE,
        "target": INDEX,
        "graph": np.array([0, 0, 1, 1, -1]),
        "sizes": np.array([2, 2]),
    }


def build():
    keras.utils.set_random_seed(0)
    x = {
        name: keras.Input(value.shape[1:], dtype=value.dtype.name, name=name)
        for name, value in batch().items()
    }
    segments = fo.Segments(*(x[name] for name in _FIELDS))

    def dense(name, units, activation=None):
        """Gives every input of every layer weights of its own, which only its gradient moves."""
        return keras.layers.Dense(units, activation)(x[name])

    layers = fo.layers
    outputs = {
        "slice": layers.BilateralSlice(True)([dense("grid", 2), dense("image", 1, "sigmoid")]),
        "slice_apply": layers.BilateralSliceApply()(
            [dense("grid", 6), dense("image", 1, "sigmoid"), dense("image", 2)]
        ),
        "correct": layers.BilateralGrid(3, (2, 3, 4), 0.1)([dense("image", 3), x["view"]]),
        "graded": layers.LUT(3)(dense("image", 3, "sigmoid")),
        "hadamard": layers.Hadamard(base=fo.hadamard_matrix(12).T, signs_seed=1)(dense("rows", 24)),
        "fastfood": layers.Fastfood(20, seed=2)(dense("rows", 6)),
        "scatter": layers.Scatter("max", 0)([dense("edges", 2), x["target"], x["nodes"]]),
        "grouped": layers.Scatter("mean", 0)([dense("edges", 2), segments]),
        "softmax": layers.ScatterSoftmax(0, 5)(
            [keras.layers.Dense(2, use_bias=False)(x["edges"]), x["target"]]
        ),
        "gather": layers.Gather(0)([dense("nodes", 2), x["source"]]),
        "messages": layers.GatherScatter("mean")(
            [dense("nodes", 2), x["source"], segments], weights=dense("edges", 2)
        ),
        "dots": layers.EdgeDot()([dense("nodes", 2), dense("nodes", 2), x["source"], segments]),
        "attention": layers.GraphAttention(2)([dense("nodes", 2), x["source"], segments]),
        "typed": layers.SegmentDense(2, 5, "tanh")([dense("edges", 2), x["target"]]),
        "pooled": layers.PoolGraphs("mean")([dense("nodes", 2), x["graph"], x["sizes"]]),
    }
    return keras.Model(x, outputs)


def moved(model):
    """The model with weights that loading cannot get right by initialising them."""
    rng = np.random.default_rng(3)
    for weight in model.trainable_weights:
        weight.assign_add(rng.normal(0, 0.1, weight.shape))
    return model
