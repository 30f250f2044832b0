"""Runs each scatter op under every plan, against the reference. Each returns the plans' choices."""

import numpy as np

from harness import Call, plans
from scatter import reference
from scatter.checks import exact, reduction_check, softmax_check
from tolerance import assert_within

NONE = 2**32 - 1
REDUCTIONS = ["sum", "mean", "prod", "min", "max", "std", "logsumexp"]
OF_INTEGERS, OF_MESSAGES = REDUCTIONS[:5], ["sum", "mean", "min", "max"]


def check_every_plan(call, on_gpu, check):
    """No scatter plan looks at a GPU's shared memory beyond the T4's."""
    is_tiny = all(array.size <= 64 for array in call.inputs.values())
    steerings = plans.STEERINGS[on_gpu][is_tiny:2]
    return plans.check_every_plan(call, on_gpu, check, steerings, every_combination=not is_tiny)


def grouping_of(index, segments, prefix=""):
    """The inputs that a Segments gives, without `order` if the index is sorted."""
    keys = np.where((index >= 0) & (index < segments), index, segments)
    order = np.argsort(keys, kind="stable")
    fields = {
        "keys": keys[order].astype(np.uint32),
        "offsets": np.searchsorted(keys[order], np.arange(segments + 1)),
    }
    if (order != np.arange(len(order))).any():
        fields["order"] = order.astype(np.uint32)
    return {prefix + name: field for name, field in fields.items()}


def _indexed(index, segments, grouped):
    return {"index": index} | (grouping_of(index, segments) if grouped else {})


def _with_initial(src, index, axis, initial):
    """The rows and the index in which `initial` is the last row of each segment."""
    index = np.asarray(index)
    segments, at = initial.shape[axis], 0 if index.ndim == 1 else axis % src.ndim
    own = np.arange(segments).reshape([segments if a == at else 1 for a in range(index.ndim)])
    own = np.broadcast_to(own, (*index.shape[:at], segments, *index.shape[at + 1 :]))
    return np.concatenate([src, initial], axis), np.concatenate([index, own], at)


def _assert_counts(counts, src, index, axis, segments):
    if counts.size and np.delete(src.shape, axis).all():
        expected = reference.scatter(np.ones(src.shape), index, axis, segments, "sum")
        np.testing.assert_array_equal(np.broadcast_to(counts, expected.shape), expected)
    else:
        assert not counts.any()


def reduce_by_every_plan(
    on_gpu, src, index, axis, segments, reduce, grouped=False, initial=None, **attributes
):
    inputs = {"src": src} | _indexed(index, segments, grouped)
    rows, keys = src, index
    if initial is not None:
        inputs["initial"] = initial
        rows, keys = _with_initial(src, index, axis, initial)
    check_values = reduction_check(rows, keys, axis, segments, reduce)
    attributes = {"with_grouping": False, "validate": False} | attributes

    def check(outputs):
        arg = outputs["arg"] if outputs["arg"].shape == outputs["output"].shape else None
        if initial is not None and arg is not None:
            assert (arg < src.shape[axis]).all()
            positions = np.arange(segments).reshape([-1] + [1] * (src.ndim - 1 - axis % src.ndim))
            arg = np.where(arg < 0, src.shape[axis] + positions, arg)
        check_values(outputs["output"], arg if reduce in ("min", "max") else None)
        _assert_counts(outputs["count"], src, index, axis, segments)
        if outputs["grouped_keys"].size and index.ndim == 1:
            expected = {"order": np.arange(len(index))} | grouping_of(index, segments)
            assert_within(outputs["grouped_keys"], expected["keys"])
            assert_within(outputs["grouped_order"], expected["order"])

    attributes |= {"axis": axis, "num_segments": segments, "reduce": reduce}
    return check_every_plan(Call("FastopsScatter", inputs, attributes), on_gpu, check)


