"""What could lift `multiscale` to Muralidharan's published 96% on dataset A? Each row changes one thing.

python -m benchmarks.multiscale_gap [--data DIR] [--workers N] [--epochs N] [--folds N] [ROW]...

Some rows and columns look at the test images on purpose, to measure what that is worth. cxrtool never does.
"""

import argparse
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import msgspec
import numpy as np
from sklearn.model_selection import StratifiedKFold

import cxrtool
from benchmarks.bench import Bench, data_option
from cxrtool import parallel
from cxrtool.backends import loading
from cxrtool.target.single_label import SingleLabel
from cxrtool.training.choosing import choose
from cxrtool.training.options import RecipeOptions

PAPER = choose(RecipeOptions("multiscale", protocol="paper")).recipe
TARGET = SingleLabel(("COVID-19", "no finding", "pneumonia"))


@dataclass(frozen=True)
class Variant:
    """The defaults are the paper's recipe as `--protocol paper` has it."""

    modes: tuple[int, ...] = (3, 4)
    scaling: str = "standardised"
    interpolation: int = cv2.INTER_AREA
    momentum: float = 0.9
    widths: tuple[int, ...] = tuple(PAPER.settings["widths"])
    dense: tuple[int, ...] = tuple(PAPER.settings["dense"])
    dropout: float = PAPER.settings["dropout"]
    seed: int = 0
    oversampled: bool = False
    keeps_weights: bool = False


VARIANTS = {
    "unchanged": Variant(),
    "another-seed": Variant(seed=1),
    "modes-4-and-5": Variant(modes=(4, 5)),  # What 3 and 4 are if counted from 0, or from the finest mode.
    "modes-unscaled": Variant(scaling="unscaled"),
    "modes-stretched": Variant(scaling="stretched"),
    "bilinear-resize": Variant(interpolation=cv2.INTER_LINEAR),
    "momentum-0.99": Variant(momentum=0.99),
    "half-the-widths": Variant(widths=(8, 16, 32), dense=(64, 32)),
    "twice-the-widths": Variant(widths=(32, 64, 128), dense=(256, 128)),
    "no-dropout": Variant(dropout=0.0),
    "oversampled-before-the-split": Variant(oversampled=True),
    "weights-kept-between-folds": Variant(keeps_weights=True),
}


def modes_of(images, variant):
    small = np.stack([cv2.resize(image, (64, 64), interpolation=variant.interpolation) for image in images])
    return cxrtool.decompose(small, "ewt")[..., np.array(variant.modes) - 1]


def scaled(modes, training, scaling):
    match scaling:
        case "standardised":
            return (modes - modes[training].mean((0, 1, 2))) / modes[training].std((0, 1, 2))
        case "stretched":  # Each to 0..1, as when a mode is saved as a picture.
            return (modes - modes.min((1, 2), keepdims=True)) / np.ptp(modes, (1, 2), keepdims=True)
    return modes


def oversampled(labels):
    """Rows in which each class is repeated until it is as large as the largest."""
    most = np.bincount(labels).max()
    return np.concatenate([np.resize(np.flatnonzero(labels == label), most) for label in np.unique(labels)])


def untrained(variant, fold):
    import keras

    from cxrtool.models.multiscale import build

    keras.utils.set_random_seed(100 * variant.seed + fold)
    shape, layers = (64, 64, len(variant.modes)), {"widths": variant.widths, "dense": variant.dense}
    model = build(shape, len(TARGET.classes), **layers, dropout=variant.dropout, drop_channels=False)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = variant.momentum
    return model


def cross_validate(images, labels, schedule, folds, variant):
    """The test accuracy after each epoch, for the first `folds` of five folds."""
    loading.backend()
    from cxrtool.training.trainer import Trainer

    rows = oversampled(labels) if variant.oversampled else np.arange(len(labels))
    modes, labels = modes_of(images, variant)[rows], labels[rows].astype(np.int32)
    trainer = Trainer(untrained(variant, 0), schedule, TARGET)
    random, rate = np.random.default_rng(variant.seed), np.array(schedule.learning_rate, np.float32)
    accuracies = np.zeros((folds, schedule.epochs))
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(modes, labels))
    for fold, (training, test) in enumerate(splits[:folds]):
        if not variant.keeps_weights:
            trainer.start_from(untrained(variant, fold))
        inputs = scaled(modes, training, variant.scaling)
        for epoch in range(schedule.epochs):
            batches = training[TARGET.draw_batches(labels[training], schedule.batch_size, False, random)]
            trainer.run_epoch((rate, (inputs[batch], labels[batch], {})) for batch in batches)
            accuracies[fold, epoch] = np.mean(trainer.network()(inputs[test]).argmax(1) == labels[test])
    return accuracies


def print_row(name, accuracies):
    last, best = 100 * accuracies[:, -1], 100 * accuracies.max(1)
    cells = [f"{each.mean():.1f} ({', '.join(f'{fold:.1f}' for fold in each)})" for each in (last, best)]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("--workers", type=int, default=parallel.cores())
    parser.add_argument("--epochs", type=int, default=PAPER.schedule.epochs)
    parser.add_argument("--folds", type=int, default=5, choices=range(1, 6), help="Stop after this many of the five.")
    parser.add_argument("rows", nargs="*", choices=list(VARIANTS), metavar="ROW")
    options = parser.parse_args()
    names = options.rows or list(VARIANTS)
    schedule = msgspec.structs.replace(PAPER.schedule, epochs=options.epochs, precision="float32")
    with tempfile.TemporaryDirectory() as scratch, parallel.process_pool(options.workers) as pool:
        dataset = Bench(options.data, Path(scratch), "auto").dataset
        measure = partial(cross_validate, dataset.images(), np.asarray(dataset.labels), schedule, options.folds)
        print("| Row | After the last epoch (each fold) | At the epoch that is best on test (each fold) |")
        for name, accuracies in zip(names, pool.map(measure, [VARIANTS[name] for name in names])):
            print_row(name, accuracies)
