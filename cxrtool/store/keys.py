"""Keys: names for pieces of work, made from all that decides their result."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cxrtool.records import plain


@dataclass(frozen=True)
class Stage:
    version: int
    inputs: tuple[str, ...] = ()


# Raise a stage's version whenever its output changes. A dataset is known by its content, so all the others follow
# whatever ingest changes. Each decomposition and model has a version of its own, in its registry.
STAGES = {
    "ingest": Stage(4),
    "duplicates": Stage(1),
    "splits": Stage(1, ("duplicates",)),
    "kinds": Stage(1),  # The recogniser.
    "masks": Stage(1),  # How they are stored. The segmenter has a version of its own, which a run records.
    "components": Stage(1),  # Resizing, and scaling for a network.
    "features": Stage(1, ("components",)),  # The backbones, and the altered copies.
    "networks": Stage(1, ("splits", "components")),  # Training a network, and the SVMs on it.
    "heads": Stage(1, ("splits", "features")),  # Fitting a head on frozen features.
    "scores": Stage(2, ("duplicates", "features")),  # Evaluating on another dataset.
    "recalibrations": Stage(1, ("scores",)),
    "shortcuts": Stage(2, ("splits",)),
    "heatmaps": Stage(2, ("features",)),
    "audits": Stage(1, ("shortcuts",)),
    "reports": Stage(1, ("shortcuts", "heatmaps")),
}


def versions(stage: str) -> dict[str, int]:
    """A stage's version, and those of all the stages that it builds on."""
    found = {stage: STAGES[stage].version}
    for earlier in STAGES[stage].inputs:
        found |= versions(earlier)
    return found


def stage_key(stage: str, *parts: Any) -> str:
    """The key of a stage's work on the inputs and parameters in `parts`."""
    return key_of(versions(stage), *parts)


def key_of(*parts: Any) -> str:
    """A name for records, and for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with open(path, "rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def current_digest(path: Path) -> str:
    """The file is read again only if it has changed."""
    return _digest_of_version(path, *signature(path))


@lru_cache(65536)
def _digest_of_version(path: Path, *version: int) -> str:
    return file_digest(path)


def signature(path: Path) -> list[int]:
    """Changes with any write to the file."""
    found = path.stat()
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]
