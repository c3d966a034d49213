"""From the user's options to the jobs of a run."""

from dataclasses import dataclass, replace
from pathlib import Path

from cxrtool import parallel
from cxrtool.errors import UsageError
from cxrtool.models.obtaining import as_last_obtained
from cxrtool.preprocessing.contents import are_frontal_x_rays, kinds_in, require_no_ct
from cxrtool.runs.job import Job
from cxrtool.runs.options import RunOptions
from cxrtool.runs.run import Run
from cxrtool.settings import Settings, show
from cxrtool.sources.selection import find_class
from cxrtool.splitting.making import check_split
from cxrtool.splitting.options import SplitOptions
from cxrtool.splitting.split import Split
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of, stage_key, versions
from cxrtool.training.choosing import Chosen, choose
from cxrtool.training.recipe import Recipe


@dataclass(frozen=True)
class Jobs:
    each: list[Job]
    versions: dict[str, int]  # Those that their keys were made from.


@dataclass(frozen=True)
class Plan:
    """Options that have passed every check that needs no data."""

    options: RunOptions
    chosen: Chosen

    @classmethod
    def checked(cls, options: RunOptions) -> Plan:
        return cls(options, choose(options.recipe))

    @property
    def splitting(self) -> SplitOptions:
        given = self.options.splitting
        return replace(given, split="image") if self.chosen.recipe.protocol == "paper" and not given.split else given

    @property
    def name(self) -> str:
        """The user's, or else the model and whatever the user changed."""
        if self.options.name:
            return self.options.name
        given, recipe = self.options.recipe, self.chosen.recipe
        parts = [recipe.model.rpartition(":")[2]]
        if recipe.input.method != recipe.spec.input:
            parts.append(recipe.input.method.rpartition(":")[2])
        parts += [recipe.input.region] if given.region else []
        parts += ["modes", *map(str, recipe.input.modes)] if given.modes else []
        for key, value in given.settings.items():
            if key == "backbone":
                parts += [Path(each).name.replace(":", "_") for each in show(value).split(",")]
            elif key != "weights":
                parts += [key.removeprefix("input."), show(value)]
        parts += ["paper"] if recipe.protocol == "paper" else []
        parts += [f"seed{self.options.seed}"] if self.options.seed else []
        return "-".join(parts).replace(",", "-").replace(" ", "")

    def check_against(self, dataset: Dataset) -> str | None:
        """The positive class, if one was named."""
        target = check_split(dataset, self.splitting)
        if (region := self.chosen.recipe.input.region) != "whole":
            require_no_ct(dataset, kinds_in(dataset), f"--region {region}")
        positive = self.options.positive
        return None if positive is None else find_class(positive, target.classes, "--positive")

    def chosen_for(self, dataset: Dataset) -> Chosen:
        """What the user left open may depend on what the images are."""
        chosen, recipe, given = self.chosen, self.chosen.recipe, self.options.recipe
        spec, is_by_scan = recipe.spec, dataset.record.is_labelled_by_scan
        if recipe.is_frozen and recipe.frozen.head == "spots" and not is_by_scan:
            raise UsageError(f"head=spots is for labels of whole scans, which {dataset.name} does not have.")
        if not spec.prefers_lungs:
            return chosen
        if is_by_scan:
            is_open = len(recipe.backbones) == 1 and given.settings.keys().isdisjoint(("head", "pooling", "copies"))
            return self._with_defaults(spec.for_scans) if is_open or recipe.settings.get("head") == "spots" else chosen
        if not are_frontal_x_rays(kinds_in(dataset)):
            return self._with_defaults(spec.unless_x_rays)
        chosen = self._with_defaults(spec.for_findings) if dataset.record.is_multi_label else chosen
        return chosen if given.region else replace(chosen, recipe=chosen.recipe.on_the_lungs())

    def _with_defaults(self, defaults: Settings) -> Chosen:
        """They are of a head, so a model that is fine-tuned has no use for them."""
        given = self.options.recipe
        return choose(replace(given, set=defaults | given.set)) if self.chosen.recipe.is_frozen else self.chosen

    def expected_jobs(self, dataset: Dataset, split: Split) -> list[Job]:
        """Without a download: weights on Hugging Face are taken to be as the workspace last saw them."""
        recipe, earlier = self.chosen_for(dataset).recipe, Run.origins_in(dataset.workspace)
        recipe = recipe.with_backbones([as_last_obtained(each, earlier) for each in recipe.backbones])
        return self.jobs(dataset, split, recipe).each

    def jobs(self, dataset: Dataset, split: Split, recipe: Recipe) -> Jobs:
        seed = self.options.seed
        earlier = self._run_without_versions(dataset, split, recipe)
        made = (stage_key(recipe.stage, split.record.id, recipe, seed, place) for place in split.places)
        threads = max(1, parallel.cores() // len(split.places))
        jobs = [
            Job(key, dataset, split, recipe, self.chosen.code_files, seed, place, threads)
            for key, place in zip(earlier.record.folds if earlier else made, split.places)
        ]
        return Jobs(jobs, {} if earlier else versions(recipe.stage))

    def _run_without_versions(self, dataset: Dataset, split: Split, recipe: Recipe) -> Run | None:
        """Format 1 allows a run whose keys hold no versions of stages. It keeps its folds while they are current."""
        wanted = key_of(recipe, self.options.seed)
        for run in Run.all(dataset.workspace):
            is_candidate = (
                not run.record.versions and run.is_current and key_of(run.record.recipe, run.record.seed) == wanted
            )
            if is_candidate and run.split.entry.exists() and run.split.record.id == split.record.id:
                return run
        return None
