from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cxrtool.analysis.reports import Subjects, choose, sections, write_report
from cxrtool.api.command import command
from cxrtool.api.options import Report
from cxrtool.api.outcome import Block, Outcome
from cxrtool.records import plain
from cxrtool.reporting.options import Question
from cxrtool.reporting.summary import Summary
from cxrtool.sources.selection import find_class
from cxrtool.store.workspace import Workspace
from cxrtool.tabular import Sheet

if TYPE_CHECKING:
    from cxrtool.reporting.section import Section


@dataclass(frozen=True, repr=False)
class WrittenReport(Outcome):
    page: Path
    sections: list[Summary]
    _subjects: Subjects
    _question: Question

    @cached_property
    def metrics(self) -> Sheet:
        """The rows of metrics.csv."""
        from cxrtool.reporting.long_tables import METRICS_HEADER, run_rows
        from cxrtool.reporting.operating import operating_points

        return Sheet(METRICS_HEADER, [row for each in self._scored for row in run_rows(each, operating_points(each))])

    @cached_property
    def comparisons(self) -> Sheet:
        """The rows of comparisons.csv."""
        from cxrtool.reporting.long_tables import COMPARISONS_HEADER, comparison_rows

        return Sheet(COMPARISONS_HEADER, list(comparison_rows(self._scored)))

    @cached_property
    def predictions(self) -> Sheet:
        """The rows of predictions.csv."""
        from cxrtool.reporting.long_tables import listed, predictions

        header, rows = predictions(listed(self._scored))
        return Sheet(header, list(rows))

    def blocks(self) -> Iterator[Block]:
        for number, section in enumerate(self.sections):
            yield f"\n{section.title}" if number else section.title
            yield from (_in_brief(section), section.verdict, section.shortcut_verdict, section.control_verdict)
            if anova := section.anova:
                yield f"ANOVA over folds: F({anova.between}, {anova.within}) = {anova.f:.2f}, p = {anova.p:.3g}."
            yield from section.cautions
        yield f"\nReport: {self.page}"

    def to_dict(self) -> dict[str, Any]:
        return {"report": str(self.page), "sections": plain(self.sections)}

    @cached_property
    def _scored(self) -> list[Section]:
        return sections(self._subjects, self._question)


@command
def report(options: Report) -> WrittenReport:
    """
    Returns
    -------
    WrittenReport
        It has the path of the `page`, and the tables `metrics`, `comparisons` and `predictions`. Each of its
        `sections` has a `verdict` and a `winner`.

    Examples
    --------
    >>> cxrtool.report("fusion", "multiscale*", out="paper").sections[0].verdict
    """
    with Workspace.open(options.workspace).for_reading() as workspace:
        question = options.question
        subjects = choose(workspace, options.runs, question.baseline, options.dataset)
        if question.positive:
            runs = [*subjects.runs, *(each.run for each in subjects.evaluations)]
            classes = sorted({name for run in runs for name in run.split.target.classes})
            question = replace(question, positive=find_class(question.positive, classes, "--positive"))
        out = options.out or workspace.output("report")
        trust = None if options.no_heatmaps else options.trust
        summaries = write_report(workspace, subjects, question, out, trust, not options.no_control)
        return WrittenReport(out / "index.html", summaries, subjects, question)


def _in_brief(section: Summary) -> Sheet:
    """The ranking's first columns, with only the endpoint's interval, so that it fits a terminal."""
    header, *rows = section.ranking
    titles = [*header[:3], *(title.replace(f" for {section.positive}", "") for title in header[3:6])]
    return Sheet(titles, [[*row[:3], *(cell.partition(" (")[0] for cell in row[3:6])] for row in rows])
