"""Compiled steps on TensorFlow, and faster twins of two layers."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cxrtool import parallel
from cxrtool.backends.stateless import call_with

NAME, VERSION = "tensorflow", tf.__version__


def set_up() -> None:
    tf.get_logger().setLevel("ERROR")
    tf.config.experimental.enable_op_determinism()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    with suppress(RuntimeError):  # The caller's own program has started TensorFlow already.
        tf.config.threading.set_intra_op_parallelism_threads(parallel.cores())
        tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.zeros(1)  # Starts the devices, which log as they do.


@cache
def _details() -> list[dict[str, Any]]:
    return [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.list_physical_devices("GPU")]


def gpus() -> list[str]:
    return [details.get("device_name", "unnamed") for details in _details()]


def has_fast_bfloat16() -> bool:
    if gpus():
        return bool(_details()[0].get("compute_capability", (0, 0)) >= (8, 0))
    processor = Path("/proc/cpuinfo")
    return processor.exists() and "avx512_bf16" in processor.read_text()


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, tf.errors.ResourceExhaustedError)


def compile_epoch(model: Any, optimizer: Any, loss: Callable[..., Any]) -> Callable[[Iterable[Any]], list[Any]]:
    """A function that takes a step on each `(learning rate, batch)`, and returns what `loss` reported beside it."""

    # A graph without XLA: XLA is slower on a CPU, and has no deterministic pooling gradient on a GPU.
    @tf.function(autograph=False)
    def step(rate: Any, batch: Any) -> Any:
        with tf.GradientTape() as tape:
            value, report = loss(*batch)
        optimizer.learning_rate = rate
        optimizer.apply(tape.gradient(value, model.trainable_variables), model.trainable_variables)
        return report

    return lambda steps: [step(rate, batch) for rate, batch in steps]


def on_device(rows: np.ndarray) -> Callable[[np.ndarray], Any]:
    """Moves them there once, and gives a function from positions to those rows."""
    return partial(tf.gather, tf.identity(rows))


def snapshot(variables: list[Any]) -> list[Any]:
    """Their present values, which no later assignment changes."""
    return [tf.convert_to_tensor(variable.value) for variable in variables]


def compile_forward(model: Any, variables: list[Any]) -> Callable[[list[Any], np.ndarray], Any]:
    """A function from the variables' values and images to the model's output."""
    weights = [tf.TensorSpec(variable.shape, variable.dtype) for variable in variables]
    fused = keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=_infer)
    signature = [weights, tf.TensorSpec((None, *model.input_shape[1:]))]
    return tf.function(partial(call_with, fused, variables), input_signature=signature, autograph=False)


def _infer(layer: Any, *inputs: Any, **options: Any) -> Any:
    """Calls a layer, or for batch norm one kernel on the layer's own variables."""
    if type(layer) is not keras.layers.BatchNormalization or not _is_fusable(layer, inputs[0]):
        return layer(*inputs, **options)

    def normalise(maps: Any) -> Any:
        weights = [weight.value for weight in layer.weights]
        return tf.compat.v1.nn.fused_batch_norm(maps, *weights, epsilon=layer.epsilon, is_training=False)[0]

    return keras.layers.Lambda(normalise, output_shape=lambda shape: shape)(inputs[0])


def _is_fusable(layer: Any, inputs: Any) -> bool:
    return len(inputs.shape) == 4 and layer.axis in (-1, 3) and layer.scale and layer.center and len(layer.weights) == 4


def compile_gradients(model: Any, variables: list[Any]) -> Callable[[list[Any], list[Any], np.ndarray], list[Any]]:
    """The gradient, by each input, of a weighted sum of the output."""

    @tf.function(autograph=False, reduce_retracing=True)
    def gradients(values: list[Any], inputs: list[Any], mix: Any) -> list[Any]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = call_with(model, variables, values, inputs)
        return list(tape.gradient(output, inputs, mix))

    return gradients


class FusedBatchNormalization(keras.layers.BatchNormalization):
    """The same mathematics in one kernel."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not (training and self.trainable and mask is None and _is_fusable(self, inputs)):
            return super().call(inputs, training, mask)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        values = math.prod(inputs.shape[:3])  # The kernel returns the unbiased variance, and Keras keeps the biased.
        for average, latest in ((self.moving_mean, mean), (self.moving_variance, variance * (values - 1) / values)):
            average.assign(average.value * self.momentum + latest * (1 - self.momentum))
        return outputs


class ByteDropout(keras.layers.Dropout):
    """Draws a byte for each value, not a float, so the rate is rounded to a 256th."""

    def call(self, inputs: Any, training: bool = False) -> Any:
        dropped = min(round(256 * self.rate), 255)
        if not training or not dropped:
            return super().call(inputs, training)
        shape = [own or full for own, full in zip(self.noise_shape or inputs.shape, inputs.shape)]
        values = math.prod(shape)
        seed = tf.cast(self.seed_generator.next(), tf.int64)
        words = tf.random.stateless_uniform([-(-values // 4)], seed, None, None, tf.int32)
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:values], shape)
        return inputs * (tf.cast(draws >= dropped, inputs.dtype) * (256 / (256 - dropped)))


FASTER_LAYERS = {keras.layers.BatchNormalization: FusedBatchNormalization, keras.layers.Dropout: ByteDropout}
