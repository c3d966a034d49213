"""From the user's choices to a run with its jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cxrtool import parallel
from cxrtool.errors import UsageError
from cxrtool.messages import listing
from cxrtool.models import weights
from cxrtool.models.recipe import Recipe, choose
from cxrtool.settings import show
from cxrtool.sources.selection import find_classes
from cxrtool.stages import outdated
from cxrtool.stages import split as splitting
from cxrtool.stages.job import Job
from cxrtool.stages.runs import Run
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of


@dataclass(frozen=True)
class Request:
    model: str = "multiscale"
    input: str | None = None
    modes: Sequence[str] = ()
    protocol: str = "grouped"
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    name: str | None = None
    positive: str | None = None
    classes: Sequence[str] = ()
    split: str | None = None
    folds: int | None = None
    holdout: float | None = None
    repeats: int = 1
    split_seed: int = 0


@dataclass(frozen=True)
class Plan:
    """A request that has passed every check that needs no data."""

    request: Request
    recipe: Recipe
    weight_files: Mapping[str, Path]
    design: splitting.Design

    @classmethod
    def checked(cls, request: Request) -> Plan:
        if request.seed < 0:
            raise UsageError(f"--seed {request.seed}: it must be at least 0.")
        recipe, files = choose(request.model, request.input, request.modes, request.protocol, request.settings)
        by = request.split or ("image" if recipe.protocol == "paper" else "grouped")
        design = splitting.Design(
            by, request.classes, request.folds, request.holdout, request.repeats, request.split_seed
        )
        return cls(request, recipe, files, design)

    @property
    def default_name(self) -> str:
        """The model, and whatever the user changed."""
        request, recipe = self.request, self.recipe
        parts = [recipe.plugin.function if recipe.plugin else recipe.model]
        if recipe.input.method.name != recipe.listed.input:
            parts.append(recipe.input.method.name.rpartition(":")[2])
        parts += ["modes", *map(str, recipe.input.modes)] if request.modes else []
        for key, value in request.settings.items():
            if key != "weights":
                parts += [show(value)] if key == "backbone" else [key.removeprefix("input."), show(value)]
        parts += ["paper"] if recipe.protocol == "paper" else []
        parts += [f"seed{request.seed}"] if request.seed else []
        return "-".join(parts).replace(",", "-").replace(" ", "")

    def check_against(self, dataset: Dataset) -> str | None:
        """The positive class, if one was named."""
        classes = splitting.check(dataset, self.design)
        if self.request.positive is None:
            return None
        named = find_classes([self.request.positive], classes, "--positive")
        if len(named) > 1:
            raise UsageError(f"--positive {self.request.positive}: choose one of {listing(named)}.")
        return named[0]

    def jobs(self, dataset: Dataset, split: splitting.Split) -> list[Job]:
        threads = max(1, parallel.cores() // len(split.folds))
        return [Job(dataset, split, self.recipe, self.request.seed, *place, threads) for place in split.folds]


@dataclass(frozen=True)
class Started:
    run: Run
    jobs: list[Job]


def start(dataset: Dataset, plan: Plan, insist_on_name: bool = True) -> Started:
    """Make the split, get the weights, and record the run under its name."""
    workspace = dataset.workspace
    positive = plan.check_against(dataset)
    split = splitting.make(dataset, plan.design)
    for backbone in plan.recipe.backbones:
        weights.obtain(workspace, backbone, plan.weight_files)
    jobs = plan.jobs(dataset, split)
    record: dict[str, Any] = {
        "dataset": [dataset.name, dataset.key],
        "split": split.entry.key,
        "recipe": plan.recipe.record(),
        "seed": plan.request.seed,
        "folds": [job.entry.key for job in jobs],
    }
    with workspace.lock("run-names"):
        _free_names(dataset, plan, record)
        known = workspace.names("runs").all()
        name = _name(plan, record, known, insist_on_name)
        record |= {"name": name, "positive": positive or known.get(name, {}).get("positive")}
        if known.get(name) != record:
            workspace.names("runs").put(record)
    return Started(Run(workspace, record), jobs)


def _free_names(dataset: Dataset, plan: Plan, record: dict[str, Any]) -> None:
    """A name that the user asks for goes to the run on today's data, and an outdated run may become current again."""
    runs = {run.name: run for run in Run.all(dataset.workspace)}
    holder = runs.get(plan.request.name or "")
    if holder and holder.dataset.name == dataset.name and not holder.former_name and holder.dataset.is_replaced:
        outdated.retire_run(holder)
    for run in runs.values():
        if run.former_name and run.record["folds"] == record["folds"] and run.former_name not in runs:
            restored = {key: value for key, value in run.record.items() if key != "was"}
            run.rename(restored | {"name": run.former_name})
            break


def _name(plan: Plan, record: dict[str, Any], known: dict[str, dict[str, Any]], insist: bool) -> str:
    same = [name for name, other in known.items() if other["folds"] == record["folds"] and "was" not in other]
    wanted = plan.request.name or None
    if wanted is None and same:
        return same[0]
    base = wanted or plan.default_name
    if base not in known or base in same:
        return base
    if wanted and insist:
        # A run on data that is gone could not be trained again.
        can_be_rebuilt = known[base]["dataset"] == record["dataset"]
        way_out = f", or remove that run with: cxrtool clean {wanted}" if can_be_rebuilt else "."
        raise UsageError(f"--name {wanted}: a run with other settings or data has that name. Choose another{way_out}")
    dataset = record["dataset"][0]
    choices = [f"{base}-{dataset}"] if known[base]["dataset"][0] != dataset else []
    return next(
        name for name in [*choices, f"{base}-{key_of(record['folds'])[:6]}"] if name not in known or name in same
    )
