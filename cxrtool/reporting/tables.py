"""A section's tables. Each is shown on the page, and saved as CSV and LaTeX."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from cxrtool.metrics.registry import METRICS, of_class, overall_name
from cxrtool.reporting.prose import p_value, with_interval
from cxrtool.reporting.scores import RunScores
from cxrtool.reporting.section import Section
from cxrtool.settings import show
from cxrtool.tabular import Sheet

_MOST_LEVELS = 12
_MOST_SUBGROUP_RUNS = 4


@dataclass(frozen=True, repr=False)
class ReportTable(Sheet):
    name: str
    caption: str
    shortcuts: int = 0  # How many of the last rows are shortcuts.


def ranking(section: Section) -> ReportTable:
    columns = {
        "Balanced accuracy": "balanced_accuracy",
        "Accuracy": "accuracy",
        f"Sensitivity ({section.positive})": of_class("sensitivity", section.positive),
        f"Specificity ({section.positive})": of_class("specificity", section.positive),
    }
    rows = []
    for result in (*section.ranked, *section.shortcuts):
        scores, pair = (
            100 * result.by_fold,
            section.against_shortcut[result.name] if isinstance(result, RunScores) else None,
        )
        rows.append(
            [
                result.label,
                result.protocol,
                *(with_interval(result.estimates[metric]) for metric in columns.values()),
                f"{scores.mean():.1f} ± {scores.std(ddof=1):.1f}" if len(scores) > 1 else "n/a",
                "" if pair is None else "yes" if pair.first_wins else "no",
            ]
        )
    header = ["Run", "Protocol", *columns, "Fold mean ± SD", "Beats shortcuts"]
    caption = "Percent, pooled over test images, with 95% intervals. Fold scores are balanced accuracies."
    return ReportTable(header, rows, "ranking", caption, len(section.shortcuts))


def overall(section: Section) -> ReportTable:
    titles = _detailed_metrics()
    rows = [
        [result.name, *(f"{result.estimates[overall_name(name)].value:.3f}" for name in titles)]
        for result in section.ranked
    ]
    caption = "Means over classes, then Cohen's kappa and Matthews's correlation. Intervals are in metrics.csv."
    return ReportTable(["Run", *titles.values()], rows, "overall", caption)


def per_class(section: Section) -> ReportTable:
    titles = _detailed_metrics()
    rows = [
        [result.name, label, *(f"{result.estimates[of_class(name, label)].value:.3f}" for name in titles)]
        for result in section.ranked
        for label in section.cohort.classes
    ]
    return ReportTable(["Run", "Class", *titles.values()], rows, "per-class", "Each class against the rest.")


def pairs(section: Section) -> ReportTable:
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
    return ReportTable(
        ["Run", "Against", "Difference", "p", "Holm p", "Tukey HSD p", "Verdict"], rows, "pairs", caption
    )


def anova(section: Section) -> ReportTable:
    found = section.anova
    rows = [[f"{found.f:.2f}", found.between, found.within, p_value(found.p)]] if found else []
    caption = "One-way ANOVA of fold scores. Folds share training data, so ANOVA and Tukey's HSD overstate differences."
    return ReportTable(["F", "df between", "df within", "p"], rows, "anova", caption)


def confusion(section: Section) -> ReportTable:
    classes = section.cohort.classes
    rows = [
        [result.name, label, *counts]
        for result in section.ranked
        for label, counts in zip(classes, result.confusion.tolist())
    ]
    header = ["Run", "True class", *(f"Called {name}" for name in classes)]
    return ReportTable(header, rows, "confusion", "Counts over all folds and repeats.")


def cost(section: Section) -> ReportTable:
    rows = [
        [
            result.name,
            f"{result.training[0].parameters:,}",
            f"{np.mean([len(fold.history) for fold in result.training]):.0f}",
            f"{np.mean([fold.seconds for fold in result.training]):.1f}",
            ", ".join(sorted({f"{fold.device}, {fold.precision}" for fold in result.training})),
        ]
        for result in section.ranked
    ]
    caption = "Time is a fold's wall time, with other folds running beside it."
    return ReportTable(["Run", "Trained parameters", "Epochs", "Seconds a fold", "Device"], rows, "cost", caption)


def searches(section: Section) -> ReportTable:
    rows = [
        [result.name, at + 1, show(fold.modes), f"{100 * fold.search[0].score:.1f}", len(fold.search)]
        for result in section.ranked
        for at, fold in enumerate(result.training)
        if fold.search
    ]
    caption = "The modes that each fold chose, on its training images alone."
    return ReportTable(["Run", "Fold", "Modes", "Inner score", "Sets tried"], rows, "mode-search", caption)


def subgroups(section: Section, most: int | None = _MOST_SUBGROUP_RUNS) -> ReportTable:
    dataset, shown = section.cohort.dataset, section.ranked[:most]
    tested, labels, _ = shown[0].pooled
    rows = []
    for column, values in [("source", dataset.samples["source"]), *dataset.columns.items()]:
        levels = _levels(np.array(values)[tested])
        for level in sorted(set(levels.tolist()), key=_natural):
            inside = levels == level
            present = Counter(labels[inside][np.unique(tested[inside], return_index=True)[1]].tolist())
            scores = [
                100 * section.cohort.target.balanced_accuracy(labels[inside], result.pooled[2][inside])
                for result in shown
            ]
            classes = ", ".join(f"{section.cohort.classes[at]} {number}" for at, number in sorted(present.items()))
            rows.append([column, level, present.total(), classes, *(f"{score:.1f}" for score in scores)])
    caption = "Balanced accuracy in percent, over the classes that each subgroup has."
    header = ["Column", "Value", "Images", "Classes", *(result.name for result in shown)]
    return ReportTable(header, rows, "subgroups", caption)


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


def _detailed_metrics() -> dict[str, str]:
    """Their titles, by name."""
    return {name: spec.title for name, spec in METRICS.items() if not spec.is_headline}
