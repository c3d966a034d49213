"""What each column of a table is for."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cxrtool.errors import CxrError
from cxrtool.imaging.formats import is_image_name
from cxrtool.messages import listing
from cxrtool.options import split_list
from cxrtool.sources import vocabulary
from cxrtool.sources.spelling import label_key

type Row = dict[str, str]

# Patterns for a column's name, without case or punctuation. A later file rank counts only if no earlier one fits.
_NUMBERED = "(?:id|no|nr|num|number)"
_KEY = "(?:id|no|nr|num|number|uid|code|key|identifier)"
_PERSON = "(?:patient|patienten|paciente|paziente|pat|pt|subject|subj|participant|person|nhs)"
_CODED = "(?:anon|anonymi[sz]ed|deid|deidentified|pseudo|hashed)"
_FILE_RANKS = (
    "file|filename|filepath|path|image|imagename|imagefile|imagefilename|imagepath|imageindex|img|imgname|imgpath",
    f"(?:image|img|file){_NUMBERED}|dicomid|sopinstanceuid|sopuid",
)
_USUAL_NAMES = {
    "file": "|".join(_FILE_RANKS),
    "label": "label|labels|class|classname|classlabel|finding|findings|findinglabels|diagnosis|category|target",
    "patient": f"{_CODED}?(?:patient|subject|participant|pid|{_PERSON}{_KEY}|{_KEY}{_PERSON}){_CODED}?|.+patient{_KEY}"
    f"|(?:patient)?(?:mrn|medicalrecord{_NUMBERED}?(?:mrn)?){_NUMBERED}?",
    "case": f"case{_NUMBERED}?",
    "exam": f"(?:study|exam|series|scan)(?:{_NUMBERED}|uid|instanceuid)?|accession{_NUMBERED}?|acc{_NUMBERED}",
    "date": "(?:study|exam|scan|acquisition)?date",
    "alias": "patientname|hospital(?:no|number)",
    "id": "id|uid|name",
    "split": "split|set|subset|partition|datasplit|datasettype",
    "folder": "folder|directory|dir",
    "sex": "(?:patient)?(?:sex|gender)",
}
# Columns that are known not to hold the diagnosis.
_ORIGIN = re.compile(
    "(?:hospital|clinic|site|cent(?:er|re)|institution|source|scanner|batch|location|country)(?:id|name)?"
)
_DETAIL = re.compile(
    r"(?:patient)?(?:age|male|female)|view(?:position)?|projection|ap|pa|appa|frontal|lateral|frontallateral|modality"
    r"|.*date|year|manufacturer|format|size|width|height|url|doi|.*licen[cs]e|fold|train|val|test"
)
_FLAGS = {**dict.fromkeys(("0", "false", "no"), False), **dict.fromkeys(("1", "true", "yes", "x"), True)}
MOST_CLASSES = 20
SAMPLED_ROWS = 200


@dataclass(frozen=True)
class Roles:
    file: str | None = None
    label: str | None = None
    one_hot: Sequence[str] = ()  # In place of `label`: a column for each class or finding.
    verdict: str | None = None  # Beside `label`: whether the row's finding is present.
    patients: Sequence[str] = ()
    cases: Sequence[str] = ()  # Numbers of patients or of examinations; the name does not say which.
    exams: Sequence[str] = ()
    dates: Sequence[str] = ()
    aliases: Sequence[str] = ()  # Names and hospital numbers, which join images but are no sure ids.
    ids: Sequence[str] = ()  # Called only `id` or `name`.
    split: str | None = None
    folder: str | None = None
    sex: str | None = None
    unexplained: Sequence[str] = ()  # Any of these may hold the labels.


def named(columns: Sequence[str], name: str) -> list[str]:
    """The columns that the user's word means."""
    if name in columns:
        return [name] if name else []
    return [column for column in columns if name and column and vocabulary.plain(column) == vocabulary.plain(name)]


def known_names(cells: Sequence[str], chosen: Mapping[str, str]) -> int:
    """How many roles a row would give as a header."""
    usual = [pattern for pattern in _USUAL_NAMES.values() if _usual(cells, pattern)]
    own = [name for name in chosen.values() if not name.isdecimal() and named(cells, name)]
    return len(usual) + len(own)


def is_origin(column: str) -> bool:
    return bool(_ORIGIN.fullmatch(vocabulary.plain(column)))


def is_age(column: str) -> bool:
    return bool(re.fullmatch("(?:patients?)?age(?:(?:in)?(?:years|yrs|y))?", vocabulary.plain(column)))


def is_sex(column: str) -> bool:
    return bool(_usual([column], _USUAL_NAMES["sex"]))


def is_view(column: str) -> bool:
    return vocabulary.plain(column) in ("view", "viewposition", "projection", "appa", "frontallateral", "modality")


def is_some_id(column: str) -> bool:
    words = set(vocabulary.words(column))
    is_about_labels = vocabulary.names_grade(column) or vocabulary.names_finding(column) or words & {"rad", "reader"}
    return bool(words & {"id", "uid", "pseudonym"}) and not is_about_labels


def is_class_like(values: set[str]) -> bool:
    return 2 <= len({label_key(value) for value in values}) <= MOST_CLASSES


