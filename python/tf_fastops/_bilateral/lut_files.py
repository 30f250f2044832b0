"""Colour tables as files."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .._convert import TensorLike, array_of, integer

_LARGEST_SIZE = 256  # of the .cube format
_SAMPLED_SIZE = 65
# Editors put these anywhere, where OpenColorIO's two readers of cubes each allow only some.
_REMARKS = re.compile(r"#.*|^\s*TITLE\b.*", re.MULTILINE | re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"(?<!\S)(-?\d+),([\deE+-]+)(?!\S)")


def _processor(ocio: Any, path: Path) -> Any:
    content, suffix = path.read_bytes(), path.suffix.lower()
    if suffix == ".cube":
        text = "\n".join(content.decode("utf-8-sig", "replace").splitlines())
        text = _DECIMAL_COMMA.sub(r"\1.\2", _REMARKS.sub("", text))
        if "," in text:  # OpenColorIO would read each number up to its comma
            raise ValueError(f"{path} has commas between its numbers; a cube has spaces")
        content = f"{text}\n".encode()
    # OpenColorIO would expand variables in a name, and remember a file that has since changed.
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, f"table{suffix}")).write_bytes(content)
        try:
            transform = ocio.FileTransform(str(copy), interpolation=ocio.INTERP_BEST)
            return ocio.Config.CreateRaw().getProcessor(transform)
        except (ocio.Exception, ocio.ExceptionMissingFile) as error:
            cause = " ".join(str(error).replace(str(copy), path.name).split())
            raise ValueError(f"{path} is not a table that OpenColorIO reads: {cause}") from None
        finally:
            ocio.ClearAllCaches()


def read_lut(path: str | os.PathLike[str], size: int | None = None) -> np.ndarray:
    """The table of what a file does to colours in [0, 1], with its domain and shaper applied.

    It needs the `lut` extra.

    Args:
        path: A `.cube` file, or any other that OpenColorIO reads.
        size: The nodes along each axis. By default a plain cube keeps its own, and any other file
            is sampled at 65, or at as many as its cube has.

    Returns:
        float32 [size, size, size, 3], for `apply_lut`.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fo.write_lut(f"{folder}/grey.cube", np.full((2, 2, 2, 3), 0.5))
        ...     fo.read_lut(f"{folder}/grey.cube", size=17).shape
        (17, 17, 17, 3)
    """
    try:
        import PyOpenColorIO as ocio
    except ImportError:
        raise ImportError("read_lut needs OpenColorIO: install the `lut` extra") from None
    if size is not None and not 2 <= (size := integer("size", size)) <= _LARGEST_SIZE:
        raise ValueError(f"size is {size}; it must be from 2 to {_LARGEST_SIZE}")
    processor = _processor(ocio, Path(path))
    steps = list(processor.createGroupTransform())
    cubes = [step.getGridSize() for step in steps if isinstance(step, ocio.Lut3DTransform)]
    if len(steps) == len(cubes) == 1 and size in (None, cubes[0]):
        table = np.array(steps[0].getData(), np.float32).reshape(*cubes * 3, 3)
    else:
        size = size or max([_SAMPLED_SIZE, *cubes])
        table = np.stack([*np.indices([size] * 3, np.float32)], -1) / np.float32(size - 1)
        processor.getOptimizedCPUProcessor(ocio.OPTIMIZATION_NONE).applyRGB(table)
    if not np.isfinite(table).all():
        raise ValueError(f"{path} gives colours that are not finite")
    return table


def write_lut(path: str | os.PathLike[str], table: TensorLike) -> None:
    """Write `table`, [size, size, size, 3], as a `.cube` file that keeps every float32.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fo.write_lut(f"{folder}/grey.cube", np.full((2, 2, 2, 3), 0.5))
        ...     fo.read_lut(f"{folder}/grey.cube")[1, 0, 1].tolist()
        [0.5, 0.5, 0.5]
    """
    path, nodes = Path(path), array_of("table", table)
    if path.suffix.lower() != ".cube":
        raise ValueError(f"path is {path}; it must end in .cube")
    size = len(nodes) if nodes.ndim else 0
    if nodes.shape != (size, size, size, 3) or not 2 <= size <= _LARGEST_SIZE:
        raise ValueError(
            f"table has shape {nodes.shape}; it must be [n, n, n, 3], n from 2 to {_LARGEST_SIZE}"
        )
    if nodes.dtype.kind not in "fV":  # NumPy takes bfloat16 for void
        raise TypeError(f"table has dtype {nodes.dtype}; it must hold floats")
    rows = nodes.astype(np.float32).swapaxes(0, 2).reshape(-1, 3)  # red changes fastest
    if not np.isfinite(rows).all():
        raise ValueError("table has values that are not finite")
    # Some editors read no exponents.
    lines = (" ".join(np.format_float_positional(x, trim="0") for x in row) for row in rows)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as beside:
        (draft := Path(beside, path.name)).write_text(
            "\n".join([f"LUT_3D_SIZE {size}", *lines, ""])
        )
        draft.replace(path)
