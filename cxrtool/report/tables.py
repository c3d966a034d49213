"""A section's tables. Each is shown on the page, and saved as CSV and LaTeX."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cxrtool.evaluation import metrics
from cxrtool.evaluation.metrics import of_class
from cxrtool.report.prose import p_value, with_interval
from cxrtool.report.result import Result
from cxrtool.report.section import Section
from cxrtool.settings import show

METRICS_HEADER = ("run", "dataset", "classes", "protocol", "metric", "value", "low", "high")
_TITLES = {"f1": "F1", "f2": "F2", "auc": "AUC", "mcc": "MCC", "miss_rate": "Miss rate"}
_MOST_LEVELS = 12
_MOST_SUBGROUP_RUNS = 4


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    shortcuts: int = 0  # How many of the last rows are shortcuts.


def ranking(section: Section) -> Table:
    columns = {
        "Balanced accuracy": "balanced_accuracy",
        "Accuracy": "accuracy",
        f"Sensitivity ({section.positive})": of_class("sensitivity", section.positive),
        f"Specificity ({section.positive})": of_class("specificity", section.positive),
    }
    rows = []
    for result in (*section.ranked, *section.shortcuts):
        scores, pair = 100 * result.fold_scores, section.against_shortcut.get(result.name) if result.run else None
        rows.append(
            [
                result.label,
                result.protocol if result.run else "",
                *(with_interval(result.estimates[metric]) for metric in columns.values()),
                f"{scores.mean():.1f} ± {scores.std(ddof=1):.1f}" if len(scores) > 1 else "n/a",
                "" if pair is None else "yes" if pair.first_wins else "no",
            ]
        )
    header = ["Run", "Protocol", *columns, "Fold mean ± SD", "Beats shortcuts"]
    caption = "Percent, pooled over test images, with 95% intervals. Fold scores are balanced accuracies."
    return Table("ranking", caption, header, rows, len(section.shortcuts))


def overall(section: Section) -> Table:
    names = [*(f"macro_{metric}" for metric in metrics.PER_CLASS), "kappa", "mcc"]
    rows = [[result.name, *(f"{result.estimates[name].value:.3f}" for name in names)] for result in section.ranked]
    caption = "Means over classes, then Cohen's kappa and Matthews's correlation. Intervals are in metrics.csv."
    return Table("overall", caption, ["Run", *(_title(name.removeprefix("macro_")) for name in names)], rows)


def per_class(section: Section) -> Table:
    names = [*metrics.PER_CLASS, "kappa", "mcc"]
    rows = [
        [result.name, label, *(f"{result.estimates[of_class(name, label)].value:.3f}" for name in names)]
        for result in section.ranked
        for label in section.samples.classes
    ]
    return Table("per-class", "Each class against the rest.", ["Run", "Class", *map(_title, names)], rows)


def pairs(section: Section) -> Table:
    place = {result.name: at for at, result in enumerate(section.ranked)}
    rows = [
        [
            pair.first,
            pair.second,
            with_interval(pair.difference),
            p_value(pair.p),
            p_value(pair.adjusted_p),
            p_value(section.anova.tukey[place[pair.first], place[pair.second]]) if section.anova else "n/a",
            "better" if pair.first_wins else "within noise",
        ]
        for pair in section.pairs
    ]
    test = "corrected t-test over folds" if len(section.ranked[0].folds) > 1 else "patient bootstrap"
    caption = f"Differences in balanced accuracy, in points. The verdict rests on the {test}, after Holm's adjustment."
    return Table("pairs", caption, ["Run", "Against", "Difference", "p", "Holm p", "Tukey HSD p", "Verdict"], rows)


def anova(section: Section) -> Table:
    found = section.anova
    rows = [[f"{found.f:.2f}", found.between, found.within, p_value(found.p)]] if found else []
    caption = "One-way ANOVA of fold scores. Folds share training data, so ANOVA and Tukey's HSD overstate differences."
    return Table("anova", caption, ["F", "df between", "df within", "p"], rows)


def confusion(section: Section) -> Table:
    classes = section.samples.classes
    rows = [
        [result.name, label, *counts]
        for result in section.ranked
        for label, counts in zip(classes, result.confusion.tolist())
    ]
    return Table(
        "confusion",
        "Counts over all folds and repeats.",
        ["Run", "True class", *(f"Called {name}" for name in classes)],
        rows,
    )


def cost(section: Section) -> Table:
    rows = [
        [
            result.name,
            f"{result.facts[0]['parameters']:,}",
            f"{np.mean([len(facts['history']) for facts in result.facts]):.0f}",
            f"{np.mean([facts['seconds'] for facts in result.facts]):.1f}",
            ", ".join(sorted({f"{facts['device']}, {facts.get('precision', 'float32')}" for facts in result.facts})),
        ]
        for result in section.ranked
    ]
    caption = "Time is a fold's wall time, with other folds running beside it."
    return Table("cost", caption, ["Run", "Trained parameters", "Epochs", "Seconds a fold", "Device"], rows)


def searches(section: Section) -> Table:
    rows = [
        [result.name, at + 1, show(facts["modes"]), f"{100 * facts['search'][0]['score']:.1f}", len(facts["search"])]
        for result in section.ranked
        for at, facts in enumerate(result.facts)
        if facts.get("search")
    ]
    caption = "The modes that each fold chose, on its training images alone."
    return Table("mode-search", caption, ["Run", "Fold", "Modes", "Inner score", "Sets tried"], rows)


def subgroups(section: Section, most: int | None = _MOST_SUBGROUP_RUNS) -> Table:
    dataset, shown = section.samples.dataset, section.ranked[:most]
    tested, labels, _ = shown[0].pooled
    rows = []
    for column, values in [("source", dataset.samples["source"]), *dataset.columns.items()]:
        levels = _levels(np.array(values)[tested])
        for level in sorted(set(levels.tolist()), key=_natural):
            inside = levels == level
            present = Counter(labels[inside][np.unique(tested[inside], return_index=True)[1]].tolist())
            scores = [
                100 * metrics.balanced_accuracy(labels[inside], result.pooled[2][inside].argmax(1)) for result in shown
            ]
            classes = ", ".join(f"{section.samples.classes[at]} {number}" for at, number in sorted(present.items()))
            rows.append([column, level, present.total(), classes, *(f"{score:.1f}" for score in scores)])
    caption = "Balanced accuracy in percent, over the classes that each subgroup has."
    return Table(
        "subgroups", caption, ["Column", "Value", "Images", "Classes", *(result.name for result in shown)], rows
    )


def _levels(values: np.ndarray) -> np.ndarray:
    """Each image's level, or none if there is only one or nearly all differ. Numbers such as ages go into quarters."""
    counts = Counter(values.tolist())
    if len(counts) < 2:
        return values[:0]
    if len(counts) > _MOST_LEVELS:
        numbers = np.array(
            [float(found[1]) if (found := re.fullmatch(r"(\d+\.?\d*)Y?", value)) else np.nan for value in values]
        )
        if np.isfinite(numbers).sum() > 0.8 * (values != "").sum():
            edges = np.unique(np.nanquantile(numbers, [0.25, 0.5, 0.75], method="lower"))
            names = [f"{low:g} to under {high:g}" for low, high in zip([np.nanmin(numbers), *edges], edges)] + [
                f"{edges[-1]:g} and over"
            ]
            return np.where(np.isnan(numbers), "unknown", np.array(names)[np.searchsorted(edges, numbers, "right")])
        common = dict(counts.most_common(_MOST_LEVELS - 1))
        if sum(common.values()) - common.get("", 0) < len(values) / 2:
            return values[:0]
        values = np.where(np.isin(values, list(common)), values, "all others")
    return np.where(values == "", "unknown", values)


