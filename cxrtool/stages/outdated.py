"""Results whose dataset has since been given other labels or patients. They are kept, but give up their names."""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any

from cxrtool.errors import Damaged
from cxrtool.messages import warn
from cxrtool.stages.decoding import digest_of
from cxrtool.stages.runs import Evaluation, Run
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import key_of


def retire(dataset: Dataset) -> None:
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
            if not run.former_name and is_corrected(run.dataset):
                retire_run(run)
        for each in Evaluation.all(workspace):
            if "was" not in each.record and is_corrected(each.dataset):
                workspace.names("evaluations").rename(each.name, _retired(each.record))


def retire_run(run: Run) -> None:
    record = _retired(run.record)
    run.rename(record)
    warn(f"The run {run.name} was trained on an earlier {run.dataset.name}. It is now called {record['name']}.")


def _retired(record: dict[str, Any]) -> dict[str, Any]:
    return {**record, "name": f"{record['name']}-outdated-{key_of(record)[:6]}", "was": record["name"]}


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
