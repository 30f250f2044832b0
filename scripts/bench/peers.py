"""Other libraries, where they are installed."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .cases import Bilateral, Case, Hadamard, Scatter
from .harness import Arrays

Job = Callable[[], list[Any]]


def _installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _grid_sample(case: Bilateral, t: dict[str, Any]) -> Job:
    import torch

    sources = [t[name].requires_grad_(case.backward) for name in ("grid", "guide", "input")]
    grid, guide, image = sources
    y, x = ((torch.arange(n, device="cuda") + 0.5) / n for n in case.pixels[1:])

    def forward() -> Any:
        points = torch.stack(torch.broadcast_tensors(x, y[:, None], guide), -1) * 2 - 1
        matrices = torch.nn.functional.grid_sample(
            grid.permute(0, 4, 3, 1, 2), points[:, None], padding_mode="border", align_corners=False
        )
        matrices = matrices[:, :, 0].permute(0, 2, 3, 1).unflatten(-1, (3, 4))
        return (matrices[..., :3] * image[..., None, :]).sum(-1) + matrices[..., 3]

    if not case.backward:
        return lambda: [forward()]
    output = forward()
    return lambda: list(torch.autograd.grad(output, sources, t["backprop"], retain_graph=True))


def _index_ops(case: Scatter, t: dict[str, Any]) -> Job:
    index = t["index"]

    def reduce(src: Any, name: str) -> Any:
        zeros = src.new_zeros(case.segments, case.width)
        if name == "sum":
            return zeros.index_add_(0, index, src)
        rows = index[:, None].expand_as(src)
        return zeros.scatter_reduce_(0, rows, src, "amax", include_self=False)

    def job() -> list[Any]:
        src = t["src"][t["source"]] if case.messages else t["src"]
        if case.reduce != "softmax":
            return [reduce(src, case.reduce)]
        powers = (src - reduce(src, "max")[index]).exp()
        return [powers / reduce(powers, "sum")[index]]

    return job


def on_gpu(case: Case, data: Arrays) -> Iterator[tuple[str, Job]]:
    """Jobs that return PyTorch tensors."""
    is_hadamard = isinstance(case, Hadamard)
    if not _installed("fast_hadamard_transform" if is_hadamard else "torch"):
        return
    import torch

    def upload(array: np.ndarray) -> Any:
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).cuda().view(torch.bfloat16)
        return torch.from_numpy(array).cuda()

    t = {name: upload(array) for name, array in data.items()}
    if isinstance(case, Hadamard):
        from fast_hadamard_transform import hadamard_transform

        yield "fast-hadamard-transform", lambda: [hadamard_transform(t["x"][..., 0])[..., None]]
    else:
        yield (
            "PyTorch",
            _grid_sample(case, t) if isinstance(case, Bilateral) else _index_ops(case, t),
        )


def on_cpu(case: Case, data: Arrays) -> Iterator[tuple[str, Job]]:
    """Jobs that return NumPy arrays."""
    if isinstance(case, Hadamard) and _installed("fht_cpu"):
        import fht_cpu

        rows = data["x"][..., 0]
        yield "fht-cpu", lambda: [fht_cpu.fht(rows, inplace=False)[..., None]]
