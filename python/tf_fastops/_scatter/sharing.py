"""What the ops of a traced function share of an index: its check, and a grouping that all need.

The first op checks as it goes, and its receipt goes to the later ones, which then never wait for
the GPU and so can join XLA's CUDA graphs. All this affects only speed: an op that is given no
grouping makes its own if it needs one.
"""

import math
from dataclasses import dataclass, field

import tensorflow as tf

from .._convert import Size
from .._internals import is_deterministic
from .index import Index
from .segments import MakeSegments

# Either device groups rows this wide, if they have so many elements.
_WIDE, MANY_ELEMENTS = 100, 50_000_000
# Sums that must repeat are grouped from this width on.
_WIDE_IF_DETERMINISTIC = 8


@dataclass
class _Known:
    """By the number of segments."""

    receipts: dict[object, tf.Tensor] = field(default_factory=dict)
    checked: dict[object, Index] = field(default_factory=dict)
    groupings: dict[object, tuple[Index, bool]] = field(default_factory=dict)  # and if checked


def _known_of(index: Index) -> _Known:
    """The graph holds it, so they go together."""
    if not tf.inside_function():
        return _Known()  # a node in one branch of a v1 cond is dead in the other
    graph = tf.compat.v1.get_default_graph()
    by_index: dict[object, _Known] = getattr(graph, "_tf_fastops_indices", {})
    graph._tf_fastops_indices = by_index
    return by_index.setdefault(index.values.ref(), _Known())


def _key(count: Size) -> object:
    return count if isinstance(count, int) else count.ref()


def width_of(data: tf.Tensor, axis: int = 0) -> int:
    """The elements of a row, or 0 if that is not known yet."""
    rank = data.shape.rank
    if rank is None or not -rank <= axis < rank:
        return 0
    return math.prod(size or 0 for size in data.shape[axis % rank + 1 :])


def _is_worth_grouping(index: Index, count: Size, width: int) -> bool:
    if index.values.shape.rank != 1:
        return False
    rows = index.values.shape[0]
    if rows is None or not isinstance(count, int) or count > 4 * rows:
        return False
    if is_deterministic():
        return width >= _WIDE_IF_DETERMINISTIC
    return width >= _WIDE and rows * width >= MANY_ELEMENTS


def grouped(index: Index, count: Size, role: str) -> Index:
    """Checked and grouped. Errors call it by its `role`."""
    if index.grouping is not None:
        return index
    groupings = _known_of(index).groupings
    made, is_checked = groupings.get(_key(count), (None, False))
    if made is None or (index.validate and not is_checked):
        values, order, keys, offsets = MakeSegments.native(
            index.values, count, validate=index.validate, role=role
        )
        made = Index(values, False, (order, keys, offsets))
        groupings[_key(count)] = made, index.validate
    return made


def checked(index: Index, count: Size, role: str) -> Index:
    """For an op that checks nothing itself."""
    known = _known_of(index)
    made, is_checked = known.groupings.get(_key(count), (None, False))
    if made is not None and is_checked:
        return made
    if _key(count) not in known.checked:
        values = MakeSegments.native(index.values, count, validate=True, role=role, group=False)[0]
        known.checked[_key(count)] = Index(values)
    return known.checked[_key(count)]


def shared(index: Index, count: Size, role: str, width: int, reduces: bool) -> tuple[Index, bool]:
    """What to give an op that is being traced, and whether to ask it for a receipt."""
    if index.grouping is not None:
        return index, False
    known = _known_of(index)
    if _is_worth_grouping(index, count, width) and (reduces or _key(count) in known.groupings):
        return grouped(index, count, role), False
    if not index.validate or index.receipt is not None:
        return index, False
    if _key(count) in known.receipts:
        return index._replace(receipt=known.receipts[_key(count)]), False
    # Each layer may have its own tensor for the same count. Only the op can tell, when it runs.
    return index._replace(receipt=next(reversed(known.receipts.values()), None)), True


def keep_receipt(index: Index, count: Size, receipts: list[tf.Tensor]) -> None:
    for receipt in receipts:
        _known_of(index).receipts.setdefault(_key(count), receipt)
