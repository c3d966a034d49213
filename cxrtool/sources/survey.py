"""Every image's label and patient, from its folders or a table, before any pixel is decoded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cxrtool.errors import CxrError, UnreadableImage, UsageError
from cxrtool.messages import listing
from cxrtool.sources import layout, patients, selection
from cxrtool.sources.files import File
from cxrtool.sources.matching import FileIndex
from cxrtool.sources.source import Source
from cxrtool.sources.table import NoFileColumn, Table, read_table

Row = tuple[Table, dict[str, str]]

# Each kind of exclusion, as it reads after "left out 3".
LEFT_OUT = {
    "unreadable": "as unreadable",
    "conflicting labels": "with conflicting labels",
    "blank label": "with a blank label",
    "no row": "without a row in the table",
    "no file": "of the table's rows without a file",
    "no class": "outside the class folders",
    "duplicate": "identical to another image",
    "mask": "as masks",
}


@dataclass(frozen=True)
class Choices:
    labels: Sequence[str] = ()
    file_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
    where: Sequence[str] = ()
    map: Sequence[str] = ()
    classes: Sequence[str] = ()
    patient_pattern: str | None = None

    @property
    def columns(self) -> dict[str, str]:
        named = {"file": self.file_column, "label": self.label_column, "patient": self.patient_column}
        return {role: column for role, column in named.items() if column}


@dataclass(slots=True)
class Candidate:
    source: str
    file: File
    labels: list[str]  # As found. Exactly one once the survey is done.
    patients: list[tuple[str, str]]  # Each is a scope, within which ids are comparable, and an id.
    split: str
    columns: dict[str, str]


@dataclass
class Survey:
    candidates: list[Candidate] = field(default_factory=list)
    left_out: list[dict[str, str]] = field(default_factory=list)
    label_map: list[dict[str, str | int | None]] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    rows: int = 0
    filtered_rows: int = 0

    def leave_out(self, source: str, file: str, kind: str, reason: str) -> None:
        self.left_out.append({"source": source, "file": file, "kind": kind, "reason": reason})


def survey(sources: Sequence[Source], choices: Choices) -> Survey:
    found = Survey()
    by_folder = {
        source.name: layout.folder_classes((file.path for file in source.images), source.name) for source in sources
    }
    parts = list(_with_tables(sources, choices, by_folder))
    tables = [table for _, own, _ in parts for table in own]
    found.tables = [table.name for table in tables]
    keep = selection.row_filter(choices.where, tables)

    for members, own, labelling in parts:
        rows, unmatched = _match_rows(members, own)
        if labelling and not rows:
            raise CxrError(
                f"No row of {listing(table.name for table in own)} names an image in "
                f"{listing(each.name for each in members)}, "
                f"whose files are like {members[0].images[0].path}. Check --labels and --file-column."
            )
        for table, row in unmatched:
            if keep(table, row):
                found.leave_out(
                    table.name, table.value(row, "file") or listing(row.values()), "no file", "the row has no file"
                )
        scope = members[0].name if len(members) == 1 else own[0].name
        for source in members:
            in_table = labelling and any(f"{source.name}/{file.path}" in rows for file in source.images)
            for file in source.masks:
                found.leave_out(source.name, file.path, "mask", "it is a mask")
            for file in source.images:
                all_rows = rows.get(f"{source.name}/{file.path}", [])
                kept = [(table, row) for table, row in all_rows if keep(table, row)]
                found.rows += len(kept)
                found.filtered_rows += len(all_rows) - len(kept)
                folder = by_folder[source.name].get(file.path)
                if in_table and not all_rows:
                    found.leave_out(source.name, file.path, "no row", "the table has no row for it")
                elif not in_table and folder is None:
                    found.leave_out(source.name, file.path, "no class", "it is outside the class folders")
                elif kept or not all_rows:
                    found.candidates.append(_candidate(source.name, file, kept, folder, in_table, scope))

    _apply_pattern(found, choices.patient_pattern)
    _settle_labels(found, choices)
    return found


def _with_tables(
    sources: Sequence[Source], choices: Choices, by_folder: dict[str, dict[str, str]]
) -> Iterator[tuple[Sequence[Source], list[Table], bool]]:
    """Sources with the tables that describe them, and whether those tables decide what is a sample."""
    if choices.labels and len(choices.labels) != len(sources):
        yield sources, [_named_table(name, sources, choices) for name in choices.labels], True
    elif choices.labels:
        for source, name in zip(sources, choices.labels):
            yield [source], [_named_table(name, [source], choices)], True
    else:
        for source in sources:
            has_classes = len(set(by_folder[source.name].values())) > 1
            needs_labels = not has_classes or bool(choices.label_column)
            own = _own_tables(source, choices, needs_labels)
            if choices.columns and not own and len(sources) == 1:
                raise UsageError(f"{source.name} holds no label table with those columns. Name one with --labels.")
            yield [source], own, bool(own) and (needs_labels or bool(choices.where))


def _named_table(name: str, sources: Sequence[Source], choices: Choices) -> Table:
    if Path(name).is_file():
        return read_table(name, Path(name).read_bytes(), choices.columns)
    inside = [file for source in sources for file in source.others if f"/{file.path}".endswith(f"/{name}")]
    if not inside:
        raise CxrError(f"--labels {name}: there is no such file, on disk or inside the sources.")
    return read_table(name, min(inside, key=lambda file: len(file.path)).read(), choices.columns)


def _own_tables(source: Source, choices: Choices, needs_labels: bool) -> list[Table]:
    """Tables inside a source. Beside class folders they still give patients, which it would be a leak to ignore."""
    tables = []
    for file in source.tables:
        try:
            table = read_table(f"{source.name}/{file.path}", file.read(), choices.columns)
        except NoFileColumn, UnreadableImage:
            continue
        if "label" in table.roles if needs_labels else "patient" in table.roles or choices.where:
            tables.append(table)
    if needs_labels and len(tables) > 1:
        names = listing(table.name.removeprefix(f"{source.name}/") for table in tables)
        raise CxrError(f"{source.name} holds several label tables: {names}. Choose with --labels.")
    return tables


def _match_rows(sources: Sequence[Source], tables: Sequence[Table]) -> tuple[dict[str, list[Row]], list[Row]]:
    """The rows of each file, and the rows that have none."""
    files = {f"{source.name}/{file.path}": file for source in sources for file in source.images if tables}
    index = FileIndex(files)
    rows: dict[str, list[Row]] = defaultdict(list)
    unmatched = []
    for table in tables:
        for row in table.rows:
            name = table.value(row, "file")
            paths = index.find(name, row.values()) if name else []
            if len(paths) > 1 and len({files[path].read() for path in paths}) > 1:
                raise CxrError(
                    f"{table.name}: {name} may be any of {listing(paths)}. Put the folder in the table's names."
                )
            for path in paths:
                rows[path].append((table, row))
            if not paths:
                unmatched.append((table, row))
    for path, claims in rows.items():
        # When one row spells a file's name out, a row with another extension means a file that is missing.
        names = [table.value(row, "file").replace("\\", "/").rpartition("/")[2] for table, row in claims]
        own = path.rpartition("/")[2]
        if own in names:
            same = [own.casefold().startswith(name.casefold()) for name in names]
            unmatched += [claim for claim, fits in zip(claims, same) if not fits]
            claims[:] = [claim for claim, fits in zip(claims, same) if fits]
    return rows, unmatched


def _candidate(source: str, file: File, rows: list[Row], folder: str | None, in_table: bool, scope: str) -> Candidate:
    labels = [table.value(row, "label") for table, row in rows if in_table and "label" in table.roles] or [folder or ""]
    ids = [table.value(row, "patient") for table, row in rows]
    splits = [layout.split_name(table.value(row, "split")) for table, row in rows]
    return Candidate(
        source,
        file,
        list(dict.fromkeys(filter(None, labels))),
        [(scope, patient) for patient in dict.fromkeys(ids) if patient],
        next(filter(None, splits), layout.split_of(file.path) or layout.split_name(source)),
        rows[0][0].extras(rows[0][1]) if rows else {},
    )


def _apply_pattern(found: Survey, pattern: str | None) -> None:
    if pattern is None:
        return
    compiled = patients.compile_pattern(pattern)
    ids = [patients.pattern_id(compiled, candidate.file.path) for candidate in found.candidates]
    if found.candidates and not any(ids):
        raise UsageError(f"--patient-pattern {pattern}: it matches no file, such as {found.candidates[0].file.path}.")
    for candidate, patient in zip(found.candidates, ids):
        if patient:
            candidate.patients.insert(0, (candidate.source, patient))


def _settle_labels(found: Survey, choices: Choices) -> None:
    counts = Counter(label for candidate in found.candidates for label in candidate.labels)
    renamed = selection.rename(sorted(counts), selection.parse_map(choices.map))
    # Labels that differ only in case or spacing are one class, under its commonest spelling.
    spelling: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        renamed[label] = spelling.setdefault(" ".join(renamed[label].casefold().split()), renamed[label])
    classes = sorted(set(renamed.values()))
    wanted = selection.find_classes(choices.classes, classes, "--classes") if choices.classes else classes
    found.label_map = [
        {"label": label, "files": counts[label], "class": renamed[label] if renamed[label] in wanted else None}
        for label in sorted(counts)
    ]

    candidates, found.candidates = found.candidates, []
    for candidate in candidates:
        candidate.labels = sorted({renamed[label] for label in candidate.labels})
        if not candidate.labels:
            found.leave_out(candidate.source, candidate.file.path, "blank label", "its label is blank")
        elif len(candidate.labels) > 1:
            reason = f"its rows give different labels: {listing(candidate.labels)}"
            found.leave_out(candidate.source, candidate.file.path, "conflicting labels", reason)
        elif candidate.labels[0] in wanted:
            found.candidates.append(candidate)