def softmax_by_every_plan(on_gpu, src, index, axis, segments, log=False, grouped=False):
    check = softmax_check(src, index, axis, segments, log)
    attributes = {"axis": axis, "num_segments": segments, "log": log, "validate": False}
    inputs = {"src": src} | _indexed(index, segments, grouped)
    call = Call("FastopsScatterSoftmax", inputs, attributes | {"with_grouping": False})
    return check_every_plan(call, on_gpu, lambda outputs: check(outputs["output"]))


def gather_by_every_plan(on_gpu, values, index, axis, shape, grouped=False, arg=None):
    like = np.empty(shape)
    inputs = {"values": values} | _indexed(index, values.shape[axis], grouped)
    expected = reference.gather(exact(values), index, axis, like)
    if arg is not None:
        inputs["arg"] = arg
        chosen = reference.gather(arg, index, axis, like, -1) == np.indices(shape)[axis]
        expected = np.where(chosen, expected, 0)
    call = Call("FastopsGather", inputs, {"axis": axis, "validate": False})
    return check_every_plan(
        call,
        on_gpu,
        lambda outputs: np.testing.assert_array_equal(
            exact(outputs["output"]), expected, strict=True
        ),
    )


def messages_by_every_plan(
    on_gpu, values, source, target, segments, reduce, weights=None, grouped=False, winners=None
):
    inputs = {"values": values, "source": source, "target": target}
    inputs |= grouping_of(target, segments) if grouped else {}
    factors = None
    if weights is not None:
        inputs["weights"], factors = weights, exact(weights)
    rows, index = reference.messages(exact(values), source, target, factors)
    if values.dtype.kind != "i" and values.dtype != np.float64:
        rows = rows.astype(np.float32)  # as the product is, which can make ties
    if winners is not None:
        inputs["winners"] = winners.astype(np.uint32)[..., None].view(np.uint16)
        edges = np.arange(len(source)).reshape([-1] + [1] * (values.ndim - 1))
        rows = np.where(reference.messages(winners, source, target)[0] == edges, rows, 0)
    check_values = reduction_check(rows, index, 0, segments, reduce)

    def check(outputs):
        edges = outputs["winning_edges"].astype(np.int32) if reduce in ("min", "max") else None
        check_values(outputs["output"], edges)
        _assert_counts(outputs["count"], rows, index, 0, segments)

    attributes = {"num_segments": segments, "reduce": reduce}
    attributes |= {"validate": False, "source_validate": False}
    return check_every_plan(Call("FastopsPassMessages", inputs, attributes), on_gpu, check)


def edge_dot_by_every_plan(on_gpu, left, right, source, target):
    """For [nodes, heads, features]."""
    terms = reference.messages(exact(left), source, target)[0]
    terms = terms * reference.messages(exact(right), target, source)[0]
    inputs = {"left": left, "right": right, "source": source, "target": target}
    return check_every_plan(
        Call("FastopsEdgeDot", inputs, {"per_head": True}),
        on_gpu,
        lambda outputs: assert_within(outputs["output"], terms.sum(2), np.abs(terms).sum(2)),
    )


def segments_by_every_plan(on_gpu, index, segments, **attributes):
    checked = np.where((index >= 0) & (index < segments), index.astype(np.int64), NONE)
    sorts = {"order": np.arange(len(index))} | grouping_of(index, segments)

    def check(outputs):
        assert_within(outputs["checked_index"], checked)
        if attributes.get("sorted"):
            front = np.sum(index < 0) if len(index) and index[0] < 0 else 0
            assert_within(outputs["grouped_keys"], checked)
            assert_within(outputs["offsets"], sorts["offsets"] + front)
        elif attributes.get("group", True):
            assert_within(outputs["grouped_keys"], sorts["keys"])
            assert_within(outputs["grouped_order"], sorts["order"])
            assert_within(outputs["offsets"], sorts["offsets"])

    attributes = {"num_segments": segments, "validate": False} | attributes
    return check_every_plan(Call("FastopsSegments", {"index": index}, attributes), on_gpu, check)
