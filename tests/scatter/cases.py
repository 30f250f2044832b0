"""This family's catalogue. See `catalogue`."""

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from case import Case, uniform_draws
from raw_call import RawCall, floats, sizes_of
from scatter import reference

INDEX = np.array([2, 0, -1, 2, 0, 2, 4])  # with padding, a lone element and empty segments
SOURCE = np.array([1, 3, 0, -1, 2, 0, 1])
_FLOOR = -50  # in place of -inf
_uniform = uniform_draws()


def _reduction(reduce):
    return Case(
        lambda src, index: tf.maximum(fo.scatter(src, index, 0, None, 5, reduce), _FLOOR),
        lambda src, index: np.maximum(reference.scatter(src, index, 0, 5, reduce), _FLOOR),
        _uniform((7, 2)),
        (INDEX,),
    )


def _max_with(src, initial, index):
    return np.maximum(reference.scatter(src, index, 1, 5, "max"), initial)  # as all are positive


def _softmax(src, index, segments=5):
    return np.exp(reference.log_softmax(src, index, -1, segments))


CASES = {
    **{name: _reduction(name) for name in ("sum", "mean", "prod", "min", "std", "logsumexp")},
    "max_initial": Case(
        lambda src, initial, index: fo.scatter_max(src, index, 1, initial)[0],
        _max_with,
        _uniform((2, 7, 2), (2, 5, 2)),
        (np.stack([INDEX, SOURCE]),),
    ),
    "softmax": Case(
        lambda src, index: fo.scatter_softmax(src, index, num_segments=5),
        _softmax,
        _uniform((2, 7)),
        (INDEX,),
    ),
    "log_softmax": Case(
        lambda src, index: tf.maximum(fo.scatter_log_softmax(src, index, num_segments=5), _FLOOR),
        lambda src, index: np.maximum(reference.log_softmax(src, index, -1, 5), _FLOOR),
        _uniform((2, 7)),
        (np.stack([INDEX, SOURCE]),),
    ),
    "gather": Case(
        fo.gather,
        lambda values, index: reference.gather(values, index, -1, np.empty((2, 7))),
        _uniform((2, 5)),
        (INDEX,),
    ),
    "from_index": Case(
        lambda src, index: fo.scatter_sum(src, fo.Segments.from_index(index, 5), 0),
        lambda src, index: reference.scatter(src, index, 0, 5, "sum"),
        _uniform((7, 2)),
        (INDEX,),
    ),
    "from_sorted_index": Case(
        lambda src, index: fo.scatter_mean(src, fo.Segments.from_sorted_index(index, 5)),
        lambda src, index: reference.scatter(src, index, 0, 5, "mean"),
        _uniform((7,)),
        (np.sort(INDEX),),
    ),
    "from_offsets": Case(
        lambda src, offsets: fo.scatter_softmax(src, fo.Segments.from_offsets(offsets)),
        lambda src, offsets: _softmax(src, np.repeat(np.arange(3), np.diff(offsets)), 3),
        _uniform((7,)),
        (np.array([0, 3, 3, 7]),),
    ),
}

RAW_INDEX = np.array([2, 0, 3, 2, 0, 2])


def raw_grouping(index, prefix=""):
    order = np.argsort(index, kind="stable")
    return {
        f"{prefix}order": order.astype(np.uint32),
        f"{prefix}keys": index[order].astype(np.uint32),
        f"{prefix}offsets": np.searchsorted(index[order], np.arange(5)),
    }


def raw_receipt(prefix=""):
    """For too many segments to excuse the op from its check."""
    return {f"{prefix}receipt": np.zeros((9, 0), np.uint16)}


def _raw_calls():
    plain = floats(src=(6, 9)) | {"index": RAW_INDEX} | sizes_of(num_segments=4)
    grouping = raw_grouping(RAW_INDEX)
    inputs = plain | grouping | floats(initial=(4, 9))
    yield RawCall("FastopsScatter", inputs, {"axis": 0, "reduce": "max"})
    yield RawCall("FastopsScatterSoftmax", plain | grouping, {"axis": 0})
    inputs = floats(values=(4, 9)) | {"index": RAW_INDEX, "arg": np.ones((4, 9), np.int64)}
    yield RawCall("FastopsGather", inputs | grouping, {"axis": 0})

    known = grouping | raw_receipt()
    yield RawCall("FastopsScatterV2", plain | known, {"axis": 0})
    yield RawCall("FastopsScatterSoftmaxV2", plain | known, {"axis": 0})
    inputs = (
        floats(softmax=(6, 9), backprop=(6, 9)) | {"index": RAW_INDEX} | sizes_of(num_segments=4)
    )
    yield RawCall("FastopsScatterSoftmaxGrad", inputs | known, {"axis": 0})
    inputs = floats(values=(4, 9)) | {"index": RAW_INDEX}
    yield RawCall("FastopsGatherV2", inputs | known, {"axis": 0})


RAW_CALLS = list(_raw_calls())
FREE_AXES = {
    "FastopsExpandOffsets": "offsets:0",
    "FastopsGatherV2": "index:0 index:1 receipt:0 values:0 values:1 values:2",
    "FastopsScatterSoftmax": "src:1",
    "FastopsScatterSoftmaxGrad": "receipt:0",
    "FastopsScatterSoftmaxV2": "receipt:0 src:0 src:1",
    "FastopsScatterV2": "receipt:0 src:0 src:1 src:2",
    "FastopsSegments": "index:0",
}
