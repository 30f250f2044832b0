"""Lets another implementation stand in for the native calls behind the public functions."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

Forms = Mapping[str, Callable[..., Any]]
FormsOfCalls = Mapping[Callable[..., Any], Callable[..., Any]]  # native call -> portable form
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_active: contextvars.ContextVar[Forms | None] = contextvars.ContextVar("forms", default=None)


def replaceable(native: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Inside `using(forms)`, call the form that has this function's name instead."""

    @functools.wraps(native)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        forms = _active.get()
        return (native if forms is None else forms[native.__name__])(*args, **kwargs)

    return call


def is_native() -> bool:
    return _active.get() is None


@contextlib.contextmanager
def using(forms: Forms) -> Iterator[None]:
    token = _active.set(forms)
    try:
        yield
    finally:
        _active.reset(token)
