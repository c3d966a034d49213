"""What a study predicts. Its encoding, loss, sampling and metrics are here, so that all else serves any task."""

from collections.abc import Iterable

from cxrtool.store.dataset import Dataset
from cxrtool.store.dataset_record import UNUSED
from cxrtool.target.base import Target
from cxrtool.target.multi_label import MultiLabel
from cxrtool.target.single_label import SingleLabel

__all__ = ["UNUSED", "MultiLabel", "SingleLabel", "Target", "target_for", "target_of"]


def target_for(classes: Iterable[str], is_multi_label: bool) -> Target:
    return (MultiLabel if is_multi_label else SingleLabel)(tuple(classes))


def target_of(dataset: Dataset) -> Target:
    """With all its classes, as `dataset.labels` encodes them."""
    return target_for(dataset.classes, dataset.record.is_multi_label)
