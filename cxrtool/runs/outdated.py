"""Results that later data or code has overtaken. They are kept, but give up their names."""

from collections.abc import Hashable, Iterator
from functools import cache

from msgspec.structs import replace

from cxrtool.errors import Damaged
from cxrtool.ingestion.decoding import digest_of
from cxrtool.messages import warn
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run, RunRecord
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of
from cxrtool.store.names import NamedRecord


def retire_corrected(dataset: Dataset) -> None:
    """Renames the runs and evaluations that rest on an earlier dataset of this name, which this one corrects."""
    workspace = dataset.workspace

    @cache
    def is_corrected(earlier: Dataset) -> bool:
        try:
            return earlier.name == dataset.name and earlier.key != dataset.key and _corrects(dataset, earlier)
        except Damaged:
            return True

    with workspace.lock("run-names"):
        for run in Run.all(workspace):
            if not run.record.was and is_corrected(run.dataset):
                retire_run(run, f"on an earlier {dataset.name}")
        for each in Evaluation.all(workspace):
            if not each.record.was and is_corrected(each.dataset):
                Evaluation.names(workspace).rename(each.name, _retired(each.record))


def retire_run(run: Run, how_trained: str) -> None:
    record = _retired(run.record)
    rename_run(run, record)
    warn(f"The run {run.name} was trained {how_trained}. It is now called {record.name}.")


def rename_run(run: Run, record: RunRecord) -> None:
    """Its evaluations go first, so that an interruption leaves the run to be renamed again."""
    for each in Evaluation.all(run.workspace):
        if each.run.name == run.name:
            name = record.name + each.name.removeprefix(run.name)
            Evaluation.names(run.workspace).rename(each.name, replace(each.record, name=name, run=record))
    Run.names(run.workspace).rename(run.name, record)


def _retired[Named: NamedRecord](record: Named) -> Named:
    return replace(record, name=f"{record.name}-outdated-{key_of(record)[:6]}", was=record.name)


def _corrects(later: Dataset, earlier: Dataset) -> bool:
    """Whether an image of both has another label or split now, or belongs with one that it was kept apart from."""
    row_of = {identity: row for row, identity in _identities(later)}
    now, then = later.samples, earlier.samples
    earlier_group: dict[int, int] = {}
    for old, identity in _identities(earlier):
        if (new := row_of.get(identity)) is None:
            continue
        if now["label"][new] != then["label"][old] or (now["split"][new] == "test") != (then["split"][old] == "test"):
            return True
        if "ignored" in now and "ignored" in then and now["ignored"][new] != then["ignored"][old]:
            return True
        if earlier_group.setdefault(now["group"][new], then["group"][old]) != then["group"][old]:
            return True
    return not earlier_group


def _identities(dataset: Dataset) -> Iterator[tuple[int, Hashable]]:
    """An image is known again by its path or, if it was moved to another class's folder, by its name or pixels."""
    names = [file.rpartition("/")[2] for file in dataset.samples["file"]]
    if len(set(names)) == len(names):
        yield from enumerate(names)
    yield from enumerate(zip(dataset.samples["source"], dataset.samples["file"]))
    yield from enumerate(digest_of(pixels) for shard in dataset.shards for pixels in dataset.shard_pixels(shard))
