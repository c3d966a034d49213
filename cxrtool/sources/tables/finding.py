"""The tables that describe each source: those that the user named, and those that lie inside it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cxrtool.errors import CxrError, UnreadableImage, UsageError
from cxrtool.imaging import formats
from cxrtool.messages import listing, warn
from cxrtool.sources.archives import Lister
from cxrtool.sources.choices import Choices
from cxrtool.sources.files import File, archive_stem, clean_name, file_on_disk
from cxrtool.sources.source import Source, search_path
from cxrtool.sources.tables import grids
from cxrtool.sources.tables.finding_cells import with_finding_columns
from cxrtool.sources.tables.matching import Joined, Matcher, join_through
from cxrtool.sources.tables.reading import NoTable, read_tables
from cxrtool.sources.tables.table import Table

_IMAGE_SUFFIX = re.compile("|".join(map(re.escape, formats.SUFFIXES)).encode(), re.IGNORECASE)


@dataclass
class Tables:
    """Those of one source."""

    named: list[Joined] = field(default_factory=list)
    found: list[Joined] = field(default_factory=list)
    unrelated: list[Table] = field(default_factory=list)  # No row of these is about any of its images.

    @property
    def all(self) -> list[Joined]:
        return [*self.named, *self.found]


@dataclass(frozen=True)
class _Named:
    name: str
    data: bytes
    home: tuple[str, ...]


def find_tables(sources: Sequence[Source], choices: Choices) -> dict[Source, Tables]:
    if len(choices.labels) in (0, len(sources)):
        parts = [([source], choices.labels[at : at + 1]) for at, source in enumerate(sources)]
    else:
        parts = [(list(sources), choices.labels)]
    tables: dict[Source, Tables] = {}
    for members, names in parts:
        tables |= _describe(members, [_locate(name, members) for name in names], choices)
    if not choices.labels:
        found = [each.table for own in tables.values() for each in own.found]
        _require_columns(found or [table for own in tables.values() for table in own.unrelated], choices)
    return tables


def no_row_fits(table: Table, example: str) -> str:
    return (
        f"No row of {table.name} is about any of the images, whose paths are like {example}. "
        f"{table.describe_columns()} Name the column of files with --file-column, or of patients with --patient-column."
    )


def _describe(sources: Sequence[Source], files: Sequence[_Named], choices: Choices) -> dict[Source, Tables]:
    """For sources that share their named tables."""
    patient_of = partial(search_path, choices.patient_pattern) if choices.patient_pattern else None
    together = Matcher([image for source in sources for image in source.images], patient_of)
    chosen = choices.columns | ({"label": ""} if choices.labels_in_paths else {})
    sheets = {file: _tables_in(file.name, file.data, chosen, together, choices) for file in files}
    if files:
        _require_columns([table for own in sheets.values() for table in own], choices)
    named = {file: [together.join(table, file.home) for table in own] for file, own in sheets.items()}
    used = {file.data for file in files}
    inside = {
        source: list(
            _inside(source, together if len(sources) == 1 else Matcher(source.images, patient_of), choices, used)
        )
        for source in sources
    }

    # A table of patients may reach the images only by way of a table of files.
    direct = [each for own in (*named.values(), *inside.values()) for each in own if each.rows]
    every_named = []
    for own in named.values():
        if not (reaching := [joined for each in own if (joined := join_through(each, direct)).rows]):
            raise CxrError(no_row_fits(own[0].table, together.images[0].file.path))
        every_named += reaching
    tables = {}
    for source in sources:
        found = [join_through(each, direct) for each in inside[source]]
        tables[source] = Tables(
            _about(source, every_named) if files else [],
            [each for each in found if each.rows],
            [each.table for each in found if not each.rows],
        )
    return tables


def _tables_in(name: str, data: bytes, chosen: Mapping[str, str], matcher: Matcher, choices: Choices) -> list[Table]:
    tables = read_tables(name, data, chosen, matcher.is_file)
    return [with_finding_columns(table, "label" in chosen) for table in tables] if choices.multi_label else tables


def _about(source: Source, joined: Sequence[Joined]) -> list[Joined]:
    own = [each for each in joined if any(image in each.rows for image in source.images)]
    if not own:
        raise CxrError(
            f"No row of {listing(each.table.name for each in joined)} is about any image in {source.name}. "
            "Give one --labels table that covers every source, or one table for each source."
        )
    return own


def _require_columns(tables: Sequence[Table], choices: Choices) -> None:
    for role, column in choices.columns.items():
        if not tables:
            raise UsageError(f"--{role}-column {column}: the sources hold no table. Name one with --labels.")
        if not any(table.column(column) or (role == "label" and table.roles.one_hot) for table in tables):
            described = " ".join(f"{table.name} has no such column. {table.describe_columns()}" for table in tables[:3])
            raise UsageError(f"--{role}-column {column}: {described}")


def _locate(name: str, sources: Sequence[Source]) -> _Named:
    """On disk, or else inside a source."""
    path = Path(name)
    if path.is_file():
        return _Named(name, _read(name, path), _home_on_disk(path, sources))
    inside = [
        (file, source)
        for source in sources
        for file in source.others
        if f"/{source.name}/{file.path}".endswith(f"/{clean_name(name)}")
    ]
    if not inside:
        raise CxrError(f"--labels {name}: there is no such file, on disk or inside the sources.")
    fewest = min(file.path.count("/") for file, _ in inside)
    nearest = [(file, source) for file, source in inside if file.path.count("/") == fewest]
    if len({file.read() for file, _ in nearest}) > 1:
        paths = listing(f"{source.name}/{file.path}" for file, source in nearest)
        raise UsageError(f"--labels {name} may be any of {paths}. Name each with its folder.")
    file, source = nearest[0]
    return _Named(name, file.read(), source.folders_of(file.path))


def _read(name: str, path: Path) -> bytes:
    """Kaggle sends each large table in a zip of its own."""
    with ExitStack() as stack:
        files = Lister(stack).files(path) if archive_stem(path.name) else [file_on_disk(path)]
        if len(files) != 1:
            raise CxrError(f"--labels {name}: the archive must hold one table and nothing else. Unpack it first.")
        try:
            return files[0].read()
        except UnreadableImage as reason:
            raise CxrError(f"--labels {name}: {reason}.") from None


def _home_on_disk(path: Path, sources: Sequence[Source]) -> tuple[str, ...]:
    for source in sources:
        if path.resolve().is_relative_to(root := source.path.resolve()):
            return source.folders_of(clean_name(path.resolve().relative_to(root).as_posix()))
    return ()


def _inside(source: Source, matcher: Matcher, choices: Choices, used: set[bytes]) -> Iterator[Joined]:
    """Even where they give no labels they may give patients, which it would be a leak to ignore."""
    labels_are_settled = bool(choices.labels) or choices.labels_in_paths
    chosen = choices.columns | ({"label": ""} if labels_are_settled else {})
    for file in filter(_may_be_table, source.others):
        name, is_list = f"{source.name}/{file.path}", _is_list(file)
        try:
            if (data := file.read()) in used:
                continue
            tables = _tables_in(name, data, chosen, matcher, choices)
            # One with predictions is a model's output, such as cxrtool's own.
            sheets = [
                matcher.join(table, source.folders_of(file.path))
                for table in tables
                if "predicted" not in table.columns
            ]
        except NoTable:
            continue
        except CxrError as error:
            cause = f"{name}: {error}." if isinstance(error, UnreadableImage) else str(error)
            if labels_are_settled:
                warn(f"A table could not be used, so any patient ids in it are missing. {cause}")
            elif not is_list:
                raise type(error)(f"{cause} If the class folders hold the labels, add --folder-labels.") from None
            continue
        for joined in sheets:
            # A read-me file may mention an image or two.
            is_about_images = 2 * len(joined.unmatched) < len(joined.table.rows) or 2 * len(joined.rows) > len(
                source.images
            )
            if is_about_images or not is_list:
                yield joined


def _may_be_table(file: File) -> bool:
    # A competition's sample submission has made-up labels for its test images.
    if not grids.without_compression(file.name).endswith(grids.SUFFIXES) or "submission" in file.name.lower():
        return False
    if not file.name.lower().endswith(grids.LIST_SUFFIXES):
        return True
    try:
        return bool(_IMAGE_SUFFIX.search(file.read_start(min(file.size, 4096)).replace(b"\0", b"")))
    except OSError:
        return True


def _is_list(file: File) -> bool:
    return grids.without_compression(file.name).endswith(grids.LIST_SUFFIXES)
