"""Each op family at work on one photograph."""

import time
from pathlib import Path

import numpy as np
import skimage.data
import skimage.exposure
import skimage.segmentation
import tensorflow as tf
from matplotlib.figure import Figure

import tf_fastops as fo

from . import photos

STEPS = 200
KEPT = 0.05
SUPERPIXELS = 1000
SMALLEST_SIDE = 16


def psnr(image: tf.Tensor, wanted: np.ndarray) -> float:
    return float(tf.image.psnr(image, wanted, 1.0))


def fit_grid(photo: np.ndarray, target: np.ndarray) -> tf.Tensor:
    """Fit a 16×16×8 grid of colour matrices by Adam, starting from the identity."""
    grid = tf.Variable(tf.eye(3, 4, batch_shape=[1, 16, 16, 8]))
    guide, image, wanted = (
        tf.constant(array[None]) for array in (photo @ photos.LUMA, photo, target)
    )
    optimizer = tf.keras.optimizers.Adam(0.01)

    @tf.function
    def step(guide: tf.Tensor, image: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            output = fo.bilateral_slice_apply(grid, guide, image)
            loss = tf.reduce_mean(tf.square(output - wanted))
        optimizer.apply_gradients([(tape.gradient(loss, grid), grid)])
        return output[0]

    for done in range(STEPS):
        output = step(guide, image, wanted)
        if done % 50 == 0:
            print(f"  step {done:3}: {psnr(output, target):.1f} dB", flush=True)
    return fo.bilateral_slice_apply(grid, guide, image)[0]


def compress(photo: np.ndarray) -> tf.Tensor:
    """Keep the largest coefficients of a 2-D transform in blocks of 16×16."""
    height, width, _ = photo.shape
    padded = np.pad(photo, [(0, -height % 16), (0, -width % 16), (0, 0)], mode="edge")

    def transform(image: tf.Tensor) -> tf.Tensor:  # its own inverse
        for axis in (0, 1):
            image = fo.hadamard_transform(image, normalize=True, axis=axis, block_size=16)
        return image

    coefficients = transform(padded)
    least = np.quantile(np.abs(coefficients), 1 - KEPT)
    return transform(tf.where(tf.abs(coefficients) >= least, coefficients, 0))[:height, :width]


def pool(photo: np.ndarray, labels: np.ndarray) -> tf.Tensor:
    """Paint each superpixel in its mean colour."""
    segments = fo.Segments.from_index(labels.ravel())
    colours = fo.scatter_mean(photo.reshape(-1, 3), segments, axis=0)
    return tf.reshape(fo.gather(colours, segments, axis=0), photo.shape)


def draw(panels: dict[str, np.ndarray], output: Path) -> None:
    height, width, _ = next(iter(panels.values())).shape
    figure = Figure((3 * len(panels), 3 * min(height / width, 2) + 0.6), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(np.clip(image, 0, 1))
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(output, dpi=110)


def run(path: Path | None, output: Path) -> None:
    photo = photos.to_unit(photos.read(path).pixels if path else skimage.data.astronaut()).clip(
        0, 1
    )
    height, width, _ = photo.shape
    if min(height, width) < SMALLEST_SIDE:
        raise ValueError(f"{path} is {width}×{height}; each side must be at least {SMALLEST_SIDE}")
    if path and output.exists() and output.samefile(path):
        raise ValueError(f"{output} is the photograph itself; choose another --output")
    if not output.parent.is_dir():
        raise ValueError(f"--output is {output}, but there is no folder {output.parent}")
    info, gpus = fo.build_info(), tf.config.list_physical_devices("GPU")
    on_gpu = gpus and info["cuda"]
    device = tf.config.experimental.get_device_details(gpus[0])["device_name"] if on_gpu else "CPU"
    print(f"{width}×{height} photograph; device: {device}; CPU target: {info['cpu_target']}")

    target = skimage.exposure.equalize_adapthist(photo, clip_limit=0.01).astype(np.float32)
    labels = skimage.segmentation.slic(photo, SUPERPIXELS, start_label=0)
    panels = {"Photograph": photo, "Local tone operator": target}
    for title, job, wanted in (
        (f"Bilateral grid, {STEPS} steps", lambda: fit_grid(photo, target), target),
        (f"Hadamard, {KEPT:.0%} kept", lambda: compress(photo), photo),
        (f"Scatter, {labels.max() + 1} superpixels", lambda: pool(photo, labels), photo),
    ):
        start = time.perf_counter()
        result = job().numpy()
        seconds, quality = time.perf_counter() - start, psnr(result, wanted)
        print(f"{title}: {quality:.1f} dB in {seconds:.2f} s", flush=True)
        panels[f"{title}: {quality:.1f} dB"] = result
    draw(panels, output)
    print(f"Wrote {output}")
