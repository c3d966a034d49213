"""How a network is trained: the settings, and the learning rate of each step."""

import math
from collections.abc import Sequence

import numpy as np

from cxrtool.records import Record
from cxrtool.settings import Settings, require

# No paper's own settings mention these, so its recipe has none of them.
PLAIN: Settings = {
    "schedule": "constant",
    **dict.fromkeys(("weight_decay", "label_smoothing", "shift", "zoom", "rotate", "contrast"), 0.0),
}

_CHOICES = {
    "optimizer": ("adamw", "adam", "sgd", "rmsprop"),
    "schedule": ("one_cycle", "constant", "plateau", "restarts"),
    "precision": ("auto", "float32"),
}
_WARM_UP = 0.25
_PLATEAU_EPOCHS, _PLATEAU_FACTOR, _LEAST_RATE = 5, 0.5, 1e-6


class Epoch(Record, frozen=True, omit_defaults=True):
    loss: float
    accuracy: float
    learning_rate: float
    seconds: float
    validation_loss: float | None = None
    validation_balanced_accuracy: float | None = None


class Schedule(Record, frozen=True):
    epochs: int = 20
    batch_size: int = 32
    optimizer: str = "adamw"
    learning_rate: float = 0.003
    weight_decay: float = 0.05
    momentum: float = 0.9
    schedule: str = "one_cycle"
    restarts: int = 10
    label_smoothing: float = 0.05
    validation: float = 0.0
    patience: int = 0
    shift: float = 0.06
    zoom: float = 0.1
    rotate: float = 0.0
    contrast: float = 0.15
    flip: bool = False
    precision: str = "auto"
    search: int = 0
    search_epochs: int = 5

    def learning_rates(self, history: Sequence[Epoch], steps: int) -> np.ndarray:
        """The rate for each step of the epoch that follows `history`."""
        done = (len(history) + (np.arange(steps) + 0.5) / steps) / self.epochs
        match self.schedule:
            case "one_cycle":
                factor = np.where(done < _WARM_UP, done / _WARM_UP, _cosine((done - _WARM_UP) / (1 - _WARM_UP)))
            case "restarts":
                factor = _cosine(done * (self.restarts + 1) % 1)
            case "plateau":
                floor = min(1, _LEAST_RATE / self.learning_rate)
                factor = np.full(steps, max(_PLATEAU_FACTOR ** _plateaus(history), floor))
            case _:
                factor = np.ones(steps)
        return (self.learning_rate * factor).astype(np.float32)

    def is_finished(self, history: Sequence[Epoch]) -> bool:
        stalled = bool(self.patience and history) and len(history) - best_epoch(history) >= self.patience
        return stalled or len(history) >= self.epochs


def check(settings: Settings) -> None:
    """A schedule's settings, as the user gave them."""
    for key, choices in _CHOICES.items():
        require(settings[key] in choices, key, settings[key], f"one of {', '.join(choices)}")
    for key in ("epochs", "batch_size", "search_epochs", "learning_rate"):
        require(settings[key] > 0, key, settings[key], "above 0")
    for key in ("weight_decay", "restarts", "patience", "rotate", "search"):
        require(settings[key] >= 0, key, settings[key], "at least 0")
    for key in ("momentum", "label_smoothing", "validation", "shift", "zoom", "contrast"):
        require(0 <= settings[key] < 1, key, settings[key], "at least 0 and below 1")
    watched = settings["patience"] or settings["schedule"] == "plateau"
    require(
        not watched or settings["validation"] > 0,
        "validation",
        0,
        "above 0, such as 0.1, when you use patience or schedule=plateau",
    )


def best_epoch(history: Sequence[Epoch]) -> int:
    return 1 + int(np.argmin(_validation_losses(history)))


def _validation_losses(history: Sequence[Epoch]) -> np.ndarray:
    return np.array([epoch.validation_loss for epoch in history], float)


def _cosine(done: np.ndarray) -> np.ndarray:
    return (1 + np.cos(np.pi * done)) / 2


def _plateaus(history: Sequence[Epoch]) -> int:
    best, waited, found = math.inf, 0, 0
    for loss in _validation_losses(history):
        waited = 0 if loss < best else waited + 1
        best = min(best, loss)
        if waited == _PLATEAU_EPOCHS:
            waited, found = 0, found + 1
    return found
