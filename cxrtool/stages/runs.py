"""A run: a name for the folds of one recipe on one split."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cxrtool.errors import CxrError
from cxrtool.messages import warn
from cxrtool.models import weights
from cxrtool.stages.split import Split
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.workspace import Workspace


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    record: dict[str, Any]

    @classmethod
    def named(cls, workspace: Workspace, name: str) -> Run:
        """A finished run."""
        run = cls(workspace, workspace.names("runs").require(name))
        if not run.finished:
            raise CxrError(f"The run {name} is unfinished or damaged. Run its train command again, which resumes it.")
        if not run.former_name and run.dataset.is_replaced:
            warn(f"{name} was trained on an earlier {run.dataset.name}, whose images have changed since.")
        return run

    @classmethod
    def all(cls, workspace: Workspace) -> list[Run]:
        return [cls(workspace, record) for record in workspace.names("runs").all().values()]

    @property
    def name(self) -> str:
        return str(self.record["name"])

    @property
    def former_name(self) -> str:
        """The name that it gave up when it became outdated, if it has."""
        return str(self.record.get("was", ""))

    def rename(self, record: dict[str, Any]) -> None:
        """Its evaluations go first, so that an interruption leaves the run to be renamed again."""
        for each in Evaluation.all(self.workspace):
            if each.run.name == self.name:
                name = record["name"] + each.name.removeprefix(self.name)
                self.workspace.names("evaluations").rename(each.name, {**each.record, "name": name, "run": record})
        self.workspace.names("runs").rename(self.name, record)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.workspace, *self.record["dataset"])

    @cached_property
    def split(self) -> Split:
        return Split(self.workspace.entry("splits", self.record["split"]))

    @property
    def folds(self) -> list[Entry]:
        """In the order of the split's folds."""
        return [self.workspace.entry("folds", key) for key in self.record["folds"]]

    @property
    def backbones(self) -> list[Entry]:
        return [weights.entry(self.workspace, each) for each in self.record["recipe"]["backbones"]]

    @property
    def finished(self) -> bool:
        record = self.workspace.entry("datasets", self.dataset.key)
        return all(entry.exists() for entry in (*self.folds, self.split.entry, record))

    def entries(self) -> Iterator[Entry]:
        """All that it needs to report and predict."""
        yield from (*self.dataset.entries(), self.split.entry, *self.folds, *self.backbones)


@dataclass(frozen=True)
class Evaluation:
    """A run's scores on another dataset."""

    workspace: Workspace
    record: dict[str, Any]

    @classmethod
    def all(cls, workspace: Workspace) -> list[Evaluation]:
        return [cls(workspace, record) for record in workspace.names("evaluations").all().values()]

    @property
    def name(self) -> str:
        return str(self.record["name"])

    @cached_property
    def run(self) -> Run:
        return Run(self.workspace, self.record["run"])

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.workspace, *self.record["dataset"])

    @property
    def entry(self) -> Entry:
        return self.workspace.entry("scores", self.record["key"])

    def entries(self) -> Iterator[Entry]:
        yield from (*self.dataset.entries(), self.entry)