def from_header(
    table: str, header: Sequence[str], rows: Sequence[Row], chosen: Mapping[str, str], is_file: Callable[[str], bool]
) -> Roles:
    """`chosen` maps a role to the column that the user named for it. An empty name means that none has the role."""
    given = given_columns(table, header, chosen)
    free = [column for column in header if column and column not in given.values()]

    def usual(role: str) -> list[str]:
        return _usual(free, _USUAL_NAMES[role])

    file = given.get("file") or _file_column(table, free, rows, is_file)
    labels = [column for column in usual("label") if _may_be_labels([row[column] for row in rows])]
    label = given.get("label") if "label" in chosen else _only(table, "label", labels)
    split = _split_column(free, usual("split"), rows)
    explained = {file, label, split, *(column for role in _USUAL_NAMES if role != "label" for column in usual(role))}
    unexplained = [
        column
        for column in free
        if column not in explained and not is_origin(column) and not _DETAIL.fullmatch(vocabulary.plain(column))
    ]
    about_files = [row for row in rows if file and is_image_name(row[file])]  # Not totals or units.
    if "label" in chosen:
        listed = [named(free, name) for name in split_list([chosen["label"]])]
        one_hot = [found[0] for found in listed] if not label and all(listed) else []
    else:
        one_hot = [] if label else _one_hot(unexplained, about_files or rows)
    return Roles(
        file,
        label,
        one_hot=one_hot,
        patients=[given["patient"], *usual("patient")] if "patient" in given else usual("patient"),
        cases=usual("case"),
        exams=usual("exam"),
        dates=usual("date"),
        aliases=usual("alias"),
        ids=[column for column in usual("id") if column != file],
        split=split,
        folder=next(iter(usual("folder")), None),
        sex=next(iter(usual("sex")), None),
        unexplained=unexplained,
    )


def _usual(columns: Sequence[str], pattern: str) -> list[str]:
    return [column for column in columns if re.fullmatch(pattern, vocabulary.plain(column))]


def given_columns(table: str, header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Those of the user's columns that this table has."""
    found = {role: [each for each in header if name and each in named(header, name)] for role, name in chosen.items()}
    return {role: column for role, columns in found.items() if (column := _only(table, role, columns))}


def _only(table: str, role: str, found: Sequence[str]) -> str | None:
    if len(found) > 1:
        way_out = f"Choose one with --{role}-column." if len(set(found)) > 1 else "Rename one of them."
        raise CxrError(f"{table} has several columns that may be the {role}: {listing(found)}. {way_out}")
    return found[0] if found else None


def _file_column(table: str, columns: Sequence[str], rows: Sequence[Row], is_file: Callable[[str], bool]) -> str | None:
    sample = rows[:: len(rows) // SAMPLED_ROWS + 1]
    by_name = [found for rank in _FILE_RANKS if (found := _usual(columns, rank))]
    by_content = [
        column for column in columns if any(is_image_name(row[column]) and is_file(row[column]) for row in sample)
    ]
    for found in (*by_name, by_content):
        if fitting := [column for column in found if any(is_file(row[column]) for row in sample)]:
            return _only(table, "file", fitting)
    return _only(table, "file", by_name[0]) if by_name else None


def _one_hot(columns: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """Columns of which each row marks one. Blanks beside zeros, or -1, mean findings that are judged one by one."""
    stray_rows = max(1, len(rows) // 10)
    with_zeros = [column for column in columns if sum(flag(row[column]) is None for row in rows) <= stray_rows]
    with_blanks = [column for column in columns if all(flag(row[column]) or not row[column] for row in rows)]
    mixed = [column for column in columns if column in with_zeros or (column in with_blanks and len(with_zeros) > 1)]
    for flags in (mixed, with_zeros, with_blanks):
        unclear = sum(len(marked(row, flags)) != 1 for row in rows) if len(flags) > 1 else len(rows)
        if unclear <= stray_rows and 2 * unclear < len(rows):
            return flags
    return []


def marked(row: Row, flags: Sequence[str]) -> list[str]:
    """The one-hot columns that a row marks; none if any of its cells is unclear."""
    if any(row[column] and flag(row[column]) is None for column in flags):
        return []
    return [column for column in flags if flag(row[column])]


def flag(text: str) -> bool | None:
    return _FLAGS.get(label_key(text))


def _may_be_labels(cells: Sequence[str]) -> bool:
    """A column called `category` may hold the split, and one called `label` the corners of boxes."""
    values = set(filter(None, cells))
    boxes = [
        value for value in values if len(re.findall(r"\d[\d.]*", value)) >= 4 and "|" not in value and " " in value
    ]
    return not values or not (all(map(vocabulary.split_name, values)) or 2 * len(boxes) > len(values))


def _split_column(columns: Sequence[str], usual: Sequence[str], rows: Sequence[Row]) -> str | None:
    """One that speaks of training or testing, whatever it is called; or else one with a usual name."""
    for column in (*usual, *columns):
        values = {row[column] for row in rows} - {""}
        marks = [value for value in values if vocabulary.split_name(value)] if len(values) <= MOST_CLASSES else []
        if marks and (column in usual or "fold" in vocabulary.words(column) or 2 * len(marks) > len(values)):
            return column
    return next(iter(usual), None)
