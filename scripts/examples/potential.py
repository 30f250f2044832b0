"""Trains a SchNet (Schütt et al., 2017) on the energies and forces of Lennard-Jones boxes."""

import argparse
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_fastops as fo
from tf_fastops_cli import options

CUTOFF = 2.5  # lengths are in units of sigma, and energies of epsilon
CLOSEST = 0.85  # no two atoms of the data are nearer
Tensors = dict[str, tf.Tensor]


def boxes(count: int, seed: int) -> tf.data.Dataset:
    """Shaken and sheared cubic crystals of 8 to 64 atoms, with their neighbour lists and labels."""

    def draw() -> Iterator[dict[str, np.ndarray]]:
        rng = np.random.default_rng(seed)
        for _ in range(count):
            repeats = rng.integers(2, 5, 3)
            step = rng.uniform(1.1, 1.3) * (np.eye(3) + rng.uniform(-0.03, 0.03, (3, 3)))
            sites = np.indices(repeats.tolist()).reshape(3, -1).T @ step
            positions = sites + rng.uniform(-0.09, 0.09, sites.shape)
            yield {"positions": positions, "cell": repeats[:, None] * step}

    spec = {"positions": tf.TensorSpec([None, 3]), "cell": tf.TensorSpec([3, 3])}
    return tf.data.Dataset.from_generator(draw, output_signature=spec).map(with_labels).cache()


def with_labels(box: Tensors) -> dict[str, Any]:
    positions, cell = box["positions"], box["cell"]
    source, target, shifts = fo.radius_graph(positions, CUTOFF, cell=cell)
    edges = {"source": source, "target": target, "offsets": tf.cast(shifts, tf.float32) @ cell}
    with tf.GradientTape() as tape:
        tape.watch(positions)
        lengths = edge_lengths(positions, edges)
        pairs = 4 * (lengths**-12 - lengths**-6 - CUTOFF**-12 + CUTOFF**-6)
        energy = tf.reduce_sum(pairs) / 2  # each pair is listed twice
    labels = {"energy": energy[None], "forces": -tape.gradient(energy, positions)}
    return {"positions": positions, "labels": labels, **edges}


def edge_lengths(positions: tf.Tensor, edges: Tensors) -> tf.Tensor:
    source, target = (fo.gather(positions, edges[end], 0) for end in ("source", "target"))
    return tf.norm(source + edges["offsets"] - target, axis=1, keepdims=True)


@keras.saving.register_keras_serializable(package="potential")
class SchNet(keras.layers.Layer):
    """Gives each atom's energy, and the force on it: minus the gradient of their sum."""

    def __init__(self, features: int = 16, blocks: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.features = features
        self.filters = [self._network(features) for _ in range(blocks)]
        self.updates = [self._network(features) for _ in range(blocks)]
        self.readout = self._network(1)

    def _network(self, outputs: int) -> keras.Sequential:
        hidden = keras.layers.Dense(self.features, "silu")
        return keras.Sequential(
            [keras.Input((self.features,)), hidden, keras.layers.Dense(outputs)]
        )

    def build(self, _: Any) -> None:
        self.embedding = self.add_weight(shape=(self.features,), initializer="ones")

    def call(self, inputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        positions, ends = inputs["positions"], (inputs["source"], inputs["target"])
        with tf.GradientTape() as tape:
            tape.watch(positions)
            lengths = edge_lengths(positions, inputs)
            # Gaussians in the logarithm: narrow where the potential is steep.
            centres = np.linspace(math.log(CLOSEST), math.log(CUTOFF), self.features, dtype="f")
            basis = tf.exp(-tf.square((tf.math.log(lengths) - centres) / (centres[2] - centres[0])))
            fade = (1 + tf.cos(lengths * (math.pi / CUTOFF))) / 2
            atoms = tf.ones_like(positions[:, :1]) * self.embedding
            for filters, update in zip(self.filters, self.updates, strict=True):
                weights = filters(basis) * fade
                atoms += update(
                    fo.gather_scatter(atoms, *ends, tf.shape(atoms)[0], weights=weights)
                )
            energies = self.readout(atoms)
        return energies, -tape.gradient(energies, positions)


def batches_of(dataset: tf.data.Dataset, size: int) -> tf.data.Dataset:
    of_atoms = ["positions", "forces"]
    return fo.batch_graphs(dataset, graphs=size, node_fields=of_atoms, edge_fields=["offsets"])


def train(count: int, epochs: int, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    data = boxes(count, seed).apply(tf.data.experimental.assert_cardinality(count))
    batches = batches_of(data.shuffle(count), 4)
    inputs = fo.graph_inputs(batches)
    energies, forces = SchNet()(inputs)
    energy = fo.layers.PoolGraphs(name="energy")([energies, inputs["graph"], inputs["sizes"]])
    model = keras.Model(inputs, {"energy": energy, "forces": forces})
    rate = keras.optimizers.schedules.CosineDecay(0.01, epochs * len(batches))
    model.compile(
        keras.optimizers.Adam(rate, global_clipnorm=10.0),
        loss={"energy": "mse", "forces": "mse"},
        loss_weights={"energy": 0.001, "forces": 1.0},
    )
    model.fit(batches, epochs=epochs, shuffle=False, verbose=2)
    return model


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = " (default: %(default)s)"
    parser.add_argument("--model", type=Path, default=Path("potential.keras"), help=default)
    parser.add_argument("--boxes", type=options.count, default=400, help=default)
    parser.add_argument("--epochs", type=options.count, default=12, help=default)
    parser.add_argument("--seed", type=options.seed, default=0, help=default)
    args = parser.parse_args(argv)
    if args.model.suffix != ".keras" or args.model.exists() or not args.model.parent.is_dir():
        sys.exit(f"error: --model is {args.model}; name a new .keras file in a folder that exists")
    train(args.boxes, args.epochs, args.seed).save(args.model)

    model = keras.saving.load_model(args.model)
    held_out = batches_of(boxes(64, args.seed + 1), 64)
    inputs, labels = held_out.get_single_element()
    forces = labels["forces"].numpy()
    error = np.sqrt(np.mean((model(inputs)["forces"].numpy() - forces) ** 2))
    print(f"Wrote {args.model}. RMS error of the forces on 64 held-out boxes: {error:.3f}")
    print(f"Predicting zero: {np.sqrt(np.mean(forces**2)):.3f}")


if __name__ == "__main__":
    main()
