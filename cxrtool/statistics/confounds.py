"""Properties other than disease that tell the classes apart."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cxrtool.records import Record
from cxrtool.sources.tables.roles import is_origin, is_view
from cxrtool.store.dataset_record import Samples

_NOTABLE = 0.25


class Confound(Record, frozen=True):
    property: str
    distance: float  # The largest gap between two classes' distributions, from 0 (alike) to 1 (no overlap).
    classes: dict[str, str]  # Its usual value in each.


def confounds(
    samples: Samples, columns: Mapping[str, Sequence[str]], rows_of: Mapping[str, np.ndarray]
) -> list[Confound]:
    """Each property in which two classes differ notably. `rows_of` has each class's rows."""
    width, height = np.array(samples["width"]), np.array(samples["height"])
    properties = {
        "source": np.array(samples["source"]),
        "size": np.sqrt(width * height),
        "aspect ratio": width / height,
        "format": np.array(samples["format"]),
    }
    for name, column in columns.items():
        if is_origin(name) or is_view(name):
            properties[f"{name} (table)" if name in properties else name] = np.array(column)

    found = []
    for name, values in properties.items():
        by_class = {label: values[rows] for label, rows in rows_of.items() if len(rows)}
        distance = _distance(list(by_class.values()), np.unique(np.concatenate(list(by_class.values()))))
        if distance >= _NOTABLE:
            found.append(Confound(name, distance, {label: _usual(own) for label, own in by_class.items()}))
    return found


def _distance(classes: list[np.ndarray], levels: np.ndarray) -> float:
    """Kolmogorov-Smirnov for numbers and total variation for names, where it is more than chance."""
    shares = np.array([np.bincount(np.searchsorted(levels, own), minlength=len(levels)) / len(own) for own in classes])
    largest = 0.0
    for first in range(len(classes)):
        for second in range(first):
            gaps = shares[first] - shares[second]
            gap = np.abs(gaps.cumsum()).max() if levels.dtype.kind == "f" else np.abs(gaps).sum() / 2
            if gap > 1.63 * np.sqrt(1 / len(classes[first]) + 1 / len(classes[second])):  # The 1% critical value.
                largest = max(largest, float(gap))
    return largest


def _usual(values: np.ndarray) -> str:
    if values.dtype.kind == "f":
        low, middle, high = (
            f"{value:.2f}" if value < 20 else f"{value:.0f}" for value in np.percentile(values, [5, 50, 95])
        )
        return middle if low == high else f"{middle} ({low} to {high})"
    return ", ".join(
        f"{value or 'unknown'} {count / len(values):.0%}" for value, count in Counter(values.tolist()).most_common(3)
    )
