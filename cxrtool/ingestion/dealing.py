"""The pictures that a dataset keeps, and the shard that each goes to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cxrtool.ingestion import samples
from cxrtool.ingestion.decoding import Facts
from cxrtool.ingestion.options import IngestOptions
from cxrtool.ingestion.scans import Scan
from cxrtool.sources.found import Survey
from cxrtool.store.shards import SHARD_IMAGES

type Hand = tuple[list[int], bool]  # A shard's pictures, and whether it is balanced.


@dataclass(frozen=True)
class Dealt:
    classes: list[str]
    scans: list[Scan]  # Also those beyond the limit for a class.
    hands: list[Hand]
    has_scans: bool
    is_labelled_by_scan: bool

    @cached_property
    def order(self) -> list[int]:
        """The picture in each row of the dataset."""
        return [index for indices, _ in self.hands for index in indices]


def deal(found: Survey, facts: Sequence[Facts], gathered: Sequence[Scan], options: IngestOptions) -> Dealt:
    is_multi_label = options.choices.multi_label
    scans = samples.distinct(found, facts, gathered, is_multi_label)
    labels = [{found.candidates[index].labels[0] for index in scan.slices} for scan in scans]
    classes = samples.require_classes(set().union(*labels), found, is_multi_label)
    by_class, has_scans = _by_class(found, scans, is_multi_label), any(len(scan.slices) > 1 for scan in scans)
    if found.assumes_folders and not is_multi_label:
        samples.check_against_headers(by_class, facts)
    most = min(map(len, by_class.values())) if options.per_class == "min" else int(options.per_class or len(facts))
    hands = _hands({label: own[:most] for label, own in by_class.items()}, not is_multi_label and not has_scans)
    return Dealt(classes, scans, hands, has_scans, has_scans and all(len(own) == 1 for own in labels))


def _by_class(found: Survey, scans: Sequence[Scan], is_multi_label: bool) -> dict[str, list[Scan]]:
    """A scan goes by its first slice, and images with findings all go together."""
    by_class = defaultdict(list)
    for scan in scans:
        by_class["" if is_multi_label else found.candidates[scan.slices[0]].labels[0]].append(scan)
    return dict(sorted(by_class.items()))


def _hands(by_class: Mapping[str, list[Scan]], can_balance: bool) -> list[Hand]:
    """Classes take turns until the smallest runs out."""
    fewest = min(map(len, by_class.values()))
    balanced = [index for turn in zip(*by_class.values()) for scan in turn for index in scan.slices]
    surplus = [index for own in by_class.values() for scan in own[fewest:] for index in scan.slices]
    step = max(1, SHARD_IMAGES // len(by_class)) * len(by_class)
    return [
        (indices[start : start + step], can_balance and indices is balanced)
        for indices in (balanced, surplus)
        for start in range(0, len(indices), step)
    ]
