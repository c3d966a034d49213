"""A dataset's near-duplicates, cached."""

import numpy as np

from cxrtool.messages import progress
from cxrtool.splitting import groups, near_duplicates
from cxrtool.splitting.near_duplicates import Pairs
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import stage_key


def within(dataset: Dataset) -> Pairs:
    def search() -> Pairs:
        with progress("Looking for near-duplicates", len(dataset)) as bar:
            return near_duplicates.within(_thumbnails(dataset), bar.update)

    return _entry(dataset).remember(search, Pairs)


def between(first: Dataset, second: Dataset) -> Pairs:
    def search() -> Pairs:
        with progress("Looking for shared images", len(first) + len(second)) as bar:
            return near_duplicates.between(_thumbnails(first), _thumbnails(second), bar.update)

    return _entry(first, second).remember(search, Pairs)


def groups_of(dataset: Dataset) -> np.ndarray:
    """A number for each image, shared by a patient's images and their near-duplicates."""
    same_patient = groups.sharing([group] for group in dataset.samples["group"])
    return groups.join(len(dataset), same_patient + [pair[:2] for pair in within(dataset)])


def _entry(*datasets: Dataset) -> Entry:
    pixels = [[shard.pixels for shard in dataset.shards] for dataset in datasets]
    return Entry(datasets[0].workspace, "duplicates", stage_key("duplicates", pixels))


def _thumbnails(dataset: Dataset) -> np.ndarray:
    return dataset.map_images(near_duplicates.thumbnail)
