"""How a network is trained: the settings, the learning rate and the images of each step."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cxrtool.settings import Settings, require

DEFAULTS: Settings = {
    "epochs": 20,
    "batch_size": 32,
    "optimizer": "adamw",
    "learning_rate": 0.003,
    "weight_decay": 0.05,
    "momentum": 0.9,
    "schedule": "one_cycle",
    "restarts": 10,
    "label_smoothing": 0.05,
    "validation": 0.0,
    "patience": 0,
    "shift": 0.06,
    "zoom": 0.1,
    "rotate": 0.0,
    "contrast": 0.15,
    "flip": False,
    "precision": "auto",
    "search": 0,
    "search_epochs": 5,
}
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
_FEWEST_STEPS = 8
_PLATEAU_EPOCHS, _PLATEAU_FACTOR, _LEAST_RATE = 5, 0.5, 1e-6

Epoch = Mapping[str, float]


def check(settings: Mapping[str, Any]) -> None:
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
        not watched or settings["validation"] > 0, "validation", 0, "above 0 for patience or a plateau, such as 0.1"
    )


def learning_rates(settings: Mapping[str, Any], history: Sequence[Epoch], steps: int) -> np.ndarray:
    """The rate for each step of the epoch that follows `history`."""
    done = (len(history) + (np.arange(steps) + 0.5) / steps) / settings["epochs"]
    match settings["schedule"]:
        case "one_cycle":
            factor = np.where(done < _WARM_UP, done / _WARM_UP, _cosine((done - _WARM_UP) / (1 - _WARM_UP)))
        case "restarts":
            factor = _cosine(done * (settings["restarts"] + 1) % 1)
        case "plateau":
            floor = min(1, _LEAST_RATE / settings["learning_rate"])
            factor = np.full(steps, max(_PLATEAU_FACTOR ** _plateaus(history), floor))
        case _:
            factor = np.ones(steps)
    return (settings["learning_rate"] * factor).astype(np.float32)


def best_epoch(history: Sequence[Epoch]) -> int:
    return 1 + int(np.argmin([epoch["validation_loss"] for epoch in history]))


def is_finished(settings: Mapping[str, Any], history: Sequence[Epoch]) -> bool:
    stalled = bool(settings["patience"] and history) and len(history) - best_epoch(history) >= settings["patience"]
    return stalled or len(history) >= settings["epochs"]


def draw_batches(labels: np.ndarray, settings: Mapping[str, Any], random: np.random.Generator) -> np.ndarray:
    """Positions in `labels`, `(steps, batch size)`. Every batch is full, so that the step compiles once."""
    size = settings["batch_size"]
    steps = math.ceil(len(labels) / size)
    if not settings["balance"]:
        return np.resize(random.permutation(len(labels)), (steps, size))
    steps = max(steps, _FEWEST_STEPS)
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    each = math.ceil(steps * size / len(classes))
    turns = np.column_stack([np.resize(random.permutation(own), each) for own in classes])
    return random.permuted(turns, axis=1).ravel()[: steps * size].reshape(steps, size)


def _cosine(done: np.ndarray) -> np.ndarray:
    return (1 + np.cos(np.pi * done)) / 2


def _plateaus(history: Sequence[Epoch]) -> int:
    best, waited, found = math.inf, 0, 0
    for epoch in history:
        waited = 0 if epoch["validation_loss"] < best else waited + 1
        best = min(best, epoch["validation_loss"])
        if waited == _PLATEAU_EPOCHS:
            waited, found = 0, found + 1
    return found
