"""Scatter reductions, softmax, gather and `Segments`."""
