import numpy as np

from raw_ops.valid_calls.raw_call import RawCall, floats


def calls():
    for op in ("FastopsHadamard", "FastopsHadamardQuantize", "FastopsHadamardFakeQuantize"):
        yield RawCall(op, floats(x=(3, 24), signs=(24,)), {}, "x:0")
    codes = np.arange(72, dtype=np.int8).reshape(3, 24)
    yield RawCall(
        "FastopsHadamardDequantize", {"codes": codes} | floats(scales=(3, 4), signs=(24,)), {}
    )
