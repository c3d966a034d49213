"""An exported model: one zip with the weights, classes and preprocessing, and no image, file name or patient id."""

import zipfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cxrtool.errors import DISK_FULL, CxrError, Damaged
from cxrtool.inference.parts import ModelRecord, Parts
from cxrtool.records import parse, to_json
from cxrtool.sources.files import ARCHIVE_ERRORS
from cxrtool.store.disk import replacing
from cxrtool.store.outputs import require_replaceable
from cxrtool.store.workspace import Formatted, check_format

_RECORD = "model.json"
_MOST_BYTES = 16 * 2**30
# zipfile raises these on a changed byte in a name, a flag, a method or an offset.
_DAMAGE = (*ARCHIVE_ERRORS, KeyError, ValueError, RuntimeError, OSError)
_NOT_AN_EXPORT = (*_DAMAGE, CxrError)


def write(path: Path, parts: Parts) -> None:
    require_replaceable(path, "export", _is_export)
    with replacing(path) as handle, zipfile.ZipFile(handle, "w") as archive:
        archive.writestr(_RECORD, to_json(parts.record, indent=1))
        for name in parts.record.file_names:
            archive.write(parts.files[name](), name)


def read(path: Path) -> Parts:
    folder = TemporaryDirectory(prefix="cxrtool-")  # Lives as long as the functions that refer to it.
    with path.open("rb") as handle:
        try:
            with zipfile.ZipFile(handle) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                    raise CxrError(f"{path} expands over the limit of {_MOST_BYTES >> 30} GiB.")
                record = _checked_record(archive, path)
                archive.extractall(folder.name, record.file_names)
        except _DAMAGE as error:
            if getattr(error, "errno", None) in DISK_FULL:
                raise
            raise damaged(path, error) from None
    return Parts(record, {name: partial(_inside, folder, name) for name in record.file_names})


def damaged(path: object, cause: object) -> Damaged:
    return Damaged(
        f"{path} is not an exported model, or is damaged: {str(cause)[:300]}. Copy it again, or export to a new file."
    )


def _inside(folder: TemporaryDirectory[str], name: str) -> Path:
    return Path(folder.name, name)


def _checked_record(archive: zipfile.ZipFile, path: Path) -> ModelRecord:
    text = archive.read(_RECORD)
    check_format(parse(text, Formatted).format, path)
    record = parse(text, ModelRecord)
    if missing := sorted(set(record.file_names) - set(archive.namelist())):
        raise ValueError(f"{missing[0]} is missing")
    return record


def _is_export(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) == {_RECORD, *_checked_record(archive, path).file_names}
    except _NOT_AN_EXPORT:
        return False
