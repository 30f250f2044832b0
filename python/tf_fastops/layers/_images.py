"""Lets a layer learn on images of integers, which Keras rounds or casts on the way."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from .._bilateral.images import image_of, unit_type

_LEVELS = (tf.uint8, tf.uint16)
_WHITE = "_fastops_white"  # on floats that stand for integers, so that the next layer knows


class EditsImages(keras.layers.Layer):
    """For a layer whose result has the type and the scale of its image."""

    _in_model = False

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        self._in_model = True
        return super().compute_output_spec(*args, **kwargs)

    def _edited(
        self, edit: Callable[[tf.Tensor], tf.Tensor], image: Any, training: bool
    ) -> tf.Tensor:
        """In training, integers come back as floats on the same scale, which have a gradient."""
        given = image_of("image", image)
        image = self._before_the_cast(given)
        white = image.dtype.max if image.dtype.is_integer else getattr(image, _WHITE, None)
        if white is None:
            return edit(given)
        if image.dtype.is_integer and not training:
            return tf.cast(edit(image), given.dtype)
        result = edit(tf.cast(image, unit_type(image)) * (1 / white)) * float(white)
        if self.autocast and white == 255:  # or the next layer would cast it, and lose the mark
            result = tf.cast(result, self.compute_dtype)
        setattr(result, _WHITE, white)
        return result

    def _before_the_cast(self, image: tf.Tensor) -> tf.Tensor:
        """A model casts its input, unscaled, to the type of its `Input`: by default, to floats."""
        if not self._in_model or image.dtype.is_integer or hasattr(image, _WHITE):
            return image
        if tf.is_symbolic_tensor(image):
            source = image
            while (
                source.op.type == "Cast"
                and source.dtype.is_floating
                and not hasattr(source, _WHITE)
            ):
                source = source.op.inputs[0]
            return source if source.dtype in _LEVELS or hasattr(source, _WHITE) else image
        if tf.reduce_max(image) > 2 and tf.reduce_all(tf.equal(image, tf.round(image))):
            raise ValueError(
                f"{type(self).__name__} was given whole numbers as floats, where white is 1. Start "
                'the model with keras.Input(shape, dtype="uint8"), or divide the image by 255'
            )
        return image
