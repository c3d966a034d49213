"""An exported model: one zip with the weights, classes and preprocessing, and no image, file name or patient id."""

import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cxrtool.errors import DISK_FULL, CxrError, Damaged
from cxrtool.sources.files import ARCHIVE_ERRORS
from cxrtool.store.disk import replacing
from cxrtool.store.names import RECIPE, has_shape
from cxrtool.store.outputs import require_replaceable
from cxrtool.store.workspace import check_format

_RECORD = "model.json"
_MOST_BYTES = 16 * 2**30
_SHAPE = {
    "name": str,
    "classes": [str],
    "recipe": RECIPE,
    "size": int,
    "window": list | None,
    "folds": [{"modes": [int], "normalisation": dict | None}],
}
# zipfile raises these on a changed byte in a name, a flag, a method or an offset.
_DAMAGE = (*ARCHIVE_ERRORS, KeyError, ValueError, RuntimeError, OSError)
_NOT_AN_EXPORT = (*_DAMAGE, CxrError)


def write(path: Path, record: Mapping[str, Any], files: Mapping[str, Callable[[], Path]]) -> None:
    require_replaceable(path, "export", _is_export)
    with replacing(path) as handle, zipfile.ZipFile(handle, "w") as archive:
        archive.writestr(_RECORD, json.dumps(record, indent=1))
        for name, locate in files.items():
            archive.write(locate(), name)


def unpack(path: Path, folder: Path) -> tuple[dict[str, Any], dict[str, Path]]:
    """The record, and where each of the other files now is."""
    with path.open("rb") as handle:
        try:
            with zipfile.ZipFile(handle) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                    raise CxrError(f"{path} expands over the limit of {_MOST_BYTES >> 30} GiB.")
                record = _checked_record(archive, path)
                return record, {
                    name: Path(archive.extract(name, folder)) for name in archive.namelist() if name != _RECORD
                }
        except _DAMAGE as error:
            if getattr(error, "errno", None) in DISK_FULL:
                raise
            raise damaged(path, error) from None


def damaged(path: object, cause: object) -> Damaged:
    return Damaged(
        f"{path} is not an exported model, or is damaged: {str(cause)[:300]}. Copy it again, or export to a new file."
    )


def _checked_record(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    record: dict[str, Any] = json.loads(archive.read(_RECORD))
    if has_shape(record, {"format": int}):
        check_format(record["format"], path)
    if not has_shape(record, {"format": int, **_SHAPE}) or not record["folds"] or len(record["classes"]) < 2:
        raise ValueError(f"its {_RECORD} is incomplete")
    recipe, names = record["recipe"], set(archive.namelist())
    if "epochs" in recipe["settings"]:
        parts = {"network.keras", *(["head.npz"] if "svm_layers" in recipe["settings"] else [])}
        needed = set()
    else:
        parts, needed = {"head.npz"}, {f"backbone{at}.safetensors" for at in range(len(recipe["backbones"]))}
    needed |= {f"fold{at + 1}/{part}" for at in range(len(record["folds"])) for part in parts}
    if missing := sorted(needed - names):
        raise ValueError(f"{missing[0]} is missing")
    return record


def _is_export(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            _checked_record(archive, path)
            return all(name == _RECORD or name.startswith(("fold", "backbone")) for name in archive.namelist())
    except _NOT_AN_EXPORT:
        return False
