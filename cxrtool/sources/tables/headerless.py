"""The roles of a list's columns, which only their values can show."""

import re
from collections.abc import Callable, Mapping, Sequence

from cxrtool.imaging.formats import is_image_name
from cxrtool.sources import vocabulary
from cxrtool.sources.tables.roles import MOST_CLASSES, SAMPLED_ROWS, Roles, Row, given_columns, is_class_like

_ID_LIKE = re.compile(r"[^\W\d_]+[-_ ]?\d+")


def from_values(
    table: str, columns: Sequence[str], rows: Sequence[Row], chosen: Mapping[str, str], is_file: Callable[[str], bool]
) -> Roles:
    """For a list without a header, whose columns are called 1, 2 and so on."""
    given = given_columns(table, columns, chosen)
    values = {column: {row[column] for row in rows} - {""} for column in columns if column not in given.values()}
    file = given.get("file") or max(
        values,
        key=lambda column: sum(is_image_name(row[column]) + is_file(row[column]) for row in rows[:SAMPLED_ROWS]),
        default=None,
    )
    values = {column: own for column, own in values.items() if own and column != file}
    split = next((column for column, own in values.items() if all(map(vocabulary.split_name, own))), None)
    values.pop(split or "", None)
    # An id such as "COVID 36" names no finding.
    wordy = {column: [value for value in own if not _ID_LIKE.fullmatch(value)] for column, own in values.items()}
    findings = [
        column
        for column, own in values.items()
        if is_class_like(own) and any(map(vocabulary.names_finding, wordy[column]))
    ]
    ids = [column for column, own in values.items() if column not in findings and all(map(_ID_LIKE.fullmatch, own))]

    if file == "2" and "1" in values and "3" in values and "1" not in findings:  # COVIDx: patient, file, label, source.
        labels, ids = findings if len(findings) == 1 else ["3"], ["1"]
    elif file == "1" and len(columns) == 6 and all(_ends_with_box(row) for row in rows[:SAMPLED_ROWS]):
        labels = ["2"]
    else:
        repeated = [column for column, own in values.items() if len(own) <= min(MOST_CLASSES, max(2, len(rows) / 2))]
        labels = findings or [column for column in repeated if column not in ids]
    label = given.get("label") if "label" in chosen or len(labels) != 1 else labels[0]
    patients = (
        [given["patient"]] if "patient" in given else [column for column in ids if column != label and len(ids) == 1]
    )
    unexplained = [column for column in values if column != label and column not in patients]
    return Roles(file, label, patients=patients, split=split, unexplained=unexplained)


def _ends_with_box(row: Row) -> bool:
    """COVIDx CT: file, class, and the corners of a box."""
    corners = list(row.values())[2:]
    if not all(map(str.isdecimal, corners)):
        return False
    left, top, right, bottom = map(int, corners)
    return left < right and top < bottom and max(right, bottom) > 1
