"""Keeps AutoGraph out of the public functions."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def as_written(function: _Function) -> _Function:
    """Nothing here branches on a tensor, and AutoGraph is slow, and warns at some newer syntax."""
    # The mark that `do_not_convert` leaves, without its wrapper, which slows every eager call.
    vars(function)["autograph_info__"] = None
    return function
