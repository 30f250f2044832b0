"""Tetrahedral interpolation of a colour table, and its gradient, in TensorFlow's own ops."""

import math

import tensorflow as tf

from .._convert import length
from .corners import neighbours


class Tetrahedra:
    """Each pixel walks from its cell's lowest node to the highest, along one axis at a time.

    It starts with the axis on which its colour lies farthest into the cell.
    """

    def __init__(self, table: tf.Tensor, image: tf.Tensor) -> None:
        self._sides = [length("table", table, axis) for axis in (-4, -3, -2)]
        self._table = tf.reshape(table, [-1, 3])
        self._colours = tf.unstack(tf.reshape(image, [-1, 3]), 3, axis=1)
        strides, nodes = [math.prod(self._sides[i + 1 :]) for i in range(3)], math.prod(self._sides)
        tables, pixels = tf.shape(self._table)[0] // nodes, tf.shape(self._colours[0])[0]
        lowest = tf.range(pixels) // tf.maximum(pixels // tf.maximum(tables, 1), 1) * nodes
        steps, mixes = [], []
        for colour, side, stride in zip(self._colours, self._sides, strides, strict=True):
            (low, _), (high, mix) = neighbours(colour, side, align_corners=True)
            lowest += low * stride
            steps.append((high - low) * stride)
            mixes.append(mix)
        red, green, blue = mixes
        ahead = [
            (green > red, blue > red),
            (red >= green, blue > green),
            (red >= blue, green >= blue),
        ]
        self._turns = [tf.cast(a, tf.int32) + tf.cast(b, tf.int32) for a, b in ahead]
        self._nodes = [lowest]
        for turn in range(3):
            self._nodes.append(self._nodes[-1] + self._of_turn(turn, steps))
        shares = [1, *(self._of_turn(turn, mixes) for turn in range(3)), 0]
        self._weights = [tf.expand_dims(shares[i] - shares[i + 1], 1) for i in range(4)]

    def _of_turn(self, turn: int, of_axes: list[tf.Tensor]) -> tf.Tensor:
        pairs = zip(self._turns, of_axes, strict=True)
        return sum(tf.cast(tf.equal(own, turn), x.dtype) * x for own, x in pairs)

    def colours(self) -> tf.Tensor:
        """[pixels, 3]"""
        pairs = zip(self._weights, self._nodes, strict=True)
        return sum(weight * tf.gather(self._table, node) for weight, node in pairs)

    def gradients(self, grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Of the image and of the table, as rows of 3."""
        grad = tf.reshape(grad, [-1, 3])
        heights = [tf.reduce_sum(tf.gather(self._table, node) * grad, 1) for node in self._nodes]
        slopes = []
        for colour, side, own in zip(self._colours, self._sides, self._turns, strict=True):
            rises = (
                tf.cast(tf.equal(own, i), grad.dtype) * (heights[i + 1] - heights[i])
                for i in range(3)
            )
            slopes.append(
                sum(rises) * tf.cast(colour >= 0, grad.dtype) * tf.cast(side - 1, grad.dtype)
            )
        terms, nodes = tf.concat([w * grad for w in self._weights], 0), tf.concat(self._nodes, 0)
        return tf.stack(slopes, 1), tf.math.unsorted_segment_sum(
            terms, nodes, tf.shape(self._table)[0]
        )
