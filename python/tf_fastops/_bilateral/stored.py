"""The gradients of the ops that only stored graphs hold."""

import tensorflow as tf

from .._convert import length, widen
from .._node import Named, Node
from .._primitive import Primitive
from .bilateral_filter import filter_gradients, with_channel_axis
from .bilateral_slice import BilateralSlice, BilateralSliceGrad
from .bilateral_slice_apply import BilateralSliceApply, BilateralSliceApplyGrad
from .images import BT601_LUMA

# HDRnet's own names lack the prefix.
for _today in (BilateralSlice, BilateralSliceGrad, BilateralSliceApply, BilateralSliceApplyGrad):
    type(f"Hdrnet{_today.__name__}", (_today,), {"known": {}}, op=_today.__name__)


class FilterByLuma(Primitive, op="FastopsFilter"):
    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        image, given = node.inputs.values()
        if given is not None:
            to_image, to_guide = filter_gradients(node, grad, with_channel_axis(given), False)
            to_guide = None if to_guide is None else tf.reshape(to_guide, tf.shape(given))
            return {"image": tf.cast(to_image, image.dtype), "guide": to_guide}
        colours, channels = widen(image), length("image", image, 3)
        start = (3 - channels) // 2 * 3  # one channel is its own luma
        weights = tf.constant([*BT601_LUMA, 1], colours.dtype)[start : start + channels]
        luma = tf.reduce_sum(colours * weights, -1, keepdims=True)
        to_image, to_luma = filter_gradients(node, grad, luma, image.shape[3] == 1)
        return {"image": tf.cast(to_image + to_luma * weights, image.dtype)}
