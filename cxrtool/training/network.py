"""A Keras model with its compiled functions, which every fold in a process reuses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from cxrtool.training import augment, backend

_PIXELS_A_BATCH = 2**18


class Network:
    """`model` is plain float32 Keras: it is what is saved, and what predicts."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._forward = backend.load().compile_forward(model)

    @property
    def batch_size(self) -> int:
        return max(1, _PIXELS_A_BATCH * (8 if backend.gpus() else 1) // int(np.prod(self.model.input_shape[1:3])))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        parts = (images[start : start + self.batch_size] for start in range(0, len(images), self.batch_size))
        return np.concatenate([np.asarray(self._forward(np.ascontiguousarray(part, np.float32))) for part in parts])

    @cached_property
    def trunk(self) -> Network:
        """The same weights, as far as the layer called `features`."""
        return Network(keras.Model(self.model.input, self.model.get_layer("features").output))


class Trainer:
    """Trains a twin of the network, with the backend's faster layers and mixed precision."""

    def __init__(self, model: Any, settings: Mapping[str, Any]) -> None:
        self.network = Network(model)
        mixed = settings["precision"] == "auto" and backend.load().has_fast_bfloat16()
        self.precision = "mixed_bfloat16" if mixed else "float32"
        self.twin = keras.models.clone_model(model, clone_function=self._twin_layer, recursive=True)
        optimizer = _optimizer(settings)
        optimizer.build(self.twin.trainable_variables)
        self._moments = optimizer.variables
        self._fresh_moments = values(self._moments)
        smoothing = settings["label_smoothing"]

        def loss(images: Any, labels: Any, changes: Mapping[str, Any]) -> tuple[Any, Any]:
            logits = ops.cast(self.twin(augment.apply(images, changes), training=True), "float32")
            targets = ops.one_hot(labels, logits.shape[1]) * (1 - smoothing) + smoothing / logits.shape[1]
            value = -ops.mean(ops.sum(targets * ops.log_softmax(logits), 1)) + sum(self.twin.losses)
            return value, ops.stack([value, ops.mean(ops.equal(ops.argmax(logits, 1), labels))])

        self.run_epoch: Callable[[Iterable[Any]], list[Any]] = backend.load().compile_epoch(self.twin, optimizer, loss)

    @property
    def state(self) -> list[Any]:
        """Every variable that training changes, dropout's seeds included."""
        return [*self.twin.variables, *self._moments]

    def start_from(self, fresh: Any) -> None:
        assign(self.state, [*values(fresh.variables), *self._fresh_moments])

    def publish(self) -> None:
        assign(self.network.model.variables, values(self.twin.variables))

    def _twin_layer(self, layer: Any) -> Any:
        config = layer.get_config()
        if self.precision != "float32" and "dtype" in config:
            config["dtype"] = self.precision
        return backend.load().FASTER_LAYERS.get(type(layer), type(layer)).from_config(config)


def values(variables: Sequence[Any]) -> list[np.ndarray]:
    return [np.asarray(variable.value).copy() for variable in variables]


def assign(variables: Sequence[Any], arrays: Iterable[np.ndarray]) -> None:
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)


def _optimizer(settings: Mapping[str, Any]) -> Any:
    decay = {"weight_decay": settings["weight_decay"] or None}
    match settings["optimizer"]:
        case "sgd":
            optimizer = keras.optimizers.SGD(momentum=settings["momentum"], **decay)
        case "rmsprop":
            optimizer = keras.optimizers.RMSprop(**decay)
        case _:  # Keras decouples the decay in every optimiser, so AdamW is Adam with one.
            optimizer = keras.optimizers.Adam(**decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer
