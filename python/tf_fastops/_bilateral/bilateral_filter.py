import math
from typing import Any, ClassVar

import tensorflow as tf

from .._convert import TensorLike, optional, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import sizes
from .._primitive import Known, Primitive
from .arguments import finite_number
from .batches import as_one_batch
from .images import floats_for, from_unit, image_of, is_finite, kept, to_unit, unit_type
from .portable_filter import weighted_sums

_SIGMAS = ("sigma_space", "sigma_range")


def filter_gradients(
    node: Node, grad: tf.Tensor, guide: tf.Tensor, self_guided: bool
) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Those of the image and of `guide`, [B, H, W, G], in the type that they are computed in.

    The sums are linear in the image, and their transpose swaps the two orders.
    """
    read, write = node.attribute("read_order"), node.attribute("write_order")
    image, grad, normalize = widen(node.inputs["image"]), widen(grad), node.attribute("normalize")
    counts = is_finite(guide) & is_finite(image) if normalize else is_finite(guide)
    guide = tf.where(counts, guide, tf.constant(math.nan, guide.dtype))
    options = node.attributes(*_SIGMAS) | {"normalize": False, "self_guided": self_guided}

    def sums(x: tf.Tensor, read: int, write: int) -> tf.Tensor:
        return BilateralFilter.native(x, guide, read_order=read, write_order=write, **options)

    values = kept(counts, image)
    if normalize:  # by the sums of one more channel, of ones
        values = tf.concat([values, tf.ones_like(guide[..., :1])], -1)
        totals = sums(values, 0, 0)
        divisor = tf.where(counts, totals[..., -1:], tf.ones([], totals.dtype))
        grad = kept(counts, grad) / divisor
        to_total = -tf.reduce_sum(grad * kept(counts, totals[..., :-1]), -1, keepdims=True)
        grad = tf.concat([grad, to_total / divisor], -1)

    pixels, guides, channels = tf.shape(guide)[:3], tf.shape(guide)[3], tf.shape(values)[3]
    terms = math.prod([guides] * (read + write))  # of the derivative that the op took

    def unfolded(x: tf.Tensor, *shape: Any) -> tf.Tensor:
        return tf.reshape(kept(counts, x), tf.concat([pixels, shape], 0))

    def transposed(slopes: int, count: Any) -> tf.Tensor:
        """[B, H, W, count, C], where each term of `grad` meets its own derivative."""
        every = sums(grad, write + slopes, read)
        if read + write == 0:
            return unfolded(every, count, channels)
        every = unfolded(every, count, terms * terms, channels)
        return tf.reduce_sum(tf.gather(every, tf.range(terms) * (terms + 1), axis=4), 4)

    to_image = tf.squeeze(transposed(0, 1), 3)
    to_image = to_image[..., :-1] if normalize else to_image
    if node.inputs["guide"] is not None and not node.needs("guide"):
        return to_image, None
    as_reader = unfolded(sums(values, read + 1, write), guides, terms * channels)
    as_reader = tf.reduce_sum(as_reader * tf.expand_dims(kept(counts, grad), 3), 4)
    return to_image, as_reader + tf.reduce_sum(transposed(1, guides) * tf.expand_dims(values, 3), 4)


def with_channel_axis(guide: tf.Tensor) -> tf.Tensor:
    if guide.shape.rank is None:
        return tf.reshape(guide, tf.concat([tf.shape(guide), [1]], 0)[:4])
    return guide if guide.shape.rank == 4 else tf.expand_dims(guide, 3)


class BilateralFilter(Primitive, op="FastopsBilateralFilter"):
    known: ClassVar = {
        "bilateral_filter": Known(  # the other pixel has half the weight
            lambda grey: bilateral_filter(grey, math.log(4) ** -0.5, 1, guide=[[[0, 0]]]),
            [[[[3], [6]]]],
            [4, 5],
            [1, 1],
        )
    }

    @staticmethod
    def native(image: tf.Tensor, guide: tf.Tensor | None, **options: Any) -> tf.Tensor:
        return ops.fastops_bilateral_filter(image, optional(guide), **options)

    @staticmethod
    def portable(image: tf.Tensor, guide: Any, sigma_space: str, sigma_range: str) -> tf.Tensor:
        colours, own = to_unit(image, unit_type(image)), guide is None
        guide = colours if own else with_channel_axis(guide)
        counts = is_finite(colours) & is_finite(guide)
        values = kept(counts, tf.concat([colours, tf.ones([*sizes(image)[:3], 1], guide.dtype)], 3))
        sigmas = float(sigma_space), float(sigma_range)
        sums = weighted_sums(values, kept(counts, guide), *sigmas, own)
        means = sums[..., :-1] / tf.where(counts, sums[..., -1:], tf.ones([], sums.dtype))
        return from_unit(tf.where(counts, means, tf.constant(math.nan, sums.dtype)), image.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        image, given = node.inputs.values()
        if given is None:
            to_image, to_guide = filter_gradients(node, grad, widen(image), True)
            return {"image": tf.cast(to_image + to_guide, image.dtype)}
        guide, self_guided = with_channel_axis(given), node.attribute("self_guided")
        to_image, to_guide = filter_gradients(node, grad, guide, self_guided)
        to_guide = None if to_guide is None else tf.reshape(to_guide, tf.shape(given))
        return {"image": tf.cast(to_image, image.dtype), "guide": to_guide}

    @staticmethod
    def vectorized(node: Node, stacked: set[str]) -> Any:
        options = node.attributes(*_SIGMAS, "normalize", "read_order", "write_order", "self_guided")
        return as_one_batch(lambda **at: BilateralFilter.native(**at, **options), node, stacked)


@as_written
def bilateral_filter(
    image: TensorLike,
    sigma_space: float,
    sigma_range: float,
    guide: TensorLike = None,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """Average each pixel with those that are near it and have a similar colour.

    The weights are Gaussian. The result is within 40 dB of their definition on photographs, and on
    any input if the guide has one channel or the image is smaller than the window. A pixel whose
    value or guide is not finite has no weight, and its result is NaN.

    Args:
        image: [B, H, W, C], of floats, uint8 or uint16.
        sigma_space: In pixels.
        sigma_range: Of the root mean square difference over the guide's channels. The full range
            of an integer type is 1.
        guide: [B, H, W], or with 1 to 4 channels after those; of any type that an image can have.
            By default it is the image.
        name: A name for the op.

    Returns:
        [B, H, W, C], of the image's type.

    Example:
        >>> row = np.uint8([10, 12, 200, 202]).reshape(1, 1, 4, 1)
        >>> fo.bilateral_filter(row, sigma_space=3, sigma_range=0.1).numpy().ravel().tolist()
        [11, 11, 201, 201]
    """
    image = image_of("image", image)
    if guide is not None:
        if isinstance(guide, list | tuple):
            guide = floats_for(image, "guide", guide)
        guide = to_unit(image_of("guide", guide), unit_type(image))
        few = image.shape.rank == 4 and image.shape[3] in range(4)
        if image.dtype.is_floating and not few:
            guide = _with_holes_of(image, guide)
    return BilateralFilter.call(
        image,
        guide,
        sigma_space=repr(finite_number("sigma_space", sigma_space)),
        sigma_range=repr(finite_number("sigma_range", sigma_range)),
        name=name,
    )


def _with_holes_of(image: tf.Tensor, guide: tf.Tensor) -> tf.Tensor:
    """The op looks for holes among three channels at a time."""
    if image.shape.rank not in (4, None) or guide.shape.rank not in (3, 4, None):
        return guide  # the op refuses them
    # Whatever the shapes turn out to be, the op is the one to complain of them.
    counts, pixels = tf.reshape(is_finite(image), [-1]), tf.reduce_prod(tf.shape(guide)[:3])
    counts = tf.concat([counts, tf.ones([pixels], tf.bool)], 0)[:pixels]
    rows = tf.reshape(guide, [pixels, tf.reduce_prod(tf.shape(guide)[3:])])
    rows = tf.where(tf.expand_dims(counts, 1), rows, tf.constant(math.nan, guide.dtype))
    return tf.ensure_shape(tf.reshape(rows, tf.shape(guide)), guide.shape)
