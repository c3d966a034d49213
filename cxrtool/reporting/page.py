"""The report's files: one self-contained page, and its tables and figures for a paper."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cxrtool.records import to_json
from cxrtool.reporting import long_tables, verdicts
from cxrtool.reporting.checklist import Reported, checklist
from cxrtool.reporting.drawing import Pens
from cxrtool.reporting.errors import EXAMPLE_RULE
from cxrtool.reporting.pictures import Heatmaps
from cxrtool.reporting.section import Section
from cxrtool.reporting.summary import AnovaSummary, Summary
from cxrtool.reporting.templating import render
from cxrtool.reporting.view import View, make_view
from cxrtool.tabular import to_csv


def write(sections: Sequence[Section], folder: Path, heatmaps: Callable[[], Sequence[Heatmaps]]) -> list[Summary]:
    """`heatmaps` gives those of each section. It is called last, as they are drawn meanwhile."""
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    pens = Pens(sections)
    views = [make_view(section, number, pens, folder) for number, section in enumerate(sections, 1)]
    summaries, maps = list(map(_summary, sections, views)), heatmaps()
    claim = checklist([Reported(at + 1, section, bool(maps[at].pictures)) for at, section in enumerate(sections)])
    runs = [scores for section in sections for scores in section.ranked]
    metrics = (
        row for section, view in zip(sections, views) for row in long_tables.run_rows(section, view.operating_points)
    )
    shortcuts = (row for section in sections for scores in section.shortcuts for row in long_tables.metric_rows(scores))
    files = {
        "index.html": render("report.html", sections=list(zip(summaries, views, maps)), claim=claim, rule=EXAMPLE_RULE),
        "metrics.csv": to_csv(long_tables.METRICS_HEADER, metrics),
        "shortcuts.csv": to_csv(long_tables.METRICS_HEADER, shortcuts),
        "comparisons.csv": to_csv(long_tables.COMPARISONS_HEADER, long_tables.comparison_rows(sections)),
        "predictions.csv": to_csv(*long_tables.predictions(long_tables.listed(sections))),
        "claim.csv": claim.to_csv(),
        "methods.txt": "\n\n\n".join(map(_methods_text, summaries, views)) + "\n",
        "runs.json": to_json({scores.name: scores.run for scores in runs}, indent=1),
    }
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return summaries


def _methods_text(summary: Summary, view: View) -> str:
    return "\n\n".join([f"{view.number}. {summary.title}", *(f"{name}. {text}" for name, text in view.methods.items())])


def _summary(section: Section, view: View) -> Summary:
    anova, ranking, endpoint = section.anova, view.tables["ranking"], section.endpoint
    headline = {"balanced_accuracy": "balanced_accuracy", "accuracy": "accuracy", endpoint.name: endpoint.key}
    best, sure = verdicts.which_is_best(section), verdicts.how_sure(section)
    return Summary(
        title=section.title,
        metric=endpoint.name,
        unit=section.unit,
        best=section.ranked[0].name,
        winner=section.winner,
        positive=section.positive,
        verdict=f"{best} {sure}".rstrip(),
        which_is_best=best,
        how_sure=sure,
        shortcut_verdict=verdicts.whether_a_shortcut_explains_it(section),
        control_verdict=verdicts.what_the_control_means(section),
        cautions=list(verdicts.cautions(section)),
        runs={
            each.name: {name: each.estimates[key].value for name, key in headline.items()} for each in section.ranked
        },
        shortcuts={scores.name: section.estimate(scores).value for scores in section.shortcuts},
        anova=AnovaSummary(anova.f, anova.between, anova.within, anova.p) if anova else None,
        ranking=[list(row) for row in (ranking.header, *ranking.rows)],
    )
