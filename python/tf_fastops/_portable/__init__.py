"""The portable forms of the ops that have no `Primitive`."""

from . import context as context
