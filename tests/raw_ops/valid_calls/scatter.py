import numpy as np

from raw_ops.valid_calls.raw_call import RawCall, floats, sizes_of

_NEEDED = "attention keys offsets source_keys source_offsets"


def _grouping(index, prefix=""):
    order = np.argsort(index, kind="stable")
    return {
        f"{prefix}order": order.astype(np.uint32),
        f"{prefix}keys": index[order].astype(np.uint32),
        f"{prefix}offsets": np.searchsorted(index[order], np.arange(5)),
    }


def _fused_layers(edges, count):
    rows = (4, 3, 8)
    inputs = floats(
        query=rows, key=rows, value=rows, attention=rows[1:], weights=(6, 3), bias=(6, 3)
    )
    yield RawCall("FastopsGraphAttention", inputs | edges, {"score": "gatv2"}, "value:2", _NEEDED)
    inputs |= floats(output=rows, backprop=rows) | {"normalisers": np.ones((4, 3, 4), np.uint16)}
    yield RawCall("FastopsGraphAttentionGrad", inputs | edges, {"score": "gatv2"}, "", _NEEDED)
    inputs = floats(values=rows, weights=(6, 3), bias=(6, 3, 8)) | edges
    yield RawCall("FastopsEdgeMessages", inputs | count, {"relu": True}, "", _NEEDED)
    side = {"winning_edges": np.zeros((*rows, 2), np.uint16), "count": np.zeros((0, 2), np.uint16)}
    inputs |= floats(backprop=rows) | side
    yield RawCall("FastopsEdgeMessagesGrad", inputs, {"reduce": "max"}, "", _NEEDED)


def calls():
    index, source = np.array([2, 0, 3, 2, 0, 2]), np.array([1, 3, 0, 0, 2, 1])
    grouped, count = {"index": index} | _grouping(index), sizes_of(num_segments=4)
    ends = {"source": source, "target": index}
    inputs = floats(src=(6, 9), initial=(4, 9)) | grouped | count
    yield RawCall("FastopsScatter", inputs, {"axis": 0, "reduce": "max"})
    inputs = floats(src=(6, 9)) | grouped | count
    yield RawCall("FastopsScatterSoftmax", inputs, {"axis": 0}, "src:1")
    inputs = floats(values=(4, 9)) | grouped | {"arg": np.ones((4, 9), np.int64)}
    yield RawCall("FastopsGather", inputs, {"axis": 0})
    inputs = floats(values=(4, 3, 5), weights=(6, 3)) | ends | count
    inputs |= _grouping(index) | _grouping(source, "source_")
    yield RawCall("FastopsGatherScatter", inputs, {}, "values:2")
    winners = np.zeros((4, 3, 5, 2), np.uint16)
    yield RawCall("FastopsPassMessages", inputs | {"winners": winners}, {})
    inputs = floats(values=(4, 3, 5), weights=(6, 3)) | ends | count
    yield RawCall("FastopsPlainMessages", inputs, {}, "values:0 values:2")
    inputs = floats(src=(6, 9)) | {"index": index} | count
    yield RawCall("FastopsPlainScatter", inputs, {"axis": 0}, "src:1")
    yield RawCall("FastopsPlainExtreme", inputs, {"axis": 0}, "src:1")
    edges = ends | _grouping(index) | _grouping(source, "source_")
    inputs = floats(left=(4, 3, 5), right=(4, 3, 5)) | edges
    yield RawCall("FastopsEdgeDot", inputs, {"per_head": True})
    yield from _fused_layers(edges, count)

    yield RawCall("FastopsSegments", {"index": index} | count, {}, "index:0")
    inputs = {"offsets": np.array([0, 2, 2, 6])} | sizes_of(length=6)
    yield RawCall("FastopsExpandOffsets", inputs, {}, "offsets:0")
