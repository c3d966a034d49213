"""A section as the page shows it. Making one saves its tables and figures for a paper."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from cxrtool.reporting import (
    by_finding,
    differences,
    errors,
    figures,
    flow,
    growth,
    methods,
    operating,
    performance,
    pictures,
    subgroups,
)
from cxrtool.reporting.characteristics import characteristics
from cxrtool.reporting.drawing import Pens, leaders, style
from cxrtool.reporting.operating import Points
from cxrtool.reporting.pictures import Picture
from cxrtool.reporting.population import population
from cxrtool.reporting.section import Section
from cxrtool.reporting.table import ReportTable
from cxrtool.statistics.confounds import Confound, confounds

_PICTURED_ERRORS = 12
_PLAIN_TABLES = (
    *(performance.ranking, performance.overall, performance.per_class, performance.confusion),
    *(performance.cost, performance.searches, operating.calibration_table),
    *(differences.pairs, differences.against_shortcuts, differences.anova, differences.tukey),
    *(by_finding.findings, by_finding.pairs),
)


@dataclass(frozen=True)
class View:
    number: int
    tables: dict[str, ReportTable]
    figures: dict[str, Picture]
    errors: list[Picture]
    confounds: list[Confound]
    methods: dict[str, str]
    operating_points: Points


def make_view(section: Section, number: int, pens: Pens, folder: Path) -> View:
    cohort, dataset = section.cohort, section.cohort.dataset
    known, steps = list(characteristics(dataset, cohort.rows)), flow.steps(section)
    groups = list(subgroups.subgroups(section, known))
    usual = [each for each in groups if each.characteristic.is_usual]
    points, (wrong, errors_table) = operating.operating_points(section), errors.confident_errors(section)
    saved = [
        *(make(section) for make in _PLAIN_TABLES),
        operating.operating_table(section, points),
        growth.growth_table(section.ranked),
        population(cohort, known),
        flow.flow_table(steps),
        errors_table,
        subgroups.subgroup_table(section, groups, section.ranked, "subgroups"),
    ]
    for table in filter(None, saved):
        table.to_csv(folder / "tables" / f"{number}-{table.name}.csv")
        (folder / "tables" / f"{number}-{table.name}.tex").write_text(table.to_latex(), "utf-8")
    of_the_best = subgroups.subgroup_table(section, usual, section.ranked[:1], "best-subgroups")
    thresholds = ""
    if points:
        aim = f"We also set a threshold that aimed at a sensitivity of {100 * (section.question.sensitivity or 0):g}%."
        thresholds = f"{aim} {operating.how_thresholds_were_chosen(section, points)}"
    return View(
        number,
        {table.name: table for table in (*saved, of_the_best)},
        _figures(_drawings(section, pens, steps, usual), folder / "figures", number),
        [
            Picture(
                pictures.thumbnail_uri(dataset.images(call.row)[0]), call.caption, dataset.samples["file"][call.row]
            )
            for call in wrong[:_PICTURED_ERRORS]
        ],
        confounds(dataset.samples, dataset.columns, cohort.rows_by_class),
        methods.paragraphs(section, thresholds),
        points,
    )


type _Drawings = dict[str, tuple[Callable[[], Figure | None], str]]


def _drawings(
    section: Section, pens: Pens, steps: Sequence[flow.Step], groups: Sequence[subgroups.Subgroup]
) -> _Drawings:
    best, endpoint = section.ranked[0], section.endpoint
    runs = f" of the {len(leaders(section))} leading runs" if section.ranked[len(leaders(section)) :] else ""
    ticks = " Each tick is the score of one fold." if len(best.folds) > 1 else ""
    return {
        "scores": (
            lambda: figures.scores(section, pens),
            f"The {endpoint.title} with its 95% interval.{ticks} The dotted line is the strongest shortcut. Intervals "
            "that overlap can still differ clearly, as all runs were tested on the same patients.",
        ),
        "flow": (lambda: figures.flow(steps), "The images that were found, left out and tested."),
        "roc": (
            lambda: figures.roc(section, pens),
            f"ROC curves{runs}, each {section.cohort.target.noun} against the rest. The dotted line is chance.",
        ),
        "precision-recall": (
            lambda: figures.precision_recall(section, pens),
            f"Precision-recall curves{runs}, at this dataset's prevalence.",
        ),
        "confusion": (
            lambda: figures.confusion(section),
            "Confusion matrices of the leading runs, shaded by the share of each true class.",
        ),
        "calibration": (
            lambda: figures.calibration(section, pens),
            f"Calibration{runs}. The predictions are put into ten bins by probability, and bins with few are joined. "
            "On the dotted line, a probability comes true as often as it says.",
        ),
        "recalibration": (
            lambda: figures.growth(section, pens),
            f"{growth.CAPTION} The band holds 90% of the draws.",
        ),
        "subgroups": (
            lambda: figures.by_subgroup(section, pens, groups),
            f"The {endpoint.title} of {best.name} in each group, with 95% intervals. The dotted line is its score over "
            f"all groups. A hollow mark is a group that is small or lacks a {section.cohort.target.noun}.",
        ),
        "learning": (
            lambda: figures.learning(section, pens),
            "Learning curves, one for each fold. Crosses mark the inner validation, where there is one.",
        ),
    }


def _figures(drawings: _Drawings, folder: Path, number: int) -> dict[str, Picture]:
    drawn = {}
    with style():
        for name, (draw, caption) in drawings.items():
            if (figure := draw()) is not None:
                svg = io.BytesIO()
                figure.savefig(folder / f"{number}-{name}.pdf", metadata={"CreationDate": None})
                figure.set_layout_engine(None)  # Laying out is most of the work, and once is enough.
                figure.savefig(svg, format="svg", metadata={"Date": None})
                (folder / f"{number}-{name}.svg").write_bytes(svg.getvalue())
                drawn[name] = Picture(pictures.data_uri(svg.getvalue(), "svg+xml"), caption)
    return drawn
