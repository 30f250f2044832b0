"""The gradients and a few training steps of a model of all three families, under a strategy."""

import os

import keras
import numpy as np
import tensorflow as tf

import tf_fastops as fo
from support import rejected

_BATCH = 4
_LOCAL = ("CPU", "GPU")  # Keras 3's `fit` does not run on several workers


def _model():
    keras.utils.set_random_seed(0)
    image, view, labels = inputs = [
        keras.Input((4, 4, 3)),
        keras.Input((), dtype="int64"),
        keras.Input((16,), dtype="int64"),
    ]
    x = fo.layers.BilateralGrid(3, (2, 2, 2), 0.1)([keras.layers.Dense(3)(image), view])
    x = fo.layers.Hadamard(signs_seed=0)(fo.layers.Fastfood(4)(keras.layers.Reshape((16, 3))(x)))
    x = x * fo.layers.ScatterSoftmax(1, 5)([x, labels])
    model = keras.Model(inputs, fo.layers.Scatter("max", 1, 5)([x, labels]))
    model.compile(keras.optimizers.SGD(0.05), "mse")
    return model


def _data():
    rng = np.random.default_rng(0)
    image = rng.uniform(size=(_BATCH, 4, 4, 3)).astype(np.float32)
    x = (image, np.array([0, 2, 2, 1]), rng.integers(-1, 5, (_BATCH, 16)))
    return x, rng.uniform(size=(_BATCH, 5, 4)).astype(np.float32)


def _train(strategy, fit):
    with strategy.scope():
        model = _model()
        model.optimizer.build(model.trainable_weights)
    weights, data = model.trainable_weights, _data()

    def share(context):
        part = slice(context.replica_id_in_sync_group, None, context.num_replicas_in_sync)
        return tf.nest.map_structure(lambda array: tf.constant(array[part]), data)

    def gradients(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(model(list(x)) - y)) / _BATCH
        results = tape.gradient(loss, [weight.value for weight in weights])
        model.optimizer.apply(results, weights)
        return results

    @tf.function
    def summed(shares):
        return [strategy.reduce("sum", g, None) for g in strategy.run(gradients, shares)]

    results = summed(strategy.experimental_distribute_values_from_function(share))
    assert all(np.any(gradient) for gradient in results)
    if fit:
        dataset = tf.data.Dataset.from_tensor_slices(data).batch(_BATCH).repeat(2)
        model.fit(dataset, verbose=0, shuffle=False)
    named = {f"gradient_{i}": gradient.numpy() for i, gradient in enumerate(results)}
    return named | {f"weight_{i}": weight.numpy() for i, weight in enumerate(weights)}


def _fit_graphs(strategy):
    """Two steps on four graphs each, which two replicas take as two batches of two."""
    rng = np.random.default_rng(1)
    nodes = tf.RaggedTensor.from_row_lengths(rng.random((20, 2), np.float32), [1, 4, 2, 3] * 2)
    ends = {"source": np.zeros((8, 1), int), "target": nodes.row_lengths()[:, None] - 1}
    graphs = tf.data.Dataset.from_tensor_slices({"nodes": nodes, "labels": rng.random(8), **ends})
    batches = fo.batch_graphs(graphs, graphs=4 // strategy.num_replicas_in_sync)
    keras.utils.set_random_seed(0)
    with strategy.scope():
        x = fo.graph_inputs(batches)
        sums = fo.layers.GatherScatter()([x["nodes"], x["source"], x["target"]])
        pooled = fo.layers.PoolGraphs()([keras.layers.Dense(1)(sums), x["graph"], x["sizes"]])
        model = keras.Model(x, pooled)
        model.compile(keras.optimizers.SGD(0.05), "mse")
    if strategy.num_replicas_in_sync > 1:
        for use in (model.fit, model.predict):
            with rejected("distribute_datasets_from_function"):
                use(fo.batch_graphs(graphs, graphs=4, nodes=30, edges=8))
        batches = strategy.distribute_datasets_from_function(lambda _, own=batches: own.repeat())
    model.fit(batches, steps_per_epoch=2, verbose=0, shuffle=False)
    return {f"graphs_{i}": weight for i, weight in enumerate(model.get_weights())}


def _results(strategy, fit):
    return _train(strategy, fit) | (_fit_graphs(strategy) if fit else {})


def on_one_device(setup):
    return _results(tf.distribute.get_strategy(), setup in _LOCAL)


def main(setup, output):
    """`setup` is a kind of device to split in two, or the TF_CONFIG of a worker."""
    tf.config.experimental.enable_tensor_float_32_execution(False)
    if setup in _LOCAL:
        half = tf.config.LogicalDeviceConfiguration(512 if setup == "GPU" else None)
        physical = tf.config.list_physical_devices(setup)[0]
        tf.config.set_logical_device_configuration(physical, [half, half])
        strategy = tf.distribute.MirroredStrategy(
            [f"{setup}:0", f"{setup}:1"], tf.distribute.ReductionToOneDevice()
        )
    else:
        os.environ["TF_CONFIG"] = setup
        tf.config.set_visible_devices([], "GPU")
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    assert strategy.num_replicas_in_sync == 2
    np.savez(output, **_results(strategy, setup in _LOCAL))
