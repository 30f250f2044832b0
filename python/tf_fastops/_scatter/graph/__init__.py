"""The layers of graph networks, and the batching of graphs."""

from . import gradients as gradients
