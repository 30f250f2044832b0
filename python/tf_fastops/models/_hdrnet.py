"""HDRnet: Gharbi et al., "Deep Bilateral Learning for Real-Time Image Enhancement" (2017)."""

import functools
import math
from typing import Any

import keras
import tensorflow as tf

from .._bilateral.apply_hdrnet import apply_hdrnet
from .._bilateral.bilateral_slice_apply import bilateral_slice_apply
from .._bilateral.images import from_unit, image_of, to_unit
from .._convert import TensorLike
from .._internals import as_written
from .._primitive import is_portable
from ..layers._base import register
from ..layers._images import EditsImages
from ..layers._settings import check_backend, refuse_keras_2
from . import _hdrnet_parts
from ._strips import in_strips
from ._thumbnail import thumbnail_of

_GUIDES = ("curves", "pointwise")


def _rgb(name: str, value: TensorLike) -> tf.Tensor:
    image = image_of(name, value)
    if not image.shape.is_compatible_with([None, None, None, 3]):
        raise ValueError(f"{name} has shape {image.shape}; it must be RGB, [B, H, W, 3]")
    if 0 in image.shape[1:3]:
        raise ValueError(f"{name} has shape {image.shape}; it must have at least one pixel")
    image.set_shape([None, None, None, 3])
    return image


def _is_pair(inputs: Any) -> bool:
    return isinstance(inputs, list | tuple) and len(inputs) == 2


@register
class HDRnet(keras.Model, EditsImages):
    """Learns a photographic edit, and applies it at any size. It starts as the identity.

    Call it on an RGB image [B, H, W, 3]: floats in [0, 1], uint8 or uint16. The result has the
    image's type, except that with `training=True` integers come back as floats on the same scale,
    which have a gradient. To train on a subset of the pixels, call it on `[thumbnail, image]`.

    Args:
        guide: "curves", a colour matrix and a curve for each channel, or "pointwise", a network
            of 16 hidden units.

    Example:
        >>> fo.models.HDRnet()(np.uint8([[[[10, 20, 30]]]])).numpy().tolist()
        [[[[10, 20, 30]]]]
    """

    def __init__(self, guide: str = "curves", **kwargs: Any) -> None:
        check_backend()
        if guide not in _GUIDES:
            raise ValueError(f"guide is {guide!r}; use one of {', '.join(_GUIDES)}")
        super().__init__(**{"autocast": False, **kwargs})
        self.guide = guide
        self.coefficients = _hdrnet_parts.coefficients(self.dtype_policy)
        self.guide_network = _hdrnet_parts.guide(guide, self.variable_dtype)
        self.built = True

    def thumbnail(self, image: TensorLike) -> tf.Tensor:
        """The copy from which the grid is predicted: floats [B, 256, 256, 3], resized by area."""
        return thumbnail_of(_rgb("image", image), tf.as_dtype(self.variable_dtype))

    @as_written
    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        refuse_keras_2(self)
        thumbnail, image = inputs if _is_pair(inputs) else (None, inputs)
        edit = functools.partial(self._apply, thumbnail, training)
        return self._edited(edit, _rgb("image", image), training)

    def _apply(self, thumbnail: TensorLike, training: bool, image: tf.Tensor) -> tf.Tensor:
        thumbnail = self.thumbnail(image) if thumbnail is None else _rgb("thumbnail", thumbnail)
        grid = self.coefficients(to_unit(self._before_the_cast(thumbnail), self.variable_dtype))
        if training:
            return tf.cast(self._apply_in_steps(grid, image), image.dtype)
        if is_portable():
            return self._apply_in_strips(grid, image)
        first, *curves, last = self.guide_network.layers
        weights = [w.value for layer in (first, last, *curves) for w in layer.weights]
        return apply_hdrnet(grid, image, *weights)

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        """By default for floats of any size, where Keras would take the first size that it saw."""
        any_image = [tf.TensorSpec([None, None, None, 3], self.variable_dtype, "image")]
        super().export(filepath, format, verbose, input_signature or any_image, **kwargs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[1] if len(input_shape) == 2 else input_shape

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        self._in_model = True
        return keras.Operation.compute_output_spec(self, *args, **kwargs)  # it keeps the dtype

    def get_config(self) -> dict[str, Any]:
        return {**keras.layers.Layer.get_config(self), "guide": self.guide}

    def _apply_in_steps(self, grid: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
        floats = to_unit(image, grid.dtype)
        return bilateral_slice_apply(grid, self.guide_network(floats), floats)

    def _apply_in_strips(self, grid: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
        height, width = tf.shape(image)[1], tf.shape(image)[2]

        def edit(strip: tf.Tensor, top: tf.Tensor) -> tf.Tensor:
            grids = _grid_for_each_row(grid, top + tf.range(tf.shape(strip)[1]), height)
            edited = self._apply_in_steps(grids, tf.reshape(strip, [-1, 1, width, 3]))
            return tf.reshape(from_unit(edited, strip.dtype), tf.shape(strip))

        return in_strips(edit, image)


def _grid_for_each_row(grid: tf.Tensor, rows: tf.Tensor, height: tf.Tensor) -> tf.Tensor:
    """[B·rows, 1, GW, D, 12]: the grid, interpolated at these rows of an image."""
    nodes, *rest = grid.shape[1:]
    y = (tf.cast(rows, grid.dtype) + 0.5) * (nodes / tf.cast(height, grid.dtype)) - 0.5
    distances = tf.clip_by_value(y, 0, nodes - 1)[:, None] - tf.range(nodes, dtype=grid.dtype)
    tents = tf.nn.relu(1 - tf.abs(distances))
    blended = tents[None] @ tf.reshape(grid, [-1, nodes, math.prod(rest)])
    return tf.reshape(blended, [-1, 1, *rest])
