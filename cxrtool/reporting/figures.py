"""A section's figures. Curves show the leading runs only, which keeps them legible."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cxrtool.metrics import curves
from cxrtool.reporting.scores import RunScores, Scores
from cxrtool.reporting.section import Section

WIDTH = 7.2  # Inches: a journal's two columns.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's, for any colour vision.
_GREY = "#777777"
_CURVE_POINTS = 400
_STYLE = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "cxrtool",
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def scores(section: Section) -> Figure:
    results = [*section.ranked, *section.shortcuts]
    figure = Figure((WIDTH, 0.7 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(results))
    if len(results[0].folds) > 1:
        line = {"color": "#aaaaaa", "linewidth": 0.8}
        props = dict.fromkeys(("boxprops", "whiskerprops", "capprops", "medianprops"), line)
        by_fold = [100 * result.by_fold for result in results]
        axes.boxplot(by_fold, positions=places, orientation="horizontal", widths=0.65, whis=(0, 100), **props)
    for place, result in enumerate(results):
        estimate, colour = (
            result.estimates["balanced_accuracy"],
            _COLOURS[0] if isinstance(result, RunScores) else _GREY,
        )
        axes.plot(100 * np.array(estimate.interval), [place, place], color=colour, linewidth=2)
        axes.plot(100 * estimate.value, place, "o", color=colour, markersize=5)
    axes.axvline(100 * section.best_shortcut.estimates["balanced_accuracy"].value, color=_GREY, linestyle=":")
    axes.set_yticks(places, [_short(result.label, 44) for result in results])
    axes.set(xlabel="Balanced accuracy (%)", ylim=(len(results) - 0.4, -0.6))
    return figure


def roc(section: Section) -> Figure:
    return _curves(
        section, "1 - specificity", "Sensitivity", lambda hits, false: (false / max(false[-1], 1), hits / hits[-1])
    )


def precision_recall(section: Section) -> Figure:
    return _curves(
        section, "Recall", "Precision", lambda hits, false: (hits[1:] / hits[-1], hits[1:] / (hits + false)[1:])
    )


def _curves(section: Section, across: str, up: str, points: Callable[[np.ndarray, np.ndarray], Any]) -> Figure:
    leaders = section.ranked[: len(_COLOURS)]
    tested = np.unique(leaders[0].pooled[1])
    figure, panels = _panels(len(tested), leaders)
    for axes, label in zip(panels, tested):
        for result, colour in zip(leaders, _COLOURS):
            _, labels, probabilities = result.pooled
            hits, false = curves.threshold_counts(labels == label, probabilities[:, label])
            kept = np.unique(np.linspace(0, len(hits) - 1, _CURVE_POINTS).astype(int))
            axes.plot(*points(hits[kept], false[kept]), color=colour)
        title = _short(section.cohort.classes[label], 28)
        axes.set(
            title=title,
            xlabel=across,
            ylabel=up,
            xlim=(-0.02, 1.02),
            ylim=(-0.02, 1.02),
            xticks=[0, 0.5, 1],
            yticks=[0, 0.5, 1],
        )
    return figure


def confusion(section: Section) -> Figure:
    classes = [_short(name, 20) for name in section.cohort.classes]
    columns = 3 if len(classes) <= 3 else 2 if len(classes) <= 6 else 1
    leaders = section.ranked[: 2 * columns]
    figure, panels = _panels(len(leaders), columns=columns, height=0.85 * WIDTH / columns)
    for axes, result in zip(panels, leaders):
        counts = result.confusion
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        edges = np.arange(len(classes) + 1) - 0.5
        axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), number in np.ndenumerate(counts):
            axes.text(
                column, row, number, ha="center", va="center", color="white" if shares[row, column] > 0.55 else "black"
            )
        axes.set_xticks(range(len(classes)), classes, rotation=35, ha="right")
        axes.set_yticks(range(len(classes)), classes)
        axes.set(title=_short(result.name, 26), xlabel="Predicted", ylabel="True", ylim=edges[[-1, 0]])
    return figure


def learning(section: Section) -> Figure | None:
    trained = [result for result in section.ranked if result.training[0].history and not result.is_variant]
    if not (leaders := trained[: len(_COLOURS)]):
        return None
    figure, panels = _panels(2, leaders, columns=2)
    fields = {"Loss": ("loss", "validation_loss"), "Accuracy": ("accuracy", "validation_balanced_accuracy")}
    for axes, (title, names) in zip(panels, fields.items()):
        for result, colour in zip(leaders, _COLOURS):
            for fold in result.training[:10]:
                for name, dashes in zip(names, ("-", "--")):
                    values, marker = [getattr(epoch, name) for epoch in fold.history], "." * (len(fold.history) == 1)
                    if None not in values:
                        axes.plot(range(1, len(values) + 1), values, dashes, color=colour, linewidth=0.7, marker=marker)
        axes.set(xlabel="Epoch", ylabel=title)
        axes.xaxis.get_major_locator().set_params(integer=True)
    return figure


def calibration(section: Section) -> Figure:
    leaders = section.ranked[: len(_COLOURS)]
    figure, (reliability, share) = _panels(2, leaders, columns=2)
    reliability.plot([0, 1], [0, 1], ":", color=_GREY)
    for result, colour in zip(leaders, _COLOURS):
        confidence, accuracy, shares = curves.calibration(*result.pooled[1:])
        reliability.plot(confidence, accuracy, ".-", color=colour)
        share.plot(confidence, shares, ".-", color=colour)
    reliability.set(xlabel="Confidence", ylabel="Accuracy")
    share.set(xlabel="Confidence", ylabel="Share of images", xlim=reliability.get_xlim())
    return figure


def _panels(
    count: int, legend: Sequence[Scores] = (), columns: int = 0, height: float = 2.2
) -> tuple[Figure, list[Any]]:
    columns = columns or min(max(count, 2), 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, height * rows + 0.2 * math.ceil(len(legend) / 2)), layout="constrained")
    if legend:
        handles = [Line2D([], [], color=colour) for colour in _COLOURS[: len(legend)]]
        figure.legend(
            handles, [_short(result.name, 48) for result in legend], loc="outside lower center", ncols=2, frameon=False
        )
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def _short(name: str, most: int) -> str:
    """Names of related runs differ at their ends, so the middle goes."""
    return name if len(name) <= most else f"{name[: most // 3]}…{name[most // 3 + 1 - most :]}"


FIGURES: dict[str, tuple[Callable[[Section], Figure | None], str]] = {
    "scores": (
        scores,
        "Pooled balanced accuracy with its 95% interval, over a box plot of the folds. "
        "The dotted line is the strongest shortcut.",
    ),
    "roc": (roc, "ROC curves of the leading runs, each class against the rest."),
    "precision-recall": (
        precision_recall,
        "Precision-recall curves of the leading runs, at this dataset's prevalence.",
    ),
    "confusion": (confusion, "Confusion matrices of the leading runs, shaded by the share of each true class."),
    "learning": (
        learning,
        "Learning curves, one for each fold: training solid, and inner validation dashed where there is one.",
    ),
    "calibration": (calibration, "Calibration. A run on the dotted line is right as often as it claims."),
}
