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
    """With `with_grouping`, by the definition that stored graphs have."""
    inputs = {"src": src} | _indexed(index, segments, grouped)
    rows, keys = src, index
    if initial is not None:
        inputs["initial"] = initial
        rows, keys = _with_initial(src, index, axis, initial)
    check_values = reduction_check(rows, keys, axis, segments, reduce)
    attributes = {"validate": False} | attributes
    is_extreme = reduce in ("min", "max")

    def check(outputs):
        arg = outputs.get("arg") if is_extreme else None
        if is_extreme and "kept" in outputs:
            assert_within(outputs["kept"].astype(np.int32), arg)
        if initial is not None and arg is not None:
            assert (arg < src.shape[axis]).all()
            positions = np.arange(segments).reshape([-1] + [1] * (src.ndim - 1 - axis % src.ndim))
            arg = np.where(arg < 0, src.shape[axis] + positions, arg)
        check_values(outputs["output"], arg)
        if not is_extreme:
            _assert_counts(outputs.get("kept", outputs.get("count")), src, index, axis, segments)
        if np.size(outputs.get("grouped_keys", ())) and index.ndim == 1:
            expected = {"order": np.arange(len(index))} | grouping_of(index, segments)
            assert_within(outputs["grouped_keys"], expected["keys"])
            assert_within(outputs["grouped_order"], expected["order"])

    attributes |= {"axis": axis, "num_segments": segments, "reduce": reduce}
    if attributes.get("with_grouping"):
        return check_every_plan(Call("FastopsScatter", inputs, attributes), on_gpu, check)
    calls = [attributes | {"num_arg": 1, "num_kept": 1}, *[attributes] * is_extreme]
    return set().union(
        *(check_every_plan(Call("FastopsScatterV2", inputs, each), on_gpu, check) for each in calls)
    )


def softmax_by_every_plan(on_gpu, src, index, axis, segments, log=False, grouped=False):
    check = softmax_check(src, index, axis, segments, log)
    attributes = {"axis": axis, "num_segments": segments, "log": log, "validate": False}
    inputs = {"src": src} | _indexed(index, segments, grouped)
    call = Call("FastopsScatterSoftmaxV2", inputs, attributes)
    return check_every_plan(call, on_gpu, lambda outputs: check(outputs["output"]))


def softmax_gradient_by_every_plan(on_gpu, softmax, backprop, index, axis, segments, log, grouped):
    def totals(terms):
        sums = reference.scatter(terms, index, axis, segments, "sum")
        return reference.gather(sums, index, axis, terms)

    y, g, is_member = exact(softmax), exact(backprop), totals(np.ones(softmax.shape)) > 0
    own, share, terms = (g, np.exp(y), g) if log else (y * g, y, y * g)
    expected = np.where(is_member, own - share * totals(terms), 0)
    magnitude = np.abs(own) + np.abs(share) * totals(np.abs(terms))
    inputs = {"softmax": softmax, "backprop": backprop} | _indexed(index, segments, grouped)
    attributes = {"axis": axis, "num_segments": segments, "log": log, "validate": False}
    return check_every_plan(
        Call("FastopsScatterSoftmaxGrad", inputs, attributes),
        on_gpu,
        lambda outputs: assert_within(outputs["src_grad"], expected, magnitude),
    )


def in_pairs(words):
    return words.astype(np.uint32)[..., None].view(np.uint16)


def gather_by_every_plan(on_gpu, values, index, axis, shape, grouped=False, arg=None):
    like = np.empty(shape)
    inputs = {"values": values} | _indexed(index, values.shape[axis], grouped)
    expected = reference.gather(exact(values), index, axis, like)
    calls = [Call("FastopsGatherV2", inputs, {"axis": axis, "validate": False})]
    if arg is not None:
        chosen = reference.gather(arg, index, axis, like, -1) == np.indices(shape)[axis]
        expected = np.where(chosen, expected, 0)
        calls = [
            Call("FastopsGatherV2", inputs | {"winners": in_pairs(arg)}, calls[0].attributes),
            Call("FastopsGather", inputs | {"arg": arg}, calls[0].attributes),
        ]

    def check(outputs):
        np.testing.assert_array_equal(exact(outputs["output"]), expected, strict=True)

    return set().union(*(check_every_plan(call, on_gpu, check) for call in calls))


def shares_by_every_plan(on_gpu, values, index, axis, shape):
    """The gradient of a mean."""
    axis %= values.ndim
    lined = [1] * axis + [1] if index.ndim == 1 else list(index.shape)
    lined += [1] * (values.ndim - len(lined))
    lined[axis] = values.shape[axis]
    counts = np.arange(np.prod(lined)).reshape(lined) % 5
    expected = reference.gather(exact(values) / np.maximum(counts, 1), index, axis, np.empty(shape))
    inputs = {"values": values, "index": index, "counts": in_pairs(counts)}
    call = Call("FastopsGatherV2", inputs, {"axis": axis, "validate": False})
    check_every_plan(
        call, on_gpu, lambda outputs: assert_within(outputs["output"], expected, None, 3)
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
        inputs["winners"] = in_pairs(winners)
        edges = np.arange(len(source)).reshape([-1] + [1] * (values.ndim - 1))
        rows = np.where(reference.messages(winners, source, target)[0] == edges, rows, 0)
    check_values = reduction_check(rows, index, 0, segments, reduce)

    def check(outputs):
        kept = outputs.get("kept", np.zeros(0))
        if reduce in ("min", "max"):
            return check_values(outputs["output"], kept.astype(np.int32))
        check_values(outputs["output"])
        _assert_counts(kept.reshape(-1, *[1] * (rows.ndim - 1)), rows, index, 0, segments)

    attributes = {"num_segments": segments, "reduce": reduce, "validate": False}
    # Only the definition that stored graphs have takes winners.
    call = Call("FastopsPassMessages", inputs, attributes | {"source_validate": False})
    if winners is None:
        call = Call("FastopsGatherScatterV2", inputs, attributes | {"num_kept": 1})
    return check_every_plan(call, on_gpu, check)


def edge_dot_by_every_plan(on_gpu, left, right, source, target):
    """For [nodes, heads, features]."""
    terms = reference.messages(exact(left), source, target)[0]
    terms = terms * reference.messages(exact(right), target, source)[0]
    inputs = {"left": left, "right": right, "source": source, "target": target}
    return check_every_plan(
        Call("FastopsEdgeDotV2", inputs, {"per_head": True, "validate": False, "Tout": left.dtype}),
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
