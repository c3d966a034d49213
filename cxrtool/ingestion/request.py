"""Whether an ingest command has anything to do."""

from dataclasses import replace
from pathlib import Path

from cxrtool.ingestion.options import IngestOptions
from cxrtool.sources.files import stamp
from cxrtool.sources.naming import source_names
from cxrtool.store.dataset import Dataset
from cxrtool.store.keys import file_digest, stage_key
from cxrtool.store.workspace import Workspace


def default_name(options: IngestOptions) -> str:
    return "+".join(source_names(options.sources))


def request_key(options: IngestOptions) -> str:
    """Changes with any option, and with any write to a source or table."""
    tables = [file_digest(Path(name)) for name in options.choices.labels if Path(name).is_file()]
    sources = [(str(path.resolve()), stamp(path)) for path in options.sources]
    resolved = replace(options, sources=tuple(path.resolve() for path in options.sources))
    return stage_key("ingest", resolved, sources, source_names(options.sources), tables)


def unchanged(workspace: Workspace, name: str, request: str) -> Dataset | None:
    known = Dataset.names(workspace).get(name)
    if known is None or known.request != request:
        return None
    dataset = Dataset(workspace, name, known.key)
    return dataset if all(entry.exists() for entry in dataset.entries()) else None
