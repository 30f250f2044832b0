"""The fused graph layers and their gradients in float64 NumPy, with a tensor for each edge.

Each returns, by name, a result and the sum of the magnitudes of its terms.
"""

import numpy as np


def _edges(source, target, sources, targets):
    """Those that are no padding."""
    (kept,) = np.nonzero((source >= 0) & (source < sources) & (target >= 0) & (target < targets))
    return kept, source[kept], target[kept]


def _add(terms, index, count, magnitudes=None):
    sums = np.zeros((2, count, *terms.shape[1:]))
    np.add.at(sums[0], index, terms)
    np.add.at(sums[1], index, np.abs(terms if magnitudes is None else magnitudes))
    return sums


def attention(
    query,
    key,
    value,
    source,
    target,
    backprop,
    score="dot",
    scale=None,
    negative_slope=0.2,
    **terms,
):
    kept, start, end = _edges(source, target, len(key), len(query))
    shape = (len(source), value.shape[1])
    weights, bias = (
        terms.get("weights", np.ones(shape))[kept],
        terms.get("bias", np.zeros(shape))[kept],
    )
    queries, keys = (x if score != "additive" else x[..., None] for x in (query[end], key[start]))
    if score == "dot":
        scale = max(query.shape[2], 1) ** -0.5 if scale is None else scale
        products, in_query, in_key = scale * queries * keys, scale * keys, scale * queries
    else:
        slopes = np.where(queries + keys > 0, 1, negative_slope)
        in_query = in_key = slopes * terms.get("attention", 1)
        products = in_query * (queries + keys)
    scores = products.sum(-1) + bias
    largest = np.full((len(query), shape[1]), np.finfo(float).min)
    np.maximum.at(largest, end, scores)
    shares = np.exp(scores - largest[end])
    totals = _add(shares, end, len(query))[0][end]
    shares /= np.where(totals == 0, 1, totals)

    gains = (backprop[end] * value[start]).sum(-1)
    gain_sizes = np.abs(backprop[end] * value[start]).sum(-1)
    means = _add(shares * weights * gains, end, len(query), shares * weights * gain_sizes)[:, end]
    of_scores = shares * (weights * gains - means[0])
    sizes = shares * (np.abs(weights) * gain_sizes + means[1])

    def through_scores(derivative, index, like):
        sums = _add(
            of_scores[..., None] * derivative, index, len(like), sizes[..., None] * derivative
        )
        return sums.reshape(2, *like.shape)

    factors = (shares * weights)[..., None]
    results = {
        "output": _add(factors * value[start], end, len(query)),
        "query_grad": through_scores(in_query, end, query),
        "key_grad": through_scores(in_key, start, key),
        "value_grad": _add(factors * backprop[end], start, len(value)),
        "weights_grad": _add(shares * gains, kept, len(source), shares * gain_sizes),
        "bias_grad": _add(of_scores, kept, len(source), sizes),
    }
    if score == "gatv2":
        all_edges = np.zeros(len(kept), int), terms["attention"][None]
        results["attention_grad"] = np.stack(
            [
                through_scores(slopes * (queries + keys), *all_edges)[0, 0],
                through_scores(slopes * (abs(queries) + abs(keys)), *all_edges)[1, 0],
            ]
        )
    return results


def messages(values, source, target, backprop, reduce="sum", relu=False, **terms):
    count = len(backprop)
    kept, start, end = _edges(source, target, len(values), count)
    full = (len(source), *values.shape[1:])

    def lined_up(term):
        return term.reshape(term.shape + (1,) * (len(full) - term.ndim))

    weights, bias = (
        np.broadcast_to(lined_up(terms.get(name, np.array([absent]))), full)[kept]
        for name, absent in (("weights", 1.0), ("bias", 0.0))
    )
    sums = weights * values[start] + bias
    sent = np.maximum(sums, 0) if relu else sums
    shares = np.ones(sent.shape)
    if reduce == "mean":
        shares /= lined_up(np.bincount(end, minlength=count)[end])
    elif reduce != "sum":
        for node in np.unique(end):
            (rows,) = np.nonzero(end == node)
            first = getattr(np, f"arg{reduce}")(sent[rows], 0)
            shares[rows] = lined_up(np.arange(len(rows))) == first
    passed = shares * backprop[end] * (sums > 0 if relu else 1)

    def of_term(name, gradient):
        per_edge, like = _add(gradient, kept, len(source)), lined_up(terms[name])
        axes = tuple(1 + axis for axis, size in enumerate(like.shape) if size == 1)
        return per_edge.sum(axes).reshape(2, *terms[name].shape)

    sizes = shares * (np.abs(weights * values[start]) + np.abs(bias))
    results = {
        "output": _add(shares * sent, end, count, sizes),
        "values_grad": _add(passed * weights, start, len(values)),
    }
    for name, gradient in (("weights", passed * values[start]), ("bias", passed)):
        if name in terms:
            results[f"{name}_grad"] = of_term(name, gradient)
    return results
