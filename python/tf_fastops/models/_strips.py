"""Edits an image strip by strip, where the ops would else keep 600 bytes for each pixel."""

from collections.abc import Callable

import tensorflow as tf

# From some rows of an image, and the number of the first, to new rows of the same shape and type.
Edit = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

_PARTS = 16
_FEWEST_PIXELS = 1 << 15


def in_strips(edit: Edit, image: tf.Tensor) -> tf.Tensor:
    """Each turn of a loop copies all that it holds, so two loops of 16 beat one of 256."""
    return _in_parts(_in_parts(edit))(image, tf.constant(0))


def _in_parts(edit: Edit) -> Edit:
    """The rows wait in a queue, and rejoin it when they are done.

    So the loop holds one tensor of one size. With the input and a growing output, LiteRT takes
    twice the memory and seven times as long.
    """

    def whole(image: tf.Tensor, top: tf.Tensor) -> tf.Tensor:
        height, width = tf.shape(image)[1], tf.shape(image)[2]
        rows = tf.maximum((height + _PARTS - 1) // _PARTS, _FEWEST_PIXELS // width)
        shape = tf.TensorShape([image.shape[0], None, *image.shape[2:]])

        def turn(done: tf.Tensor, queue: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            count = tf.minimum(rows, height - done)
            queue = tf.concat([queue[:, count:], edit(queue[:, :count], top + done)], 1)
            queue.set_shape(shape)
            return done + count, queue

        _, edited = tf.while_loop(
            lambda done, _: done < height, turn, (0, image), (tf.TensorShape([]), shape)
        )
        edited.set_shape(image.shape)
        return edited

    return whole
