"""Getting a backbone's weights into a workspace, checked against its architecture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cxrtool.errors import CxrError
from cxrtool.messages import warn_once
from cxrtool.models import hub
from cxrtool.models.weights import Backbone, Origin
from cxrtool.store.disk import write_json
from cxrtool.store.keys import current_digest
from cxrtool.store.workspace import Workspace

_ORIGIN_FILE = "origin.json"


class Obtained(NamedTuple):
    backbone: Backbone  # Known by the hash of its weights, so that no cache outlives a change in them.
    origin: Origin


def obtain(backbone: Backbone, file: Path | None, workspace: Workspace, earlier: Sequence[Origin]) -> Obtained:
    """`file` has the weights, unless they are on Hugging Face. `earlier` are those of the workspace's runs."""
    if file:
        origin = Origin(str(file.parent if file.name == hub.WEIGHTS_FILE else file), backbone.weights)
    elif backbone.entry(workspace).exists():
        return _kept_by_name(backbone, workspace)
    else:
        try:
            file, origin = downloaded(backbone.weights)
        except hub.NotDownloaded as error:
            return _kept_by_hash(backbone, workspace, earlier, error)
    _warn_if_changed(origin, earlier)
    backbone = replace(backbone, weights=origin.sha256)
    keep(backbone, file, origin, workspace)
    return Obtained(backbone, origin)


def downloaded(model: str) -> tuple[Path, Origin]:
    file = hub.download(model, hub.WEIGHTS_FILE)
    return file, Origin(model, current_digest(file), file.parent.name)


def as_last_obtained(backbone: Backbone, earlier: Sequence[Origin]) -> Backbone:
    """What `obtain` gives unless the weights have changed. It needs no network."""
    hashes = [each.sha256 for each in earlier if each.source == backbone.weights and each.revision]
    return replace(backbone, weights=hashes[-1]) if hashes else backbone


def keep(backbone: Backbone, file: Path, origin: Origin, workspace: Workspace) -> None:
    def write(folder: Path) -> None:
        _copy(backbone, file, folder / f"weights{backbone.suffix}")
        write_json(folder / _ORIGIN_FILE, origin)

    entry = backbone.entry(workspace)
    entry.build(write)
    if _ORIGIN_FILE not in entry.files():  # Format 1 did not check them.
        _require_fit(backbone, backbone.file(workspace))


def _kept_by_name(backbone: Backbone, workspace: Workspace) -> Obtained:
    """Format 1 did not record a revision, so its copy is all that is known."""
    file = backbone.file(workspace)
    _require_fit(backbone, file)
    return Obtained(backbone, Origin(backbone.weights, current_digest(file)))


def _kept_by_hash(backbone: Backbone, workspace: Workspace, earlier: Sequence[Origin], error: CxrError) -> Obtained:
    kept = as_last_obtained(backbone, earlier)
    if kept.is_on_hub or not kept.entry(workspace).exists():
        raise CxrError(f"{error} Get that file another way, and name it with --set weights=FILE.")
    return Obtained(
        kept, next(each for each in earlier if (each.source, each.sha256) == (backbone.weights, kept.weights))
    )


def _warn_if_changed(origin: Origin, earlier: Sequence[Origin]) -> None:
    same_source = [each for each in earlier if each.source == origin.source]
    if same_source and all(each.sha256 != origin.sha256 for each in same_source):
        before = same_source[-1]
        way_back = f" To train on those again, name {before.source}@{before.revision}." if before.revision else ""
        warn_once(f"The weights have changed: they are now {origin}. Earlier runs keep {before}.{way_back}")


def _copy(backbone: Backbone, file: Path, copy: Path) -> None:
    if backbone.spec.is_onnx:
        from cxrtool.models.onnx_encoders import self_contained

        copy.write_bytes(self_contained(file).SerializeToString())
    else:
        import safetensors.numpy

        from cxrtool.models.backbones.tensors import read_backbone

        copy.write_bytes(safetensors.numpy.save(read_backbone(file)))
        _require_fit(backbone, copy)


def _require_fit(backbone: Backbone, file: Path) -> None:
    from cxrtool.models.frozen import require_fit

    require_fit(backbone.spec, file)
