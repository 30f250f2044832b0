"""Keeps AutoGraph out of the public functions."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import tensorflow as tf

_Function = TypeVar("_Function", bound=Callable[..., Any])


def as_written(function: _Function) -> _Function:
    """Nothing here branches on a tensor, and AutoGraph is slow, and warns at some newer syntax."""
    return cast(_Function, tf.autograph.experimental.do_not_convert(function))
