"""A section's figures. Shares are in percent on every axis, as in the tables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cxrtool.messages import count
from cxrtool.metrics import curves
from cxrtool.reporting.drawing import GREY, WIDTH, Pen, Pens, leaders, panels, wrapped
from cxrtool.reporting.flow import Step
from cxrtool.reporting.measure import Measure
from cxrtool.reporting.section import Section
from cxrtool.reporting.subgroups import Subgroup
from cxrtool.statistics.intervals import Estimate

_CURVE_POINTS = 400
_PERCENT = {"xlim": (-2, 102), "ylim": (-2, 102), "xticks": range(0, 101, 20), "yticks": range(0, 101, 20)}


def scores(section: Section, pens: Pens) -> Figure:
    every, endpoint = [*section.ranked, *section.shortcuts], section.endpoint
    figure, axes = _forest([each.label for each in every], endpoint)
    for place, each in enumerate(every):
        if len(each.folds) > 1:
            by_fold = endpoint.scale * each.by_fold(endpoint)
            axes.plot(
                by_fold, np.full(len(by_fold), place + 0.27), "|", color=pens[each].colour, markersize=5, alpha=0.6
            )
        _interval(axes, place, section.estimate(each), endpoint, pens[each])
    axes.axvline(endpoint.scale * section.estimate(section.best_shortcut).value, color=GREY, linestyle=":")
    return figure


def by_subgroup(section: Section, pens: Pens, found: Sequence[Subgroup]) -> Figure | None:
    if not found:
        return None
    best, endpoint = section.ranked[0], section.endpoint
    labels = [f"{each.characteristic.title}: {each.level}" + (f" ({each.note})" if each.note else "") for each in found]
    figure, axes = _forest(labels, endpoint)
    for place, each in enumerate(found):
        _interval(axes, place, each.estimates[best.name][0], endpoint, pens[best], is_hollow=bool(each.note))
    axes.axvline(endpoint.scale * section.estimate(best).value, color=pens[best].colour, linestyle=":")
    return figure


def roc(section: Section, pens: Pens) -> Figure:
    def points(hits: np.ndarray, false: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return false / max(false[-1], 1), hits / hits[-1]

    figure = _curves(section, pens, "100 − specificity (%)", "Sensitivity (%)", points)
    for axes in figure.axes:
        axes.plot([0, 100], [0, 100], ":", color=GREY)
    return figure


def precision_recall(section: Section, pens: Pens) -> Figure:
    def points(hits: np.ndarray, false: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return hits[1:] / hits[-1], hits[1:] / (hits + false)[1:]

    return _curves(section, pens, "Sensitivity, or recall (%)", "PPV, or precision (%)", points)


def confusion(section: Section) -> Figure | None:
    if section.cohort.target.is_multi_label:
        return None
    classes = [wrapped(name, 18) for name in section.cohort.classes]
    columns = 2 if len(classes) <= 6 else 1
    shown = section.ranked[: 2 * columns]
    figure, each_axes = panels(len(shown), columns, (0.8 if columns > 1 else 1) * WIDTH / columns)
    for axes, run in zip(each_axes, shown):
        counts, edges = run.confusion, np.arange(len(classes) + 1) - 0.5
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        axes.pcolormesh(edges, edges, shares, cmap="Greys", vmin=0, vmax=1.25)
        for (row, column), number in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.65 else "black"
            axes.text(column, row, number, ha="center", va="center", color=colour)
        axes.set_xticks(range(len(classes)), classes, rotation=35 if columns > 1 else 90, ha="right")
        axes.set_yticks(range(len(classes)), classes)
        axes.set(title=wrapped(run.name, 28), xlabel="Called", ylabel="True class", ylim=edges[[-1, 0]])
    return figure


def learning(section: Section, pens: Pens) -> Figure | None:
    trained = [run for run in leaders(section) if run.training and run.training[0].history and not run.is_variant]
    if not trained or section.cohort.external:
        return None
    figure, each_axes = panels(2, 2, 2.6, {run.name: pens[run] for run in trained})
    folds = [(run, fold) for run in trained for fold in run.training[:10]]
    fields = {"Loss": ("loss", "validation_loss"), "Accuracy (%)": ("accuracy", "validation_balanced_accuracy")}
    for axes, scale, (title, names) in zip(each_axes, (1, 100), fields.items()):
        for run, fold in folds:
            for name, marker in zip(names, ("." * (len(fold.history) == 1), "x")):
                if None not in (values := [getattr(epoch, name) for epoch in fold.history]):
                    look = {"color": pens[run].colour, "linestyle": pens[run].dashes, "marker": marker, "markersize": 3}
                    axes.plot(range(1, len(values) + 1), scale * np.array(values), linewidth=0.7, **look)
        axes.set(xlabel="Epoch", ylabel=title)
        axes.xaxis.get_major_locator().set_params(integer=True)
    return figure


def calibration(section: Section, pens: Pens) -> Figure:
    figure, (reliability, spread) = panels(2, 2, 3.5, {run.name: pens[run] for run in leaders(section)})
    reliability.plot([0, 100], [0, 100], ":", color=GREY)
    for run in reversed(leaders(section)):
        (_, has, own), look = run.of_class(section.positive), {"color": pens[run].colour, "linestyle": pens[run].dashes}
        reliability.plot(*100 * np.array(curves.reliability(has, own)), marker=".", **look)
        counts, edges = np.histogram(100 * own, 10, (0, 100))
        spread.stairs(100 * counts / len(own), edges, **look)
    across = wrapped(f"Predicted probability of {section.positive} (%)", 42)
    reliability.set(xlabel=across, ylabel="Observed share (%)", **_PERCENT)
    spread.set(xlabel=across, ylabel=f"Share of {section.unit}s (%)", xlim=_PERCENT["xlim"])
    return figure


def growth(section: Section, pens: Pens) -> Figure | None:
    if not section.cohort.recalibrated:
        return None
    figure, (axes,) = panels(1, 1, 3.2, {run.own_run: pens[run] for run in leaders(section)})
    for run in leaders(section):
        rows = [(step.patients, step.balanced_accuracy, step.low, step.high) for step in run.growth]
        patients, mean, low, high = np.transpose(rows)
        axes.plot(patients, 100 * mean, color=pens[run].colour, linestyle=pens[run].dashes, marker=pens[run].marker)
        axes.fill_between(patients, 100 * low, 100 * high, color=pens[run].colour, alpha=0.15, linewidth=0)
    axes.set_xscale("symlog", linthresh=5, linscale=0.4)
    axes.set_xticks(patients, [f"{number:.0f}" for number in patients])
    axes.minorticks_off()
    axes.set(xlabel="Local patients used to recalibrate", ylabel="Balanced accuracy (%)")
    return figure


def flow(steps: Sequence[Step]) -> Figure:
    """The steps down the left, and between them, to the right, what was left out."""
    boxes = []
    for step in steps:
        boxes.append(
            (
                False,
                "\n".join(
                    filter(
                        None, [wrapped(f"{step.title}: {count(step.images, 'image')}", 46), wrapped(step.detail, 46)]
                    )
                ),
            )
        )
        reasons = [wrapped(f"{number:,} {why}", 50) for why, number in step.left_out.items()]
        if step is not steps[-1]:
            boxes.append((True, "\n".join([f"Left out: {sum(step.left_out.values()):,}", *reasons])))
    heights = np.array([0.17 * (text.count("\n") + 1) + 0.3 for _, text in boxes])
    middles = heights.cumsum() - heights / 2
    figure = Figure((WIDTH, heights.sum()))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(heights.sum(), 0))
    axes.set_axis_off()
    frame, arrow = (
        {"boxstyle": "square,pad=0.6", "facecolor": "white"},
        {"arrowstyle": "-|>", "color": "black", "shrinkA": 0},
    )
    for at, ((is_aside, text), middle) in enumerate(zip(boxes, middles)):
        axes.text(
            3.6 if is_aside else 1.8,
            middle,
            text,
            ha="left" if is_aside else "center",
            va="center",
            bbox=frame,
            zorder=4,
        )
        if is_aside:
            axes.annotate("", (3.52, middle), (1.8, middle), arrowprops=arrow)
            axes.annotate(
                "", (1.8, middles[at + 1] - heights[at + 1] / 2 + 0.08), (1.8, middles[at - 1]), arrowprops=arrow
            )
    return figure


def _forest(labels: Sequence[str], measure: Measure) -> tuple[Figure, Any]:
    names = [wrapped(label, 44) for label in labels]
    lines = max(name.count("\n") + 1 for name in names)
    figure = Figure((WIDTH, 0.7 + max(0.27, 0.17 * lines) * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=wrapped(measure.heading, 50), ylim=(len(names) - 0.4, -0.6))
    return figure, axes


def _interval(axes: Any, place: int, estimate: Estimate, measure: Measure, pen: Pen, is_hollow: bool = False) -> None:
    axes.plot(measure.scale * np.array(estimate.interval), [place, place], color=pen.colour, linewidth=2)
    face = "white" if is_hollow else pen.colour
    axes.plot(measure.scale * estimate.value, place, pen.marker, color=pen.colour, markerfacecolor=face, markersize=6)


def _curves(section: Section, pens: Pens, across: str, up: str, points: Callable[..., Any]) -> Figure:
    """The positive class first. Of two classes, it says all."""
    classes, shown = section.cohort.classes, leaders(section)
    has_findings = section.cohort.target.is_multi_label
    tested = [name for name in classes if shown[0].of_class(name).has.any()]
    if not has_findings:
        tested = sorted(tested, key=lambda name: name != section.positive)[: 1 if len(classes) == 2 else None]
    columns = min(len(tested), 3 if has_findings and len(tested) > 4 else 2)
    figure, each_axes = panels(
        len(tested), columns, (4.8, 3.5, 2.5)[columns - 1], {run.name: pens[run] for run in shown}
    )
    for axes, name in zip(each_axes, tested):
        for run in reversed(shown):
            hits, false = curves.threshold_counts(*run.of_class(name)[1:])
            kept = np.unique(np.linspace(0, len(hits) - 1, _CURVE_POINTS).astype(int))
            axes.plot(
                *100 * np.array(points(hits[kept], false[kept])), color=pens[run].colour, linestyle=pens[run].dashes
            )
        axes.set(title=wrapped(name, 76 // max(columns, 2)), xlabel=across, ylabel=up, aspect=1, **_PERCENT)
    return figure
