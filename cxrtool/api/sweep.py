from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cxrtool.analysis.evaluating import evaluate_run
from cxrtool.api.command import command
from cxrtool.api.evaluate import EvaluatedRun
from cxrtool.api.ingest import ingest_into
from cxrtool.api.options import Sweep
from cxrtool.api.outcome import Block, Done, Outcome
from cxrtool.api.report import WrittenReport, report
from cxrtool.api.train import TrainedRun
from cxrtool.errors import CxrError, PartlyFailed, UsageError, explain
from cxrtool.execution.execute import execute
from cxrtool.execution.options import Hardware
from cxrtool.ingestion.options import IngestOptions
from cxrtool.ingestion.request import default_name
from cxrtool.messages import count
from cxrtool.runs.starting import start
from cxrtool.sources.choices import Choices
from cxrtool.store.dataset import Dataset
from cxrtool.store.names import file_name
from cxrtool.store.workspace import Workspace
from cxrtool.studies.checking import check, outlook
from cxrtool.studies.study import Cell, Study, read_study
from cxrtool.tabular import Sheet


@dataclass(frozen=True, repr=False)
class SweptStudy(Outcome):
    runs: dict[str, TrainedRun]  # Those that are finished.
    evaluations: dict[str, EvaluatedRun]
    failed: dict[str, str]
    report: WrittenReport | None = None

    @property
    def metrics(self) -> Sheet:
        return self._written_report().metrics

    @property
    def predictions(self) -> Sheet:
        return self._written_report().predictions

    def blocks(self) -> Iterator[Block]:
        yield from self.report.blocks() if self.report else ["No run has finished yet."]

    def to_dict(self) -> dict[str, Any]:
        return {"runs": sorted(self.runs), "failed": self.failed, **(self.report.to_dict() if self.report else {})}

    def _written_report(self) -> WrittenReport:
        if self.report is None:
            raise CxrError("No run has finished yet.")
        return self.report


@command
def sweep(options: Sweep) -> SweptStudy | Done:
    """
    Returns
    -------
    SweptStudy
        It has `runs` and `evaluations` by name, `report`, `metrics` and `predictions`.

    Raises
    ------
    CxrError
        If a run failed. The others are finished first, and the error's `outcome` holds them.

    Examples
    --------
    >>> cxrtool.sweep("studies/compare.toml", data="images.zip").runs["fusion"].metrics
    """
    workspace, study = Workspace.open(options.workspace), _with_given_data(read_study(options.file), options)
    if options.dry_run:
        return _dry_run(workspace, study)
    known = check(workspace, study)
    with workspace.in_use():
        datasets = {
            name: dataset or ingest_into(workspace, study.datasets[str(name)], str(name))
            for name, dataset in known.items()
        }
        swept = _run(study.cells, datasets, options.hardware)
    if swept.runs:
        out = options.out or workspace.root / "reports" / file_name(study.name)
        swept = replace(swept, report=report(list(swept.runs), out=out, workspace=workspace.root))
    if swept.failed:
        causes = "".join(f"\n{name} failed: {cause}" for name, cause in swept.failed.items())
        raise PartlyFailed(
            f"{count(len(swept.failed), 'run')} failed. Run the same command to try only those again.{causes}", swept
        )
    return swept


def _with_given_data(study: Study, options: Sweep) -> Study:
    name, datasets = options.dataset, study.datasets
    if options.data:
        reading = IngestOptions(sources=options.data, choices=Choices(labels=options.labels))
        name = name or default_name(reading)
        datasets = datasets | {name: reading}
    if name and all(cell.dataset for cell in study.cells):
        raise UsageError(f"{options.file} names a dataset for every run, so leave out --data and --dataset.")
    return Study(study.name, datasets, [replace(cell, dataset=cell.dataset or name) for cell in study.cells])


def _dry_run(workspace: Workspace, study: Study) -> Done:
    runs = list(outlook(workspace, study))
    rows = [
        [each.run, each.dataset + ("" if each.ingested else " (to ingest)"), each.cached, each.left] for each in runs
    ]
    total = f"{count(len(runs), 'run')}, with {count(sum(each.left for each in runs), 'fold')} left to train."
    return Done([Sheet(["Run", "Dataset", "Cached folds", "Left"], rows), total], runs=runs)


def _run(cells: Sequence[Cell], datasets: Mapping[str | None, Dataset], hardware: Hardware) -> SweptStudy:
    """One failure stops nothing else."""
    begun, runs, evaluations = [], {}, {}
    failures: dict[str, BaseException] = {}
    for cell in cells:
        try:
            begun.append((cell, start(datasets[cell.dataset], cell.plan, insist_on_name=False)))
        except CxrError as error:
            failures[cell.plan.name] = error
    failures |= execute([started for _, started in begun], hardware)
    for cell, run in ((cell, started.run) for cell, started in begun if started.run.is_finished):
        trust = cell.plan.chosen.code_files
        runs[run.name] = TrainedRun(run, trust)
        for name in cell.evaluate:
            try:
                evaluation = evaluate_run(run, datasets[name], cell.matching, trust=trust)
                evaluations[evaluation.name] = EvaluatedRun(evaluation)
            except CxrError as error:
                failures[f"{run.name}@{name}"] = error
    return SweptStudy(runs, evaluations, {name: explain(error) for name, error in failures.items()})
