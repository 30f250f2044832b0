"""Malformed raw calls that only this family's ops can get."""

import numpy as np
import pytest
import tensorflow as tf

from raw_call import RawCall
from support import rejected


@pytest.mark.parametrize(
    "offsets", [[], [1, 6], [-1, 6], [0, 5], [0, 7], [0, 4, 3, 6], [0, 2**62, 6], [0, -(2**63), 6]]
)
def test_offsets(device, offsets):
    inputs = {"offsets": np.array(offsets, np.int64), "length": np.array(6)}
    with rejected("offsets is"):
        RawCall("FastopsExpandOffsets", inputs, {}).run()


@pytest.mark.parametrize("shape", [(2**10,), (2**12, 2**12)], ids=["4 TB", "64 PB"])
def test_output_beyond_any_memory(device, shape):
    inputs = {"src": np.ones((0, *shape), np.float32), "index": np.ones(0, np.int64)}
    call = RawCall("FastopsScatter", inputs, {"axis": 0}).but(
        reduce="max", num_segments=np.array(2**30)
    )
    with pytest.raises((ValueError, tf.errors.OpError), match="too large to allocate"):
        call.run()
