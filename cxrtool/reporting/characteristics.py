"""What is known of each image besides its label: its hospital, its view, and its patient's sex and age."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cxrtool.sources import vocabulary
from cxrtool.sources.tables.roles import is_age, is_origin, is_sex, is_view
from cxrtool.store.dataset import Dataset

UNKNOWN = "unknown"
_NUMBER = re.compile(r"(\d+(?:[.,]\d+)?)\+? ?([ymwd]?)[a-z]*", re.IGNORECASE)  # DICOM writes ages as 058Y or 006M.
_YEARS = {"": 1, "y": 1, "m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}
_MOST_LEVELS, _MOST_OTHER_LEVELS = 40, 12


@dataclass(frozen=True)
class Characteristic:
    title: str
    levels: np.ndarray  # For every image of the dataset.
    numbers: np.ndarray | None = None  # Where the levels are ranges of a number.
    is_of_patient: bool = False
    is_usual: bool = True  # One that reviewers ask for, as against any other column of the table.


def characteristics(dataset: Dataset, rows: np.ndarray) -> Iterator[Characteristic]:
    """Ranges and common levels are decided on the rows."""
    if len(set(dataset.samples["source"])) > 1:
        yield Characteristic("Source", _levels(np.array(dataset.samples["source"]), rows, _MOST_LEVELS))
    columns = {name: np.array(values) for name, values in dataset.columns.items() if any(values)}
    if any(sexes := dataset.samples.get("sex", [])) and not any(map(is_sex, columns)):
        columns["sex"] = np.array(sexes)
    found = filter(None, (_of_column(name, values, rows) for name, values in columns.items()))
    yield from sorted(found, key=lambda each: not each.is_usual)


def in_order(levels: np.ndarray) -> list[str]:
    """Ranges by their numbers, others by name, and the unknown last."""

    def place(level: str) -> tuple[bool, float, str]:
        number = re.match(r"\d+\.?\d*", level)
        return level == UNKNOWN, float(number[0]) if number else np.inf, level

    return sorted(set(levels.tolist()), key=place)


def _of_column(name: str, values: np.ndarray, rows: np.ndarray) -> Characteristic | None:
    title = name[:1].upper() + name[1:]
    if is_sex(name):
        sexes = [{"M": "male", "F": "female"}.get(vocabulary.sex_of(value), value) for value in values.tolist()]
        return Characteristic("Sex", _levels(np.array(sexes), rows, _MOST_LEVELS), is_of_patient=True)
    if is_origin(name) or is_view(name):
        return Characteristic(title, _levels(values, rows, _MOST_LEVELS))
    numbers = np.array([_number(value) for value in values.tolist()])
    is_numeric = np.isfinite(numbers[rows]).sum() > 0.8 * (values[rows] != "").sum()
    if is_age(name):
        levels = _quarters(numbers, rows) if is_numeric else _levels(values, rows, _MOST_LEVELS)
        return Characteristic("Age", levels, numbers if is_numeric else None, is_of_patient=True)
    counts = Counter(values[rows].tolist())
    if is_numeric and len(counts) > _MOST_OTHER_LEVELS:
        return Characteristic(title, _quarters(numbers, rows), numbers, is_usual=False)
    common = sum(number for value, number in counts.most_common(_MOST_OTHER_LEVELS - 1) if value)
    if len(counts) < 2 or (len(counts) > _MOST_OTHER_LEVELS and common < len(rows) / 2):
        return None
    return Characteristic(title, _levels(values, rows, _MOST_OTHER_LEVELS), is_usual=False)


def _number(text: str) -> float:
    found = _NUMBER.fullmatch(text)
    return float(found[1].replace(",", ".")) * _YEARS[found[2].lower()] if found else np.nan


def _levels(values: np.ndarray, rows: np.ndarray, most: int) -> np.ndarray:
    counts = Counter(values[rows].tolist())
    if len(counts) > most:
        common = ["", *(value for value, _ in counts.most_common(most - 1))]
        values = np.where(np.isin(values, common), values, f"all {len(counts.keys() - common):,} others")
    return np.where(values == "", UNKNOWN, values)


def _quarters(numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    edges = np.unique(np.nanquantile(numbers[rows], [0, 0.25, 0.5, 0.75], method="lower"))
    names = [f"{low:.4g} to under {high:.4g}" for low, high in zip(edges, edges[1:])] + [f"{edges[-1]:.4g} and over"]  # noqa: RUF007
    return np.where(np.isnan(numbers), UNKNOWN, np.array(names)[np.searchsorted(edges[1:], numbers, "right")])
