"""The scratch of a call is at most its inputs and outputs, or 64 MB."""

import itertools

import numpy as np
import pytest

from harness.scratch import DTYPES, both_devices, need_of


def bilateral_calls(pixels, nodes, inputs, outputs, extra):
    where = {"guide": pixels} | ({"coords": (*pixels, 2)} if extra == "coords" else {})
    grids = 3 if extra == "bank" else pixels[0]
    if grids * np.prod(nodes) * outputs * (1 + (inputs or 0)) > 2**27:
        return
    shapes = {"grid": (grids, *nodes, outputs * (1 + (inputs or 0)))} | where
    shapes |= {"grid_index": pixels[:1]} if extra == "bank" else {}
    shapes |= {} if inputs is None else {"input": (*pixels, inputs)}
    op = "FastopsBilateralSlice" + "Apply" * (inputs is not None)
    yield op, shapes, {}
    yield f"{op}Grad", shapes | {"backprop": (*pixels, outputs)}, {}
    if inputs is None and extra != "bank":
        sizes = dict(zip(["grid_height", "grid_width", "grid_depth"], nodes, strict=True))
        yield "FastopsBilateralSplat", {"values": (*pixels, outputs)} | where, sizes


@both_devices
@pytest.mark.parametrize("dtype", DTYPES)
def test_bilateral(for_gpu, dtype):
    images = [(1, 64, 64), (1, 2160, 3840), (16, 512, 512), (2000, 32, 32), (10**6, 1, 1)]
    grids = [(2, 2, 2), (16, 16, 8), (16, 16, 64), (270, 480, 16), (1, 2000, 2000)]
    matrices = [(3, 3), (16, 16), (None, 1), (None, 12)]
    for pixels, nodes, matrix, extra in itertools.product(
        images, grids, matrices, ["", "coords", "bank"]
    ):
        for op, shapes, attributes in bilateral_calls(pixels, nodes, *matrix, extra):
            if not (result := need_of(op, shapes, dtype, for_gpu, **attributes)):
                continue
            # A GPU's sort takes 4 bytes for each node. Where those and the sums that it would
            # carry leave no room, all pixels are sorted at once, at 17 bytes each.
            all_nodes, limit = shapes.get("grid", pixels)[0] * np.prod(nodes), result.limit
            node_bytes = 4 + matrix[1] * (1 + (matrix[0] or 0)) * max(np.dtype(dtype).itemsize, 4)
            sorts = any(name.startswith("bilateral.cuda.sorted") for name in result.strategies)
            if sorts and all_nodes * node_bytes > limit / 2:
                limit = max(limit, 17 * np.prod(pixels) + 4 * all_nodes + 2**21 + limit / 16)
            assert result.scratch <= limit, (op, shapes, attributes)


@both_devices
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_photographs(for_gpu, dtype):
    for pixels in [(1, 64, 64), (1, 3000, 4000), (300, 128, 128), (1, 2, 10**6), (1, 10**6, 2)]:
        image = {"image": (*pixels, 3)}
        calls = [
            ("FastopsBilateralFilter", image | guide, {"sigma_space": sigma})
            for sigma in ("1", "3", "5", "22", "1e4")
            for guide in ({}, {"guide": pixels})
        ]
        calls += [("FastopsApplyLut", image | {"table": (n, n, n, 3)}, {}) for n in (33, 256)]
        for op, shapes, attributes in calls:
            result = need_of(op, shapes, dtype, for_gpu, **attributes)
            assert result.scratch <= result.limit, (op, shapes, attributes)
