import numpy as np

from raw_ops.valid_calls.raw_call import RawCall, floats, sizes_of


def _grouping(index, prefix=""):
    order = np.argsort(index, kind="stable")
    return {
        f"{prefix}order": order.astype(np.uint32),
        f"{prefix}keys": index[order].astype(np.uint32),
        f"{prefix}offsets": np.searchsorted(index[order], np.arange(5)),
    }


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
    inputs = floats(left=(4, 3, 5), right=(4, 3, 5)) | ends
    yield RawCall("FastopsEdgeDot", inputs, {"per_head": True}, "left:0 right:0")
    yield RawCall("FastopsSegments", {"index": index} | count, {}, "index:0")
    inputs = {"offsets": np.array([0, 2, 2, 6])} | sizes_of(length=6)
    yield RawCall("FastopsExpandOffsets", inputs, {}, "offsets:0")
