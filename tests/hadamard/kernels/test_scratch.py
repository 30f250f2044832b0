"""The scratch of a call is at most its inputs and outputs, or 64 MB."""

import itertools

import numpy as np
import pytest

from harness.scratch import DTYPES, both_devices, need_of


@both_devices
@pytest.mark.parametrize("dtype", DTYPES)
def test_hadamard(for_gpu, dtype):
    sizes = [2, 12, 4096, 11008, 2**15, 2**16, 12 << 14, 2**24]
    for outer, n, inner, signed in itertools.product(
        [1, 2, 3, 500, 2**14], sizes, [1, 37, 4096], [False, True]
    ):
        shapes = {"x": (outer, n, inner)} | ({"signs": (n,)} if signed else {})
        if result := need_of("FastopsHadamard", shapes, dtype, for_gpu, axis=1):
            # 16-bit data waits between passes as float32. If that is one slab, it is as large as
            # the input and output, and the CPU's tiles come on top.
            one_slab = outer == 1 and dtype == np.float16 and not for_gpu
            assert result.scratch <= result.limit + one_slab * 18e6, shapes
