"""Neighbour lists, typed products and attention with edge features, by loops in float64 NumPy."""

import itertools

import numpy as np


def in_order(source, target, shifts):
    """The pairs as sorted rows of (target, source, *shifts), without padding."""
    rows = np.column_stack([target, source, shifts]).astype(np.int64)
    rows = rows[rows[:, 0] >= 0]
    return rows[np.lexsort(rows.T[::-1])]


def radius_graph(positions, cutoff, graph=None, cell=None, periodic=True):
    """As `in_order` gives them."""
    positions = np.asarray(positions, np.float64)
    count, axes = positions.shape
    graph = np.zeros(count, int) if graph is None else np.asarray(graph)
    found = [np.zeros((0, 2 + axes), int)]
    for number in np.unique(graph[graph >= 0]):
        (ids,) = np.nonzero(graph == number)
        vectors = np.zeros((axes, axes)) if cell is None else np.asarray(cell, np.float64)
        vectors = vectors[number] if vectors.ndim == 3 else vectors
        vectors = np.where(np.broadcast_to(periodic, axes)[:, None], vectors, 0)
        duals, steps = np.linalg.pinv(vectors), positions[ids, None] - positions[ids]
        nearest = -np.rint(steps @ duals).astype(int)
        spans = np.ceil(cutoff * np.linalg.norm(duals, axis=0) + 0.5) * vectors.any(1)
        for image in itertools.product(*(range(-n, n + 1) for n in spans.astype(int))):
            shifts = nearest + image
            near = np.linalg.norm(steps + shifts @ vectors, axis=-1) < cutoff
            source, target = np.nonzero(near & (shifts.any(-1) | ~np.eye(len(ids), dtype=bool)))
            found.append(np.column_stack([ids[source], ids[target], shifts[source, target]]))
    rows = np.concatenate(found)
    return in_order(rows[:, 0], rows[:, 1], rows[:, 2:])


def knn_graph(points, k, graph=None, queries=None, query_graph=None):
    points = np.asarray(points, np.float64)
    graph = np.zeros(len(points), int) if graph is None else graph
    asking = points if queries is None else np.asarray(queries, np.float64)
    if query_graph is None:
        query_graph = graph if queries is None else np.zeros(len(asking), int)
    source = np.full((len(asking), k), -1)
    for at, (query, number) in enumerate(zip(asking, query_graph, strict=True)):
        (ids,) = np.nonzero((graph == number) & (number >= 0))
        ids = ids[ids != at] if queries is None else ids
        nearest = ids[np.argsort(np.square(points[ids] - query).sum(1), kind="stable")[:k]]
        source[at, : len(nearest)] = nearest
    return source.ravel(), np.where(source < 0, -1, np.arange(len(asking))[:, None]).ravel()


def segment_matmul(x, kernels, index):
    output = np.zeros((len(x), kernels.shape[2]))
    for segment, kernel in enumerate(kernels):
        output[index == segment] = x[index == segment] @ kernel
    return output


def segment_outer(x, y, index, segments):
    output = np.zeros((segments, x.shape[1], y.shape[1]))
    for segment in range(segments):
        output[segment] = x[index == segment].T @ y[index == segment]
    return output


def attention_by_edges(query, key, value, source, target, score="dot", scale=None, **terms):
    """The output, and the softmax."""

    def term(name, edge, absent=0):
        return absent if terms.get(name) is None else terms[name][edge]

    scores = np.full((len(source), value.shape[1]), -np.inf)
    for edge in np.flatnonzero((source >= 0) & (target >= 0)):
        asked, offered = query[target[edge]], key[source[edge]] + term("edge_key", edge)
        if score == "dot":
            scores[edge] = (asked * offered).sum(-1) * (scale or key.shape[2] ** -0.5)
        else:
            leaky = np.maximum(asked + offered, 0.2 * (asked + offered))
            scores[edge] = (leaky * terms["attention"]).sum(-1) if score == "gatv2" else leaky
        scores[edge] += term("bias", edge)
    powers, output = np.exp(scores), np.zeros((len(query), *value.shape[1:]))
    shares = np.zeros_like(powers)
    for edge in np.flatnonzero(powers.any(1)):
        shares[edge] = powers[edge] / powers[target == target[edge]].sum(0)
        sent = value[source[edge]] + term("edge_value", edge)
        output[target[edge]] += (shares[edge] * term("weights", edge, 1))[:, None] * sent
    return output, shares
