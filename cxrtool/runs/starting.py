"""Recording a run under its name, before any fold is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cxrtool.anatomy.kinds import Kind, in_words
from cxrtool.errors import UsageError
from cxrtool.messages import note_once, warn
from cxrtool.models.obtaining import obtain
from cxrtool.models.weights import Origin
from cxrtool.preprocessing.contents import are_frontal_x_rays, remember_kinds
from cxrtool.runs import outdated
from cxrtool.runs.job import Job
from cxrtool.runs.plan import Plan
from cxrtool.runs.run import Run, RunRecord
from cxrtool.splitting.making import make_split
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of
from cxrtool.store.workspace import Workspace


@dataclass(frozen=True)
class Started:
    run: Run
    jobs: list[Job]


def start(dataset: Dataset, plan: Plan, insist_on_name: bool = True) -> Started:
    """Make the split, get the weights, and record the run."""
    workspace = dataset.workspace
    kinds = remember_kinds(dataset)
    positive, chosen = plan.check_against(dataset), plan.chosen_for(dataset)
    recipe = chosen.recipe
    if recipe.spec.prefers_lungs and Kind.FRONTAL in kinds and not are_frontal_x_rays(kinds):
        warn(
            f"{dataset.name} holds {in_words(kinds)}, so {recipe.model} is set up as for CT, and not for the lungs. "
            "For a model that holds at another hospital, ingest the frontal X-rays alone, as with --where."
        )
    earlier = Run.origins_in(workspace)
    obtained = [obtain(each, file, workspace, earlier) for each, file in zip(recipe.backbones, chosen.weight_files)]
    recipe = recipe.with_backbones(each.backbone for each in obtained)
    if any(each.own_spec for each in recipe.backbones) and recipe.input.size > dataset.size:
        note_once(
            f"The backbone sees images of {recipe.input.size} pixels, but {dataset.name} holds them at {dataset.size}. "
            f"To keep their detail, ingest them with --size {recipe.input.size}."
        )
    if recipe.input.region != "whole" or recipe.input.zones or any(each.own_spec for each in recipe.backbones):
        workspace.raise_format()
    split = make_split(dataset, plan.splitting)
    jobs = plan.jobs(dataset, split, recipe)
    record = RunRecord(
        name=plan.name,
        dataset=dataset.reference,
        split=split.entry.key,
        recipe=recipe,
        seed=plan.options.seed,
        folds=tuple(job.key for job in jobs.each),
        positive=positive,
        versions=jobs.versions,
        kinds=kinds,
        weights=tuple(each.origin for each in obtained),
    )
    return Started(give_name(workspace, record, bool(plan.options.name), insist_on_name), jobs.each)


def give_name(workspace: Workspace, record: RunRecord, is_named: bool, insist: bool = True) -> Run:
    """`is_named` says that the user asked for the record's name. Without `insist`, one that is taken gets an ending."""
    names = Run.names(workspace)
    with workspace.lock("run-names"):
        _free_names(workspace, record, is_named)
        known = names.all()
        name = _name(record, known, is_named, insist)
        positive = record.positive or (known[name].positive if name in known else None)
        record = replace(record, name=name, positive=positive)
        if known.get(name) != record:
            names.put(record)
    return Run(workspace, record)


def _free_names(workspace: Workspace, record: RunRecord, is_named: bool) -> None:
    """A name goes to the run on today's data and code, and an outdated run may become current again."""
    runs = {run.name: run for run in Run.all(workspace)}
    holder = runs.get(record.name)
    if holder and holder.dataset.name == record.dataset.name and not holder.record.was:
        if is_named and holder.dataset.is_replaced:
            outdated.retire_run(holder, f"on an earlier {holder.dataset.name}")
        elif not holder.is_current:
            outdated.retire_run(holder, "by another version of cxrtool's methods")
        elif _have_changed(holder.record.weights, record.weights):
            outdated.retire_run(holder, "on weights that have changed since")
    for run in runs.values():
        if run.record.was and run.record.folds == record.folds and not Run.names(workspace).get(run.record.was):
            outdated.rename_run(run, replace(run.record, name=run.record.was, was=None))
            break


def _have_changed(earlier: Sequence[Origin], now: Sequence[Origin]) -> bool:
    return any(old.source == new.source and old.sha256 != new.sha256 for old in earlier for new in now)


def _name(record: RunRecord, known: Mapping[str, RunRecord], is_named: bool, insist: bool) -> str:
    same = [name for name, other in known.items() if other.folds == record.folds and not other.was]
    wanted = record.name
    if same and not is_named:
        return same[0]
    if wanted not in known or wanted in same:
        return wanted
    if is_named and insist:
        # A run on data that is gone could not be trained again.
        can_be_rebuilt = known[wanted].dataset == record.dataset
        way_out = f", or remove that run with: cxrtool clean {wanted}" if can_be_rebuilt else "."
        raise UsageError(f"--name {wanted}: a run with other settings or data has that name. Choose another{way_out}")
    choices = [f"{wanted}-{record.dataset.name}"] if known[wanted].dataset.name != record.dataset.name else []
    choices.append(f"{wanted}-{key_of(record.folds)[:6]}")
    return next(name for name in choices if name not in known or name in same)
