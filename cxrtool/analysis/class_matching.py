"""Another dataset's classes or findings, matched by name to those of a run. Case and punctuation do not matter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cxrtool.analysis.options import Matching
from cxrtool.errors import UsageError
from cxrtool.messages import listing
from cxrtool.runs.run import Run
from cxrtool.sources import selection
from cxrtool.sources.findings import NO_FINDING
from cxrtool.sources.spelling import label_key
from cxrtool.sources.vocabulary import is_no_finding
from cxrtool.store.dataset import Dataset
from cxrtool.target import UNUSED, MultiLabel, SingleLabel, Target, target_of


@dataclass(frozen=True)
class Matched:
    target: Target
    map: dict[str, str]  # The target's class for each class of the dataset. NO_FINDING may stand on either side.
    labels: np.ndarray
    only_in_run: tuple[str, ...] = ()
    only_in_dataset: tuple[str, ...] = ()


def match(run: Run, dataset: Dataset, matching: Matching, only: Sequence[str]) -> Matched:
    target = run.split.target
    if matching.against_rest and target.is_multi_label:
        raise UsageError(f"--against-rest: {run.name} already scores each finding against all other images.")
    if matching.against_rest:
        target = SingleLabel.against_rest(selection.find_class(matching.against_rest, target.classes, "--against-rest"))
    # For a run with one class an image, having no finding is a class like any other.
    has_empty_class = dataset.record.is_multi_label and not target.is_multi_label
    names = [*dataset.classes, *[NO_FINDING] * has_empty_class]
    renamed = selection.rename(names, selection.parse_map(matching.map))
    chosen = [name for name in selection.find_classes(only or ["*"], names, "--classes") if name in renamed]
    found = {name: _same_as(renamed[name], target.classes) for name in chosen}
    if target.is_multi_label:
        return _findings(run, dataset, found, renamed)
    if has_empty_class and found.get(NO_FINDING) == "":
        found[NO_FINDING] = next(filter(is_no_finding, target.classes), "")
    unknown = [name for name, known_as in found.items() if not known_as]
    if matching.against_rest:
        if target.classes[0] not in found.values():
            raise UsageError(
                f"--against-rest {target.classes[0]}: {dataset.name} has {listing(chosen)}. "
                f'Say which of them it is, as in --map "{dataset.classes[0]}={target.classes[0]}".'
            )
        found, unknown = found | dict.fromkeys(unknown, target.classes[1]), []
    if unknown and (not has_empty_class or len(set(found.values()) - {""}) < 2):
        raise UsageError(
            f"{run.name} knows {listing(target.classes)}, but {dataset.name} has "
            f"{listing(renamed[name] for name in unknown)}. "
            f'Map each, as in --map "{unknown[0]}={target.classes[0]}", or leave it out with --classes. '
            f"To score one class against all others, add --against-rest {target.classes[0]}."
        )
    mapping = {name: known_as for name, known_as in found.items() if known_as}
    has, is_open = _marks(dataset, target, mapping)
    if matching.against_rest:
        has[:, 1] &= ~has[:, 0]
        is_open[:, 1] = False
    labels = np.where((has.sum(1) == 1) & ~(is_open & ~has).any(1), has.argmax(1), UNUSED)
    return Matched(target, mapping, labels, only_in_dataset=tuple(unknown))


def _same_as(name: str, classes: Sequence[str]) -> str:
    return name if name in classes else next((each for each in classes if label_key(each) == label_key(name)), "")


def _findings(run: Run, dataset: Dataset, found: dict[str, str], renamed: dict[str, str]) -> Matched:
    """Where the dataset has one class an image, a class that matches nothing is no proof that a finding is absent."""
    trained = run.split.target.classes
    mapping = {
        name: known_as or NO_FINDING for name, known_as in found.items() if known_as or is_no_finding(renamed[name])
    }
    target, unknown = (
        MultiLabel(tuple(name for name in trained if name in mapping.values())),
        found.keys() - mapping.keys(),
    )
    if not target.classes:
        raise UsageError(
            f"{run.name} knows {listing(trained)}, but {dataset.name} has {listing(found)}. "
            f'Say which are the same, as in --map "{dataset.classes[0]}={trained[0]}".'
        )
    has, is_open = _marks(dataset, target, mapping)
    if not dataset.record.is_multi_label:
        is_open[~np.isin(dataset.samples["label"], list(mapping))] = True
    labels = np.where(is_open & ~has, UNUSED, has).astype(np.int8)
    if not target.is_scorable(labels).any():
        raise UsageError(
            f"{dataset.name} has no images both with and without {listing(target.classes)}. "
            f"If one of its classes stands for none of these, say so, "
            f'as in --map "{min(unknown or found)}={NO_FINDING}".'
        )
    return Matched(
        target, mapping, labels, tuple(name for name in trained if name not in target.classes), tuple(sorted(unknown))
    )


def _marks(dataset: Dataset, target: Target, mapping: dict[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """For each image and each class of the target, whether it has it, and whether something mapped to it is ignored."""
    own = target_of(dataset)
    has, is_known = own.has(dataset.labels), own.is_known(dataset.labels)
    members = np.equal.outer([mapping.get(name, "") for name in dataset.classes], target.classes)
    marked = has @ members
    if own.is_multi_label and mapping.get(NO_FINDING) in target.classes:
        marked[is_known.all(1) & ~has.any(1), target.classes.index(mapping[NO_FINDING])] = True
    return marked, ~is_known @ members
