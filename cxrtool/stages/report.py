"""Runs and their evaluations into a report, cached."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cxrtool
from cxrtool.errors import CxrError, UsageError
from cxrtool.messages import listing, warn
from cxrtool.sources.selection import find_classes, matches
from cxrtool.stages.runs import Evaluation, Run
from cxrtool.store.keys import file_digest, key_of
from cxrtool.store.outputs import publish
from cxrtool.store.workspace import Workspace

if TYPE_CHECKING:
    from cxrtool.report.section import Section


def report(
    workspace: Workspace,
    names: Sequence[str],
    out: Path | None = None,
    positive: str | None = None,
    dataset: str | None = None,
) -> dict[str, Any]:
    runs = [run for run in _chosen(workspace, names) if dataset in (None, run.dataset.name)]
    if not runs:
        raise UsageError(f"--dataset {dataset}: none of these runs was trained on it. See cxrtool status.")
    evaluations = [each for each in Evaluation.all(workspace) if each.run.name in {run.name for run in runs}]
    if positive:
        found = find_classes([positive], sorted({name for run in runs for name in run.split.classes}), "--positive")
        positive = found[0]

    def write(folder: Path) -> None:
        from cxrtool.report import page

        (folder / "value.json").write_text(json.dumps(page.write(_sections(runs, evaluations, positive), folder)))

    records = [run.record for run in runs], [each.record for each in evaluations]
    scores = [file_digest(fold.path / "contents.json") for run in runs for fold in run.folds]
    entry = workspace.entry("reports", key_of(code_version(), records, scores, positive))
    out = out or workspace.output("report")
    with workspace.in_use():
        entry.build(write)
        with workspace.lock("publishing"):
            publish(entry.outputs(), out, "report")
        return {"report": str(out / "index.html"), "sections": entry.json("value.json")}


def code_version() -> list[str]:
    """A page follows the code that makes it, which no number need track."""
    root = Path(cxrtool.__file__).parent
    patterns = ("__init__.py", "report/*.py", "report/templates/*", "evaluation/*.py", "stages/*.py")
    return [file_digest(path) for pattern in patterns for path in sorted(root.glob(pattern))]


def _chosen(workspace: Workspace, names: Sequence[str]) -> list[Run]:
    every = {run.name: run for run in Run.all(workspace)}
    if names:
        for name in names:
            if name not in every and not any(matches(name, known) for known in every):
                workspace.names("runs").require(name)
        wanted = [
            known for known in every if any(known == name if name in every else matches(name, known) for name in names)
        ]
        return [Run.named(workspace, name) for name in wanted]
    finished = [run for run in every.values() if run.finished]
    if unfinished := set(every) - {run.name for run in finished}:
        warn(
            f"Left out, as unfinished or damaged: {listing(sorted(unfinished))}. The same train command resumes a run."
        )
    if not finished:
        raise CxrError(f"There is no finished run in {workspace.root}. Make one with: cxrtool train")
    return finished


def _sections(runs: Sequence[Run], evaluations: Sequence[Evaluation], positive: str | None) -> list[Section]:
    from cxrtool.report.section import Section
    from cxrtool.stages import results, shortcuts

    by_split, by_test = defaultdict(list), defaultdict(list)
    for run in runs:
        by_split[run.split.record["id"]].append(run)
    for evaluation in evaluations:
        by_test[evaluation.run.split.record["id"], evaluation.entry.json("value.json")["samples"]].append(evaluation)

    sections = []
    for own in sorted(by_split.values(), key=lambda own: (own[0].dataset.name, own[0].split.record["by"], -len(own))):
        samples = results.samples_of(own[0].dataset, own[0].split)
        found = [result for run in own for result in results.results_of(run, samples)]
        sections.append(Section(samples, found, shortcuts.on_folds(samples, own[0].split), positive))
    for tests in by_test.values():
        samples, first = results.external_samples(tests[0]), tests[0].run
        found = [results.external_result(evaluation, samples) for evaluation in tests]
        sections.append(Section(samples, found, shortcuts.external(first.dataset, first.split, samples), positive))
    return sections
