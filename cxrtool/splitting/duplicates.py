"""A dataset's near-duplicates, cached."""

import numpy as np

from cxrtool.messages import progress
from cxrtool.splitting import groups, near_duplicates
from cxrtool.splitting.near_duplicates import Pairs
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import stage_key

_PROBES_A_SCAN = 8


def within(dataset: Dataset) -> Pairs:
    """Neighbouring slices of one scan are alike by nature, and are not listed."""

    def search() -> Pairs:
        probes, scans = _probes(dataset), dataset.scans
        with progress("Looking for near-duplicates", len(probes)) as bar:
            found = near_duplicates.within(_thumbnails(dataset), bar.update, probes)
        return [pair for pair in found if scans[pair[0]] != scans[pair[1]]]

    return _entry(dataset).remember(search, Pairs)


def between(first: Dataset, second: Dataset) -> Pairs:
    def search() -> Pairs:
        probes = _probes(first), _probes(second)
        with progress("Looking for shared images", sum(map(len, probes))) as bar:
            return near_duplicates.between(_thumbnails(first), _thumbnails(second), bar.update, probes)

    return _entry(first, second).remember(search, Pairs)


def groups_of(dataset: Dataset) -> np.ndarray:
    """A number for each image, shared by a patient's images and their near-duplicates."""
    same_patient = groups.sharing([group] for group in dataset.samples["group"])
    return groups.join(len(dataset), same_patient + [pair[:2] for pair in within(dataset)])


def _entry(*datasets: Dataset) -> Entry:
    pixels = [[shard.pixels for shard in dataset.shards] for dataset in datasets]
    scans = [dataset.scans.tolist() for dataset in datasets if dataset.record.scans]
    return Entry(datasets[0].workspace, "duplicates", stage_key("duplicates", pixels, *scans))


def _probes(dataset: Dataset) -> np.ndarray:
    """Every image, or a few slices of each scan. Its ends are left alone: air and a table look alike in everyone."""
    if not dataset.record.scans:
        return np.arange(len(dataset))
    places = np.linspace(0.15, 0.85, _PROBES_A_SCAN)
    return np.unique([own[(places * len(own)).astype(int)] for own in groups.members(dataset.scans)])


def _thumbnails(dataset: Dataset) -> np.ndarray:
    return dataset.map_images(near_duplicates.thumbnail)
