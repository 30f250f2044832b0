"""The layer that ends a model of batched graphs."""

from typing import Any

import keras
import tensorflow as tf

from .._scatter.scatter import REDUCTIONS, reduction, scatter
from ._base import Shape, register
from ._scatter import Reduction


@register
class PoolGraphs(Reduction):
    """Reduces `[nodes, graph, sizes]` of `fo.batch_graphs` to a row for each graph.

    It masks the unused places of a padded batch, so Keras's loss and metrics leave them out. It
    keeps XLA off unless its model fixes the number of nodes, as XLA would compile for every batch.

    Example:
        >>> nodes, graph, sizes = np.float32([1, 2, 4]), np.array([0, 0, 1]), np.array([2, 1, -1])
        >>> fo.layers.PoolGraphs("mean")([nodes, graph, sizes]).numpy().tolist()
        [1.5, 4.0, 0.0]
    """

    _arguments = ("reduce", "validate")
    _inputs = ("nodes", "graph", "sizes")

    def __init__(self, reduce: str = "sum", *, validate: bool = True, **kwargs: Any) -> None:
        super().__init__(None, validate, **kwargs)
        self.reduce = reduction(reduce, REDUCTIONS)
        self.supports_jit = False

    def build(self, input_shape: Any) -> None:
        sizes = self._unpack(input_shape, *self._inputs)[2]
        if len(sizes) != 1:
            raise ValueError(
                f"sizes has shape {tuple(sizes)}; it must have an entry for each graph"
            )

    def compute_output_spec(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        # Only symbolic inputs tell that a size is fixed: any one batch has its own.
        nodes = self._unpack(inputs, *self._inputs)[0]
        self.supports_jit = bool(nodes.shape) and nodes.shape[0] is not None
        return super().compute_output_spec(inputs, *args, **kwargs)

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        nodes, graph, sizes = self._unpack(inputs, *self._inputs)
        nodes, graph, count = self._operands([nodes, graph, sizes], mask, 0)
        return scatter(nodes, graph, 0, None, count, self.reduce, validate=self.validate)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return keras.ops.greater_equal(inputs[2], 0)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        nodes, _, sizes = self._unpack(input_shape, *self._inputs)
        return (sizes[0], *nodes[1:])
