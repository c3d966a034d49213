from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cxrtool.analysis.reports import choose_runs, write_report
from cxrtool.api.command import command
from cxrtool.api.options import Report
from cxrtool.api.outcome import Block, Outcome
from cxrtool.errors import UsageError
from cxrtool.records import plain
from cxrtool.reporting.summary import Summary
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run
from cxrtool.sources.selection import find_classes
from cxrtool.store.workspace import Workspace
from cxrtool.tabular import Sheet

if TYPE_CHECKING:
    from cxrtool.reporting.scores import RunScores


@dataclass(frozen=True, repr=False)
class WrittenReport(Outcome):
    page: Path
    sections: list[Summary]
    _runs: list[Run]
    _evaluations: list[Evaluation]

    @cached_property
    def metrics(self) -> Sheet:
        """The rows of metrics.csv."""
        from cxrtool.reporting import long_tables

        return Sheet(long_tables.METRICS_HEADER, list(long_tables.metric_rows(self._scores)))

    @cached_property
    def predictions(self) -> Sheet:
        """The rows of predictions.csv."""
        from cxrtool.reporting import long_tables

        header, rows = long_tables.predictions(self._scores)
        return Sheet(header, list(rows))

    def blocks(self) -> Iterator[Block]:
        for number, section in enumerate(self.sections):
            header, *rows = section.ranking
            # Only the first interval, so that the table fits a terminal.
            brief = [[*row[:3], *(cell.partition(" (")[0] for cell in row[3:6])] for row in rows]
            yield f"\n{section.title}" if number else section.title
            yield from (Sheet(header[:6], brief), section.verdict, section.shortcut_verdict)
            if anova := section.anova:
                yield f"ANOVA over folds: F({anova.between}, {anova.within}) = {anova.f:.2f}, p = {anova.p:.3g}."
            yield from section.cautions
        yield f"\nReport: {self.page}"

    def to_dict(self) -> dict[str, Any]:
        return {"report": str(self.page), "sections": plain(self.sections)}

    @cached_property
    def _scores(self) -> list[RunScores]:
        from cxrtool.analysis import results

        found = [scores for run in self._runs for scores in results.scores_of(run)]
        return found + [results.external_scores(each) for each in self._evaluations]


@command
def report(options: Report) -> WrittenReport:
    """
    Returns
    -------
    WrittenReport
        It has `page`, `sections` with their verdicts, `metrics` and `predictions`.

    Examples
    --------
    >>> cxrtool.report("fusion", "multiscale*", out="paper").sections[0].verdict
    """
    with Workspace.open(options.workspace).for_reading() as workspace:
        runs = [run for run in choose_runs(workspace, options.runs) if options.dataset in (None, run.dataset.name)]
        if not runs:
            raise UsageError(f"--dataset {options.dataset}: none of these runs was trained on it. See cxrtool status.")
        evaluations = [each for each in Evaluation.all(workspace) if each.run.name in {run.name for run in runs}]
        classes = sorted({name for run in runs for name in run.split.target.classes})
        positive = find_classes([options.positive], classes, "--positive")[0] if options.positive else None
        out = options.out or workspace.output("report")
        return WrittenReport(out / "index.html", write_report(runs, evaluations, positive, out), runs, evaluations)
