"""Lets a portable form stand in for a native call that has no `Primitive`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from ._primitive import is_portable

FormsOfCalls = Mapping[Callable[..., Any], Callable[..., Any]]  # native call -> portable form
FORMS: dict[str, Callable[..., Any]] = {}
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def replaceable(native: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    @functools.wraps(native)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        return (FORMS[native.__name__] if is_portable() else native)(*args, **kwargs)

    return call


def is_native() -> bool:
    return not is_portable()
