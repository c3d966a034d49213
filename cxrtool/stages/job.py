"""One fold of one run: the unit of work, on this machine or a cluster."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cxrtool.models.recipe import Recipe
from cxrtool.stages.features import Features
from cxrtool.stages.split import Split
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of
from cxrtool.store.workspace import Workspace


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    split: Split
    recipe: Recipe
    seed: int
    repeat: int
    fold: int
    threads: int  # Sums round differently on more threads, so a cluster must use as many as a local run would.

    @cached_property
    def entry(self) -> Entry:
        key = key_of(self.split.record["id"], self.recipe.record(), self.seed, self.repeat, self.fold)
        return self.dataset.workspace.entry("folds", key)

    @property
    def scratch(self) -> Path:
        return self.dataset.workspace.scratch(f"fold-{self.entry.key}")

    @property
    def features(self) -> list[Features]:
        """For each backbone in turn, those of the images and then of each altered copy."""
        recipe = self.recipe
        return [
            Features(self.dataset, recipe.input, backbone, recipe.settings["grid"], copy)
            for backbone in recipe.backbones
            for copy in range(self.views)
        ]

    @property
    def views(self) -> int:
        """An image and its altered copies."""
        return 1 + int(self.recipe.settings.get("copies", 0))

    @cached_property
    def _feature_paths(self) -> list[Path]:
        """Kept, as the progress bar asks often, and each shard's key costs a hash."""
        return [entry.path for features in self.features for entry in features.entries()]

    def report_progress(self, share: float) -> None:
        (self.scratch / "progress").write_text(str(share))

    def progress(self) -> float:
        """The share that is done, as any process on any node can see it."""
        if self.entry.path.exists():
            return 1.0
        if self.recipe.frozen:
            return 0.9 * sum(map(Path.exists, self._feature_paths)) / len(self._feature_paths)
        with suppress(OSError, ValueError):
            return 0.99 * float((self.scratch / "progress").read_text())
        return 0.0

    def describe(self) -> dict[str, Any]:
        return {
            "workspace": str(self.dataset.workspace.root),
            "dataset": [self.dataset.name, self.dataset.key],
            "split": self.split.entry.key,
            "recipe": self.recipe.record(),
            "trust": self.recipe.plugin_files,
            "numbers": [self.seed, self.repeat, self.fold, self.threads],
        }

    @classmethod
    def described(cls, description: dict[str, Any]) -> Job:
        workspace = Workspace.open(description["workspace"])
        return cls(
            Dataset(workspace, *description["dataset"]),
            Split(workspace.entry("splits", description["split"])),
            Recipe.from_record(description["recipe"], description["trust"]),
            *description["numbers"],
        )
