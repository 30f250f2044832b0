"""Joins the families' catalogues. Each `FAMILY/cases.py` has:

CASES: Small calls of the public functions. Tracing them and their gradients gives the raw calls.
RAW_CALLS: What no trace gives: the ops, and optional inputs, that only stored models use.
FREE_AXES: For each op, the axes that some call may lengthen alone. Any other must be refused.
"""

import functools

import pytest

from bilateral import cases as bilateral
from graph import cases as graph
from graph import cases_neighbours as neighbours
from hadamard import cases as hadamard
from raw_call import raw_calls_in
from scatter import cases as scatter

_FAMILIES = (bilateral, hadamard, scatter, graph, neighbours)

ALL_CASES = {name: case for family in _FAMILIES for name, case in family.CASES.items()}
assert len(ALL_CASES) == sum(len(family.CASES) for family in _FAMILIES), "two share a name"
CASES = {name: case for name, case in ALL_CASES.items() if not case.prepares_data}
FREE_AXES = {op: set(axes.split()) for f in _FAMILIES for op, axes in f.FREE_AXES.items()}

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
every_case_and_preparation = pytest.mark.parametrize("case", ALL_CASES.values(), ids=ALL_CASES)


@functools.cache
def _raw_calls():
    traced = [
        call
        for case in ALL_CASES.values()
        for call in raw_calls_in(case.with_gradients, case.tensors())
    ]
    return [*(call for family in _FAMILIES for call in family.RAW_CALLS), *traced]


def raw_calls(op):
    return [call for call in _raw_calls() if call.op == op]


def fullest_calls(op):
    """A few calls that have, between them, every input that any call has."""
    calls, seen = [], set()
    for call in sorted(
        raw_calls(op), key=lambda call: -sum(x.size > 0 for x in call.inputs.values())
    ):
        if not seen >= set(call.inputs):
            calls.append(call)
            seen |= set(call.inputs)
    assert calls, f"no case reaches {op}"
    return calls
