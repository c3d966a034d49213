"""Runs and their evaluations into a report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from cxrtool.analysis import control
from cxrtool.analysis.pages import make_page
from cxrtool.errors import CxrError, UsageError
from cxrtool.messages import listing, warn
from cxrtool.reporting.options import Question
from cxrtool.reporting.summary import Summary
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run
from cxrtool.sources.selection import matches
from cxrtool.store.entry import MANIFEST
from cxrtool.store.keys import file_digest
from cxrtool.store.workspace import Workspace

if TYPE_CHECKING:
    from cxrtool.reporting.section import Section


@dataclass(frozen=True)
class Subjects:
    runs: list[Run]
    evaluations: list[Evaluation]


def choose(workspace: Workspace, names: Sequence[str], baseline: str | None, dataset: str | None) -> Subjects:
    """What the names or patterns fit, or without any, all that is finished. A run brings its evaluations."""
    runs = {run.name: run for run in Run.all(workspace)}
    evaluations = {each.name: each for each in Evaluation.all(workspace)}

    def fitting(name: str) -> list[str]:
        if name in runs or name in evaluations:
            return [name]
        if name.rpartition("/")[0] in runs:  # A variant, as the report prints it.
            return [name.rpartition("/")[0]]
        found = [known for known in (*runs, *evaluations) if matches(name, known)]
        return found or [(Evaluation if "@" in name else Run).names(workspace).require(name).name]

    wanted = {found for name in names for found in fitting(name)} if names else _finished(workspace, runs)
    for name in fitting(baseline) if baseline else []:
        # Beside evaluations alone, the baseline is its evaluation on the same datasets.
        datasets = {evaluations[each].dataset.name for each in wanted & evaluations.keys()}
        wanted |= {name} if wanted & runs.keys() or name in evaluations else {f"{name}@{each}" for each in datasets}
    chosen = Subjects(
        [Run.named(workspace, name) for name in runs if name in wanted and dataset in (None, runs[name].dataset.name)],
        [
            each
            for each in evaluations.values()
            if {each.name, each.run.name} & wanted and dataset in (None, each.run.dataset.name)
        ],
    )
    if not chosen.runs and not chosen.evaluations:
        raise UsageError(f"--dataset {dataset}: none of these runs was trained on it. See cxrtool status.")
    return chosen


def write_report(
    workspace: Workspace,
    subjects: Subjects,
    question: Question,
    out: Path,
    trust: tuple[Path, ...] | None,
    wants_control: bool,
) -> list[Summary]:
    """Without `trust`, not even an empty one, no heat maps are drawn."""
    x_rays, why_no_control = _x_rays(subjects), "The lungs-removed control was left out, by --no-control."
    if x_rays and wants_control and (why_no_control := control.obstacle(workspace)):
        warn(why_no_control)

    def with_shortcuts(section: Section) -> Section:
        from cxrtool.analysis import shortcuts

        cohort, run = section.cohort, Run(workspace, section.runs_by_image[0].run)
        is_x_ray = {cohort.dataset.key, run.dataset.key} <= x_rays.keys()
        wanted = [shortcuts.SIMPLE]
        if is_x_ray and not why_no_control:
            wanted.append(shortcuts.LUNGS_REMOVED)
        found = []
        for baselines in wanted:
            if cohort.external:
                found += shortcuts.external(run, cohort, baselines)
            else:
                found += shortcuts.on_folds(cohort, run.split, baselines)
        return replace(section, shortcuts_by_image=found, why_no_control=why_no_control if is_x_ray else "")

    def write(folder: Path) -> list[Summary]:
        from cxrtool.analysis import heatmaps
        from cxrtool.reporting.pictures import Heatmaps

        found = sections(subjects, question)
        with heatmaps.drawing([] if trust is None else found, trust or ()) as collect:
            from cxrtool.reporting import page

            complete = list(map(with_shortcuts, found))
            return page.write(complete, folder, lambda: collect() or [Heatmaps()] * len(found))

    every = [*subjects.runs, *(each.run for each in subjects.evaluations)]
    inputs = (
        [each.record for each in subjects.runs],
        [each.record for each in subjects.evaluations],
        [file_digest(fold.entry.path / MANIFEST) for run in every for fold in run.folds],
        question,
        (x_rays, why_no_control),
        None if trust is None else [file_digest(path) for path in trust],
    )
    return make_page(workspace, "report", inputs, write, list[Summary], out)


def sections(subjects: Subjects, question: Question) -> list[Section]:
    """Without their shortcuts, which take long to fit."""
    from cxrtool.analysis import results
    from cxrtool.reporting.section import Section

    by_split, by_test = defaultdict(list), defaultdict(list)
    for run in subjects.runs:
        by_split[run.split.record.id].append(run)
    for evaluation in subjects.evaluations:
        by_test[evaluation.run.split.record.id, evaluation.tested.samples, evaluation.tested.classes].append(evaluation)

    found = []
    for own in sorted(by_split.values(), key=lambda own: (own[0].dataset.name, own[0].split.record.by, -len(own))):
        cohort = results.cohort_of(own[0].dataset, own[0].split)
        runs = [scores for run in own for scores in results.scores_of(run, cohort)]
        found.append(Section(cohort, runs, [], question))
    for tests in by_test.values():
        cohort = results.external_cohort(tests[0])
        runs = [results.external_scores(evaluation, cohort) for evaluation in tests]
        found.append(Section(cohort, runs, [], question))
    _check(found, question)
    return found


def _x_rays(subjects: Subjects) -> dict[str, list[str]]:
    """The keys of the control's features, by the key of each dataset of frontal X-rays."""
    owners: list[Run | Evaluation] = [
        *subjects.runs,
        *subjects.evaluations,
        *(each.run for each in subjects.evaluations),
    ]
    datasets = {each.dataset.key: each.dataset for each in owners}
    return {key: control.keys(dataset) for key, dataset in datasets.items() if control.applies_to(dataset)}


def _check(found: Sequence[Section], question: Question) -> None:
    """Ranking checks the metric."""
    if question.unit and all(section.unit != question.unit for section in found):
        lack = "no patient ids. Ingest it with a table that has them, or with --patient-pattern."
        if question.unit == "scan":
            lack = "no scans. If it holds DICOM series or volumes, ingest it again."
        raise UsageError(f"--unit {question.unit}: {found[0].cohort.dataset.name} has {lack}")
    compared = [section for section in found if len(section.ranked) > 1]
    if question.baseline and not any(section.baseline for section in compared):
        raise UsageError(
            f"--baseline {question.baseline}: no other run here shares its images, classes and folds, "
            "so none can be tested against it."
        )


def _finished(workspace: Workspace, runs: dict[str, Run]) -> set[str]:
    finished = {name for name, run in runs.items() if run.is_finished}
    if unfinished := runs.keys() - finished:
        names = listing(sorted(unfinished))
        warn(f"Left out, as unfinished or damaged: {names}. To finish one, run its train command again.")
    if not finished:
        raise CxrError(f"There is no finished run in {workspace.root}. Make one with: cxrtool train")
    return finished
