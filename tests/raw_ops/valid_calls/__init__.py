"""A valid call of every raw op, with every optional input, for the tests to spoil."""

from raw_ops.valid_calls import bilateral, hadamard, scatter
from raw_ops.valid_calls.raw_call import DEFINITIONS, SIZES

__all__ = ["CALLS", "DEFINITIONS", "SIZES"]

CALLS = {call.op: call for family in (bilateral, hadamard, scatter) for call in family.calls()}
