"""Writes a model that runs without this package."""

import argparse

import tensorflow as tf

import tf_fastops as fo

from . import stored


def run(options: argparse.Namespace) -> None:
    path, model = options.path, stored.as_hdrnet(stored.load(options.model))
    if path.exists() and path.samefile(options.model):
        raise ValueError(f"{path} is the model itself; choose another path")
    inputs = tf.TensorSpec([None, None, None, 3], options.dtype, "image")
    fo.export(model, path, input_signature=[inputs])
    print(f"Wrote {path}")
