"""Compiled steps on JAX."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import jax
import keras
import numpy as np

from cxrtool.backends.stateless import call_with

NAME, VERSION = "jax", jax.__version__


def set_up() -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # Float32 stays float32 on a GPU.
    gpus()


@cache
def gpus() -> list[str]:
    return [device.device_kind for device in jax.devices() if device.platform == "gpu"]


def has_fast_bfloat16() -> bool:
    """From NVIDIA's compute capability 8.0 on."""
    return bool(gpus()) and bool(re.match(r"[89]\.|\d\d\.", getattr(jax.devices()[0], "compute_capability", "")))


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error)


def compile_epoch(model: Any, optimizer: Any, loss: Callable[..., Any]) -> Callable[[Iterable[Any]], list[Any]]:
    """A function that takes a step on each `(learning rate, batch)`, and returns what `loss` reported beside it."""
    variables = model.trainable_variables, model.non_trainable_variables, optimizer.variables
    rate_at = next(at for at, variable in enumerate(optimizer.variables) if variable is optimizer.learning_rate)

    def stateless_loss(trainable: list[Any], others: list[Any], batch: Any) -> Any:
        with keras.StatelessScope(
            [*zip(variables[0], trainable), *zip(variables[1], others)], collect_losses=True
        ) as scope:
            value, report = loss(*batch)
        return value, (report, [scope.get_current_value(variable) for variable in variables[1]])

    @jax.jit
    def step(state: Any, rate: Any, batch: Any) -> Any:
        trainable, others, moments = state
        gradients, (report, others) = jax.grad(stateless_loss, has_aux=True)(trainable, others, batch)
        moments = [rate if at == rate_at else value for at, value in enumerate(moments)]
        trainable, moments = optimizer.stateless_apply(moments, gradients, trainable)
        return (trainable, others, moments), report

    def epoch(steps: Iterable[Any]) -> list[Any]:
        state = [[variable.value for variable in part] for part in variables]
        reports = []
        for rate, batch in steps:
            state, report = step(tuple(state), rate, batch)
            reports.append(report)
        for part, values in zip(variables, state):
            for variable, value in zip(part, values):
                variable.assign(value)
        return reports

    return epoch


def on_device(rows: np.ndarray) -> Callable[[np.ndarray], Any]:
    """Moves them there once, and gives a function from positions to those rows."""
    return partial(_take, jax.device_put(rows))


_take = jax.jit(lambda rows, positions: rows[positions])


def snapshot(variables: list[Any]) -> list[Any]:
    """Their present values, which no later assignment changes."""
    return [variable.value for variable in variables]


def compile_forward(model: Any, variables: list[Any]) -> Callable[[list[Any], np.ndarray], Any]:
    """A function from the variables' values and images to the model's output."""
    return jax.jit(partial(call_with, model, variables))


def compile_gradients(model: Any, variables: list[Any]) -> Callable[[list[Any], list[Any], np.ndarray], list[Any]]:
    """The gradient, by each input, of a weighted sum of the output."""

    def total(values: list[Any], inputs: list[Any], mix: Any) -> Any:
        return (call_with(model, variables, values, inputs) * mix).sum()

    return jax.jit(jax.grad(total, argnums=1))


class BlockMaxPooling(keras.layers.MaxPooling2D):
    """The maximum over a reshaped array. A window's gradient is a scatter, which is slow when it is deterministic."""

    def call(self, inputs: Any) -> Any:
        (down, across), (_, height, width, channels) = self.pool_size, inputs.shape
        is_plain = self.strides == self.pool_size and (self.padding, self.data_format) == ("valid", "channels_last")
        if not is_plain or height % down or width % across:
            return super().call(inputs)
        return inputs.reshape(-1, height // down, down, width // across, across, channels).max((2, 4))


FASTER_LAYERS = {keras.layers.MaxPooling2D: BlockMaxPooling}
