"""Puts the portable forms in the place of the native calls."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import _forms
from .._primitive import _placeholder
from .._primitive import portable as portable
from . import graph, scatter, segments


def _with_shape_rule(native: Callable[..., Any], form: Callable[..., Any]) -> Callable[..., Any]:
    """The native op, in a graph that is thrown away, checks the shapes and infers the outputs'."""

    def call(*args: Any, name: str | None = None, **options: Any) -> Any:
        with tf.Graph().as_default():
            expected = native(*tf.nest.map_structure(_placeholder, args), **options)
        with tf.name_scope(name or form.__name__):
            results = form(*args, **options)
        for result, like in zip(tf.nest.flatten(results), tf.nest.flatten(expected), strict=True):
            if like.shape.num_elements() != 0:  # a native op leaves an unwanted output empty
                result.set_shape(like.shape)
        return results

    return call


_forms.FORMS |= {
    native.__name__: _with_shape_rule(native, form)
    for family in (graph, scatter, segments)
    for native, form in family.FORMS.items()
}
