"""Runs and their evaluations into a report."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cxrtool.analysis.pages import make_page
from cxrtool.errors import CxrError
from cxrtool.messages import listing, warn
from cxrtool.reporting.summary import Summary
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run
from cxrtool.sources.selection import matches
from cxrtool.store.entry import MANIFEST
from cxrtool.store.keys import file_digest
from cxrtool.store.workspace import Workspace

if TYPE_CHECKING:
    from cxrtool.reporting.section import Section


def choose_runs(workspace: Workspace, names: Sequence[str]) -> list[Run]:
    """Those that the names or patterns fit, or without any, all that are finished."""
    every = {run.name: run for run in Run.all(workspace)}
    if names:
        wanted = set()
        for name in names:
            fitting = [name] if name in every else [known for known in every if matches(name, known)]
            wanted.update(fitting or [Run.names(workspace).require(name).name])
        return [Run.named(workspace, name) for name in sorted(wanted)]
    finished = [run for run in every.values() if run.is_finished]
    if unfinished := set(every) - {run.name for run in finished}:
        warn(
            f"Left out, as unfinished or damaged: {listing(sorted(unfinished))}. The same train command resumes a run."
        )
    if not finished:
        raise CxrError(f"There is no finished run in {workspace.root}. Make one with: cxrtool train")
    return finished


def write_report(
    runs: Sequence[Run], evaluations: Sequence[Evaluation], positive: str | None, out: Path
) -> list[Summary]:
    def write(folder: Path) -> list[Summary]:
        from cxrtool.reporting import page

        return page.write(_sections(runs, evaluations, positive), folder)

    records = [run.record for run in runs], [each.record for each in evaluations]
    scores = [file_digest(fold.entry.path / MANIFEST) for run in runs for fold in run.folds]
    return make_page(runs[0].workspace, "report", (records, scores, positive), write, list[Summary], out)


def _sections(runs: Sequence[Run], evaluations: Sequence[Evaluation], positive: str | None) -> list[Section]:
    from cxrtool.analysis import results, shortcuts
    from cxrtool.reporting.section import Section

    by_split, by_test = defaultdict(list), defaultdict(list)
    for run in runs:
        by_split[run.split.record.id].append(run)
    for evaluation in evaluations:
        by_test[evaluation.run.split.record.id, evaluation.tested.samples].append(evaluation)

    sections = []
    for own in sorted(by_split.values(), key=lambda own: (own[0].dataset.name, own[0].split.record.by, -len(own))):
        cohort = results.cohort_of(own[0].dataset, own[0].split)
        found = [scores for run in own for scores in results.scores_of(run, cohort)]
        sections.append(Section(cohort, found, shortcuts.on_folds(cohort, own[0].split), positive))
    for tests in by_test.values():
        cohort, first = results.external_cohort(tests[0]), tests[0].run
        found = [results.external_scores(evaluation, cohort) for evaluation in tests]
        sections.append(Section(cohort, found, shortcuts.external(first.dataset, first.split, cohort), positive))
    return sections
