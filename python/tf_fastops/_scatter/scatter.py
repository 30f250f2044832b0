"""Reduces the elements of each segment."""

from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, INTEGERS, Size, TensorLike, host_size, optional
from .._internals import as_written, is_recorded
from .._native import ops
from .._node import Named, Node
from .._primitive import Known, Primitive
from . import derivatives
from .along import call_sharing, over_batch
from .counts import segment_count
from .index import Index, index_of
from .portable import reductions
from .portable.layout import Layout
from .segments import resolve

_ALIASES = {"add": "sum", "mul": "prod"}
FOR_MESSAGES = ("sum", "mean", "min", "max")
_FOR_INTEGERS = (*FOR_MESSAGES, "prod")
REDUCTIONS = (*_FOR_INTEGERS, "std", "logsumexp")
KEEPING = ("mean", "min", "max", "std")  # something for their gradients
_NUMBERS = FLOATS + INTEGERS


class Scatter(Primitive, op="FastopsScatterV2"):
    known: ClassVar = {
        "scatter": Known(
            lambda src: scatter(src, [0, 1, 0], reduce="max"), [3, 7, 5], [5, 7], [0, 1, 1]
        )
    }

    @staticmethod
    def outputs(
        src: tf.Tensor,
        initial: tf.Tensor | None,
        index: Index,
        count: Size,
        *,
        reduce: str = "sum",
        axis: int = 0,
        unbiased: bool = True,
        with_arg: bool = False,
        keeps: bool = False,
        name: str | None = None,
    ) -> Any:
        def call(index: Index, receipts: int) -> Any:
            inputs = src, optional(initial), index.values, host_size(count), *index.known()
            options = axis, index.validate, receipts, reduce, int(keeps), unbiased, int(with_arg)
            return ops.fastops_scatter_v2(*inputs, *options, name)

        return call_sharing(call, index, lambda: count, src, axis)

    @staticmethod
    def native(*operands: Any, reduce: str = "sum", **options: Any) -> Any:
        """The values; `with_arg`, those and the arg."""
        keeps = reduce in KEEPING and is_recorded()
        outputs = Scatter.outputs(*operands, reduce=reduce, keeps=keeps, **options)
        return (outputs[0], outputs[1][0]) if outputs[1] else outputs[0]

    @staticmethod
    def portable(
        src: tf.Tensor,
        initial: tf.Tensor | None,
        index: Index,
        count: Size,
        reduce: str = "sum",
        axis: int = 0,
        unbiased: bool = True,
        with_arg: bool = False,
    ) -> Any:
        layout = Layout.by(index, src, axis, count)
        values, arg = reductions.reduce(layout, src, initial, reduce, unbiased)
        return (values, layout.restore(arg, layout.count, tf.int64)) if with_arg else values

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        src, initial, index = node.inputs["src"], node.inputs["initial"], index_of(node)
        count = _convert.size("num_segments", node.inputs["num_segments"])
        options, kept = node.attributes("reduce", "axis", "unbiased"), node.output("kept")
        if kept is None and options["reduce"] in KEEPING:  # no tape watched the op
            (kept,) = Scatter.outputs(src, initial, index, count, keeps=True, **options).kept
        along = derivatives.Along(index, count, options["axis"])
        return derivatives.of_reduction(along, node, kept, grad)

    @staticmethod
    def vectorized(node: Node, stacked: set[str]) -> Any:
        src, initial, count = (node.inputs[name] for name in ("src", "initial", "num_segments"))
        options = node.attributes("reduce", "unbiased")

        def call(index: Index, axis: int) -> tf.Tensor:
            return Scatter.native(src, initial, index, count, axis=axis, **options)

        return over_batch(node, stacked, {"src", *["initial"] * (initial is not None)}, call)


def reduction(reduce: str, allowed: tuple[str, ...]) -> str:
    if not isinstance(reduce, str) or _ALIASES.get(reduce, reduce) not in allowed:
        raise ValueError(f"reduce is {reduce!r}; use one of {', '.join(allowed)}")
    return _ALIASES.get(reduce, reduce)


def scatter_by(
    reduce: str,
    src: TensorLike,
    index: TensorLike,
    axis: int,
    initial: TensorLike,
    num_segments: TensorLike,
    validate: bool,
    **options: Any,
) -> Any:
    src, initial = _convert.data(
        _NUMBERS if reduce in _FOR_INTEGERS else FLOATS, src=src, initial=initial
    )
    axis = _convert.attribute("axis", axis)
    index = resolve("index", index, validate, lambda: _convert.length("src", src, axis))
    if num_segments is None and initial is not None:
        num_segments = _convert.length("initial", initial, axis)
    count = segment_count(index, num_segments)
    return Scatter.call(src, initial, index, count, reduce=reduce, axis=axis, **options)


@as_written
def scatter(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    initial: TensorLike = None,
    num_segments: TensorLike = None,
    reduce: str = "sum",
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Reduce the elements of `src` along `axis` into the segments that `index` names.

    Args:
        src: Floats; or int32 or int64, except for std and logsumexp.
        index: A vector along `axis`, a `Segments`, or a tensor that lines up with the leading axes
            of `src`, reaches `axis` and is broadcast. A negative entry is padding, and is left out.
        axis: The axis to reduce.
        initial: Shaped as the output. It joins sum, prod, min or max as one more element.
        num_segments: By default as many as `initial` or the `Segments` has, else the largest
            index + 1, which the host waits for. Under XLA it must follow from shapes or constants.
        reduce: sum, mean, prod, min, max, std or logsumexp.
        validate: Raise if an index is too large. If False it is padding, and the host never waits
            for the GPU.
        name: A name for the op.

    Returns:
        `src`'s shape with `num_segments` along `axis`. An empty segment gives 0 (prod 1,
        logsumexp -inf).

    Example:
        >>> fo.scatter([3.0, 7.0, 5.0, 9.0], [0, 2, 0, -1], reduce="mean").numpy().tolist()
        [4.0, 0.0, 7.0]
    """
    reduce = reduction(reduce, REDUCTIONS)
    return scatter_by(reduce, src, index, axis, initial, num_segments, validate, name=name)
