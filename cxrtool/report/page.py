"""The report's files: one self-contained page, and its tables and figures for a paper."""

import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import cxrtool
from cxrtool.evaluation.confounds import confounds
from cxrtool.report import pictures, prose, tables
from cxrtool.report.section import Section
from cxrtool.report.text import to_csv, to_latex

_MISTAKES = 12


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("cxrtool.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(version=cxrtool.__version__, **values)


def write(sections: Sequence[Section], folder: Path) -> list[dict[str, Any]]:
    """Returns each section's summary."""
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    views = [_section(section, folder, number) for number, section in enumerate(sections, 1)]
    files = {
        "index.html": render("report.html", sections=views),
        "metrics.csv": to_csv(
            tables.METRICS_HEADER, (row for each in sections for row in tables.metric_rows(each, each.ranked))
        ),
        "shortcuts.csv": to_csv(
            tables.METRICS_HEADER, (row for each in sections for row in tables.metric_rows(each, each.shortcuts))
        ),
        "predictions.csv": to_csv(*tables.predictions(sections)),
        "methods.txt": "\n\n".join(view["methods"] for view in views) + "\n",
        "runs.json": json.dumps({result.name: result.run for each in sections for result in each.ranked}, indent=1),
    }
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return [view["summary"] for view in views]


def _section(section: Section, folder: Path, number: int) -> dict[str, Any]:
    makers = (
        tables.ranking,
        tables.overall,
        tables.per_class,
        tables.pairs,
        tables.anova,
        tables.confusion,
        tables.cost,
        tables.searches,
    )
    shown = {table.name: table for table in (make(section) for make in makers)}
    for table in (*shown.values(), tables.subgroups(section, None)):
        for suffix, convert in (("csv", to_csv), ("tex", to_latex)) if table.rows else ():
            (folder / "tables" / f"{number}-{table.name}.{suffix}").write_text(
                convert(table.header, table.rows), "utf-8"
            )
    samples, used = section.samples, np.flatnonzero(section.samples.labels >= 0)
    in_use = (
        {name: [values[row] for row in used] for name, values in part.items()}
        for part in (samples.dataset.samples, samples.dataset.columns)
    )
    return {
        "number": number,
        "tables": {**shown, "subgroups": tables.subgroups(section)},
        "figures": dict(_figures(section, folder / "figures", number)),
        "mistakes": list(_mistakes(section)),
        "confounds": confounds(*in_use),
        "methods": prose.methods(samples, section.ranked),
        "summary": {
            "title": section.title,
            "best": section.ranked[0].name,
            "winner": section.winner,
            "positive": section.positive,
            "verdict": section.verdict(),
            "shortcut_verdict": section.shortcut_verdict(),
            "cautions": section.cautions(),
            "runs": {
                result.name: {metric: result.estimates[metric].value for metric in ("balanced_accuracy", "accuracy")}
                for result in section.ranked
            },
            "shortcuts": {result.name: result.estimates["balanced_accuracy"].value for result in section.shortcuts},
            "anova": section.anova and {name: getattr(section.anova, name) for name in ("f", "between", "within", "p")},
            "ranking": [shown["ranking"].header, *shown["ranking"].rows],
        },
    }


def _figures(section: Section, folder: Path, number: int) -> Iterator[tuple[str, dict[str, str]]]:
    from cxrtool.report import figures

    with figures.style():
        for name, (draw, caption) in figures.FIGURES.items():
            if (figure := draw(section)) is not None:
                drawing = io.BytesIO()
                figure.savefig(folder / f"{number}-{name}.pdf", metadata={"CreationDate": None})
                figure.set_layout_engine(None)  # Laying out is most of the work, and once is enough.
                figure.savefig(drawing, format="svg", metadata={"Date": None})
                (folder / f"{number}-{name}.svg").write_bytes(drawing.getvalue())
                yield name, {"uri": pictures.data_uri(drawing.getvalue(), "svg+xml"), "caption": caption}


def _mistakes(section: Section) -> Iterator[dict[str, str]]:
    dataset, classes = section.samples.dataset, section.samples.classes
    rows, labels, probabilities = section.ranked[0].pooled
    wrong = np.flatnonzero(probabilities.argmax(1) != labels)
    once = {rows[at]: at for at in wrong[np.argsort(probabilities[wrong].max(1))]}
    worst = sorted(once.values(), key=lambda at: -probabilities[at].max())[:_MISTAKES]
    for at, image in zip(worst, dataset.images(rows[worst]) if worst else []):
        yield {
            "uri": pictures.thumbnail_uri(image),
            "file": dataset.samples["file"][rows[at]],
            "caption": (
                f"{classes[labels[at]]}, called {classes[probabilities[at].argmax()]} at {probabilities[at].max():.0%}"
            ),
        }
