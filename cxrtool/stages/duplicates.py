"""A dataset's near-duplicates, cached."""

import numpy as np

from cxrtool.evaluation import duplicates, groups
from cxrtool.messages import progress
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of


def entry(*datasets: Dataset) -> Entry:
    pixels = [[shard["pixels"] for shard in dataset.shards] for dataset in datasets]
    return datasets[0].workspace.entry("duplicates", key_of(duplicates.VERSION, pixels))


def within(dataset: Dataset) -> duplicates.Pairs:
    def search() -> duplicates.Pairs:
        with progress("Looking for near-duplicates", len(dataset)) as bar:
            return duplicates.within(_thumbnails(dataset), bar.update)

    return list(map(tuple, entry(dataset).remember(search)))


def between(first: Dataset, second: Dataset) -> duplicates.Pairs:
    def search() -> duplicates.Pairs:
        with progress("Looking for shared images", len(first) + len(second)) as bar:
            return duplicates.between(_thumbnails(first), _thumbnails(second), bar.update)

    return list(map(tuple, entry(first, second).remember(search)))


def groups_of(dataset: Dataset) -> np.ndarray:
    """A number for each image, shared by a patient's images and their near-duplicates."""
    same_patient = groups.sharing([group] for group in dataset.samples["group"])
    return groups.join(len(dataset), same_patient + [pair[:2] for pair in within(dataset)])


def _thumbnails(dataset: Dataset) -> np.ndarray:
    return dataset.map_images(duplicates.thumbnail)
