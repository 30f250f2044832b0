"""Runs every CUDA kernel on small, awkward and forged input, and compares it with the CPU.

It loads no TensorFlow and gives each tensor an allocation of its own, so it is the program to run
under compute-sanitizer: `compute-sanitizer --tool memcheck python -m bench.sweep`.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import harness
from .harness import FLOATS, Arrays, Call

rng = np.random.default_rng(0)


def _values(dtype: Any, *shape: int) -> np.ndarray:
    return (rng.normal(size=shape) * (1 if dtype in FLOATS else 50)).astype(dtype)


def _bilateral() -> Iterator[Call]:
    shapes = [
        ((2, 8, 5), (6, 3, 7), 3, 3),
        ((2, 70, 131), (4, 5, 8), 3, 3),
        ((1, 5, 1301), (2, 16, 8), 3, 3),
        ((1, 300, 67), (2, 2, 19), 3, 3),
        ((1, 30, 40), (2, 2, 100), 1, 1),
        ((3, 33, 47), (1, 1, 1), 6, 2),
        ((1, 6, 7), (20, 25, 3), 3, 9),
        ((2, 45, 77), (4, 4, 8), None, 12),
        ((1, 37, 41), (3, 2, 6), None, 5),
        ((1, 20, 21), (2, 2, 2), 0, 5),
        ((2, 20, 20), (2, 2, 2), 3, 0),
        ((2, 20, 20), (2, 2, 2), None, 0),
        ((2, 0, 4), (2, 2, 2), 3, 3),
        ((2, 3, 0), (2, 2, 2), 3, 3),
    ]
    variants = itertools.product(shapes, ["", "coords", "grid_index"], [False, True])
    for number, ((pixels, nodes, inputs, outputs), extra, align) in enumerate(variants):
        dtype = FLOATS[(number + number // 4) % 4]
        grid = _values(dtype, pixels[0], *nodes, outputs * (1 + (inputs or 0)))
        data = {"grid": grid, "guide": _values(dtype, *pixels)}
        data["guide"].flat[:2] = [np.inf, -np.inf][: data["guide"].size]
        data |= {} if inputs is None else {"input": _values(dtype, *pixels, inputs)}
        data |= {"coords": _values(dtype, *pixels, 2)} if extra == "coords" else {}
        data |= {extra: np.array([0, 9, -1][: pixels[0]])} if extra == "grid_index" else {}
        op = "FastopsBilateralSlice" + "Apply" * (inputs is not None)
        options = {"align_corners": align, "validate": False}
        yield Call(op, data, options)
        yield Call(f"{op}Grad", data | {"backprop": _values(dtype, *pixels, outputs)}, options)


def _hadamard() -> Iterator[Call]:
    shapes = [(3, 2**bits, 1) for bits in (0, 1, 5, 7, 10, 12, 13, 14, 15, 16)]
    shapes += [(5, 12, 1), (300, 24, 1), (9, 768, 1), (2, 11008, 1), (2, 14336, 1), (1, 24576, 1)]
    shapes += [(5, 64, 3), (3, 256, 100), (1, 2048, 40), (2, 80, 37)]
    for shape, dtype in itertools.product(shapes, FLOATS[1:]):
        x = {"x": _values(dtype, *shape)}
        yield Call("FastopsHadamard", x, {"axis": 1})
        options = {"axis": 1, "transpose": rng.integers(2)}
        yield Call("FastopsHadamard", x | {"signs": _values(dtype, shape[1])}, options)


def _index(*shape: int) -> np.ndarray:
    return rng.choice([-1, 0, 1, 2, 4, 6, 7, 2**40, *[5] * 20], shape)


def _scatter() -> Iterator[Call]:
    layouts: list[tuple[tuple[int, ...], tuple[int, ...], int]]
    layouts = [((9000,), (9000,), 0), ((3000, 3), (3000,), 0), ((2500, 64), (2500,), 0)]
    layouts += [((0, 9), (0,), 0), ((0,), (0,), 0), ((5, 0), (5,), 0), ((0, 5), (5,), 1)]
    layouts += [((200, 301), (200,), 0), ((2, 3, 60, 2, 3, 8), (2, 1, 60, 1, 3), 2)]
    for (shape, index_shape, axis), dtype in itertools.product(layouts, [*FLOATS[1:], np.int32]):
        data = {"src": _values(dtype, *shape), "index": _index(*index_shape)}
        options = {"axis": axis, "num_segments": 8, "validate": False}
        for reduce in ["sum", "mean", "max"] + ["std", "logsumexp"] * (dtype in FLOATS):
            yield Call("FastopsScatter", data, options | {"reduce": reduce})
        if dtype in FLOATS:
            yield Call("FastopsScatterSoftmax", data, options)
        best = harness.run(Call("FastopsScatter", data, options | {"reduce": "min"}), False).outputs
        yield Call("FastopsScatter", data | {"initial": best["output"]}, options)
        values = {"values": best["output"], "index": data["index"]}
        grouping = {"order": best["grouped_order"], "keys": best["grouped_keys"]}
        yield Call("FastopsGather", values, options)
        yield Call("FastopsGather", values | grouping | {"arg": best["arg"]}, options)
    for shape, dtype in itertools.product([(2, 1), (3, 20)], FLOATS[1:]):
        nodes, ends = _values(dtype, 7, *shape), {"source": _index(3000), "target": _index(3000)}
        data = {"values": nodes, **ends, "weights": _values(dtype, 3000, shape[0])}
        for reduce in ("mean", "max"):
            options = {"num_segments": 8, "reduce": reduce, "validate": False}
            yield Call("FastopsGatherScatter", data, options)
        yield Call("FastopsEdgeDot", {"left": nodes, "right": nodes, **ends}, {"per_head": True})
    for is_sorted in (False, True):
        index = np.sort(_index(5000) % 9 - 1)[:: 1 if is_sorted else -1].copy()
        yield Call("FastopsSegments", {"index": index}, {"num_segments": 9, "sorted": is_sorted})
    for rows, width in ((4097, 1), (600000, 1), (150000, 8)):  # segments over many tiles
        keys = np.sort(_index(rows) % 8).astype(np.uint32)
        data = {"src": _values(np.float32, rows, width), "index": keys, "keys": keys}
        for reduce in ("sum", "max"):
            yield Call("FastopsScatter", data, {"axis": 0, "num_segments": 9, "reduce": reduce})
    yield Call("FastopsExpandOffsets", {"offsets": np.array([0, 0, 7, 7, 900])}, {"length": 900})


def _forged() -> Iterator[Call]:
    """These have no right answer; they must only stay inside their buffers."""
    junk = rng.choice([0, 1, 2, 2999, 3000, 2**31, 2**32 - 1], (3, 3000)).astype(np.uint32)
    forged: Arrays = {"index": junk[0], "order": junk[1], "keys": junk[2]}
    options = {"axis": 0, "num_segments": 3, "validate": False}
    for width in (1, 64):
        data = {"src": _values(np.float32, 3000, width), **forged}
        yield Call("FastopsScatter", data, options | {"reduce": "max"})
        yield Call("FastopsScatterSoftmax", data, options)
        yield Call("FastopsGather", {"values": _values(np.float32, 3, width), **forged}, options)
        yield Call(
            "FastopsScatter", {name: a for name, a in data.items() if name != "order"}, options
        )
    yield Call("FastopsSegments", {"index": _index(3000)}, options | {"sorted": True})
    offsets = {"offsets": np.array([7, -2, 2**40, 5])}
    yield Call("FastopsExpandOffsets", offsets, {"length": 3000, "validate": False})


def failures() -> list[str]:
    found = []
    for call in itertools.chain(_bilateral(), _hadamard(), _scatter()):
        try:
            harness.run_checked(call)
        except RuntimeError as error:
            shapes = {name: f"{a.dtype}{list(a.shape)}" for name, a in call.inputs.items()}
            found.append(f"{call.op} {shapes} {call.attributes}: {error}")
    for call in _forged():
        harness.run(call, True)
    return found


if __name__ == "__main__":
    if wrong := failures():
        raise SystemExit("\n".join(wrong))
    print("The GPU agrees with the CPU.")