def _natural(text: str) -> tuple[float, str]:
    found = re.match(r"\d+\.?\d*", text)
    return float(found[0]) if found else np.inf, text


def metric_rows(section: Section, results: Sequence[Result]) -> Iterator[list[Any]]:
    for result in results:
        protocol = result.protocol if result.run else section.design
        start = [result.name, section.samples.dataset.name, "|".join(section.samples.classes), protocol]
        yield from (
            [*start, metric, estimate.value, *estimate.interval] for metric, estimate in result.estimates.items()
        )
        if len(scores := result.fold_scores) > 1:
            yield [*start, "fold_mean_balanced_accuracy", scores.mean(), "", ""]
            yield [*start, "fold_sd_balanced_accuracy", scores.std(ddof=1), "", ""]


def predictions(sections: Sequence[Section]) -> tuple[list[str], Iterator[list[Any]]]:
    every = list(dict.fromkeys(name for section in sections for name in section.samples.classes))

    def rows() -> Iterator[list[Any]]:
        for section in sections:
            classes, labels, samples = section.samples.classes, section.samples.labels, section.samples.dataset.samples
            columns = [classes.index(name) if name in classes else None for name in every]
            for result in section.ranked:
                for fold in result.folds:
                    for row, scores in zip(fold.rows.tolist(), fold.probabilities.tolist()):
                        yield [
                            *(result.name, fold.repeat, fold.number),
                            *(samples[field][row] for field in ("source", "file", "patient")),
                            *(classes[labels[row]], classes[scores.index(max(scores))]),
                            *("" if at is None else scores[at] for at in columns),
                        ]

    header = ["run", "repeat", "fold", "source", "file", "patient", "label", "predicted"]
    return [*header, *(f"p_{name}" for name in every)], rows()


def _title(metric: str) -> str:
    return _TITLES.get(metric, metric.capitalize())
