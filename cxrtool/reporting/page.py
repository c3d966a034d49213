"""The report's files: one self-contained page, and its tables and figures for a paper."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import cxrtool
from cxrtool.records import to_json
from cxrtool.reporting import long_tables, pictures, prose, tables
from cxrtool.reporting.section import Section
from cxrtool.reporting.summary import AnovaSummary, Summary
from cxrtool.reporting.tables import ReportTable
from cxrtool.statistics.confounds import Confound, confounds
from cxrtool.tabular import to_csv

_MISTAKES = 12
_TABLES = (
    *(tables.ranking, tables.overall, tables.per_class, tables.pairs),
    *(tables.anova, tables.confusion, tables.cost, tables.searches),
)


@dataclass(frozen=True)
class _Picture:
    uri: str
    caption: str
    file: str = ""


@dataclass(frozen=True)
class _View:
    """A section as the template takes it."""

    number: int
    summary: Summary
    tables: dict[str, ReportTable]
    figures: dict[str, _Picture]
    mistakes: list[_Picture]
    confounds: list[Confound]
    methods: str


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("cxrtool.reporting")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(version=cxrtool.__version__, **values)


def write(sections: Sequence[Section], folder: Path) -> list[Summary]:
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    views = [_view(section, folder, number) for number, section in enumerate(sections, 1)]
    runs = [scores for section in sections for scores in section.ranked]
    shortcuts = [scores for section in sections for scores in section.shortcuts]
    files = {
        "index.html": render("report.html", sections=views),
        "metrics.csv": to_csv(long_tables.METRICS_HEADER, long_tables.metric_rows(runs)),
        "shortcuts.csv": to_csv(long_tables.METRICS_HEADER, long_tables.metric_rows(shortcuts)),
        "predictions.csv": to_csv(*long_tables.predictions(runs)),
        "methods.txt": "\n\n".join(view.methods for view in views) + "\n",
        "runs.json": to_json({scores.name: scores.run for scores in runs}, indent=1),
    }
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return [view.summary for view in views]


def _view(section: Section, folder: Path, number: int) -> _View:
    shown = {table.name: table for table in (make(section) for make in _TABLES)}
    for table in filter(None, (*shown.values(), tables.subgroups(section, None))):
        table.to_csv(folder / "tables" / f"{number}-{table.name}.csv")
        (folder / "tables" / f"{number}-{table.name}.tex").write_text(table.to_latex(), "utf-8")
    cohort = section.cohort
    return _View(
        number,
        _summary(section, shown["ranking"]),
        {**shown, "subgroups": tables.subgroups(section)},
        dict(_figures(section, folder / "figures", number)),
        list(_mistakes(section)),
        confounds(cohort.dataset.samples, cohort.dataset.columns, cohort.rows),
        prose.methods(cohort, section.ranked),
    )


def _summary(section: Section, ranking: ReportTable) -> Summary:
    anova = section.anova
    return Summary(
        title=section.title,
        best=section.ranked[0].name,
        winner=section.winner,
        positive=section.positive,
        verdict=section.verdict(),
        shortcut_verdict=section.shortcut_verdict(),
        cautions=section.cautions(),
        runs={
            scores.name: {metric: scores.estimates[metric].value for metric in ("balanced_accuracy", "accuracy")}
            for scores in section.ranked
        },
        shortcuts={scores.name: scores.estimates["balanced_accuracy"].value for scores in section.shortcuts},
        anova=AnovaSummary(anova.f, anova.between, anova.within, anova.p) if anova else None,
        ranking=[list(row) for row in (ranking.header, *ranking.rows)],
    )


def _figures(section: Section, folder: Path, number: int) -> Iterator[tuple[str, _Picture]]:
    from cxrtool.reporting import figures

    with figures.style():
        for name, (draw, caption) in figures.FIGURES.items():
            if (figure := draw(section)) is not None:
                drawing = io.BytesIO()
                figure.savefig(folder / f"{number}-{name}.pdf", metadata={"CreationDate": None})
                figure.set_layout_engine(None)  # Laying out is most of the work, and once is enough.
                figure.savefig(drawing, format="svg", metadata={"Date": None})
                (folder / f"{number}-{name}.svg").write_bytes(drawing.getvalue())
                yield name, _Picture(pictures.data_uri(drawing.getvalue(), "svg+xml"), caption)


def _mistakes(section: Section) -> Iterator[_Picture]:
    dataset, target = section.cohort.dataset, section.cohort.target
    rows, labels, probabilities = section.ranked[0].pooled
    called, confidence = target.decide(probabilities), probabilities.max(1)
    wrong = np.flatnonzero(called != labels)
    once = {rows[at]: at for at in wrong[np.argsort(confidence[wrong])]}
    worst = sorted(once.values(), key=lambda at: -confidence[at])[:_MISTAKES]
    for at, image in zip(worst, dataset.images(rows[worst]) if worst else []):
        caption = f"{target.name(labels[at])}, called {target.name(called[at])} at {confidence[at]:.0%}"
        yield _Picture(pictures.thumbnail_uri(image), caption, dataset.samples["file"][rows[at]])
