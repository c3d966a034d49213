"""A model's compiled training step, which every fold in a process reuses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from cxrtool.backends import loading
from cxrtool.backends.network import Compiled, KerasNetwork
from cxrtool.target import Target
from cxrtool.training import augment
from cxrtool.training.schedule import Schedule


class Trainer:
    """Trains a twin of the model, with the backend's faster layers and mixed precision."""

    def __init__(self, model: Any, schedule: Schedule, target: Target) -> None:
        self._plain = Compiled(model)
        mixed = schedule.precision == "auto" and loading.backend().has_fast_bfloat16()
        self.precision = "mixed_bfloat16" if mixed else "float32"
        self.twin = keras.models.clone_model(model, clone_function=self._twin_layer, recursive=True)
        optimizer = _optimizer(schedule)
        optimizer.build(self.twin.trainable_variables)
        self._moments = optimizer.variables
        self._fresh_moments = values(self._moments)

        def loss(images: Any, labels: Any, changes: Mapping[str, Any]) -> tuple[Any, Any]:
            logits = ops.cast(self.twin(augment.apply(images, changes), training=True), "float32")
            value, accuracy = target.training_loss(ops, logits, labels, schedule.label_smoothing)
            value += sum(self.twin.losses)
            return value, ops.stack([value, accuracy])

        self.run_epoch: Callable[[Iterable[Any]], list[Any]] = loading.backend().compile_epoch(
            self.twin, optimizer, loss
        )

    @property
    def state(self) -> list[Any]:
        """Every variable that training changes, dropout's seeds included."""
        return [*self.twin.variables, *self._moments]

    def start_from(self, fresh: Any) -> None:
        assign(self.state, [*values(fresh.variables), *self._fresh_moments])

    def network(self) -> KerasNetwork:
        """In plain float32, with the weights as they are now."""
        return self._plain.network(self.twin.weights)

    def save(self, path: Path) -> None:
        assign(self._plain.model.variables, values(self.twin.variables))
        self._plain.model.save(path)

    def _twin_layer(self, layer: Any) -> Any:
        config = layer.get_config()
        if self.precision != "float32" and "dtype" in config:
            config["dtype"] = self.precision
        return loading.backend().FASTER_LAYERS.get(type(layer), type(layer)).from_config(config)


def values(variables: Sequence[Any]) -> list[np.ndarray]:
    return [np.asarray(variable.value).copy() for variable in variables]


def assign(variables: Sequence[Any], arrays: Iterable[np.ndarray]) -> None:
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)


def _optimizer(schedule: Schedule) -> Any:
    decay = {"weight_decay": schedule.weight_decay or None}
    match schedule.optimizer:
        case "sgd":
            optimizer = keras.optimizers.SGD(momentum=schedule.momentum, **decay)
        case "rmsprop":
            optimizer = keras.optimizers.RMSprop(**decay)
        case _:  # Keras decouples the decay in every optimiser, so AdamW is Adam with one.
            optimizer = keras.optimizers.Adam(**decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer
