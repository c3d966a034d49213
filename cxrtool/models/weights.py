"""Pretrained weights, copied into the workspace so that cluster jobs and exports need no network."""

from collections.abc import Mapping
from pathlib import Path

from cxrtool.errors import CxrError
from cxrtool.records import Record
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of
from cxrtool.store.workspace import Workspace

_FILE = "weights.safetensors"
_CLASSIFIERS = ("head.", "fc.", "classifier.", "pre_logits.")


class Backbone(Record, frozen=True):
    name: str
    weights: str  # A name on Hugging Face, or the hash of the user's file.

    def entry(self, workspace: Workspace) -> Entry:
        return Entry(workspace, "backbones", key_of(self))

    def file(self, workspace: Workspace) -> Path:
        return self.entry(workspace).file(_FILE)

    def obtain(self, workspace: Workspace, files: Mapping[str, Path]) -> None:
        """`files` are the user's, by their hashes."""

        def write(folder: Path) -> None:
            _copy_without_classifier(files.get(self.weights) or _download(self.weights, self.name), folder / _FILE)

        self.entry(workspace).build(write)


def _copy_without_classifier(path: Path, copy: Path) -> None:
    import safetensors.numpy

    try:
        with safetensors.safe_open(path, "numpy") as stored:
            tensors = {name: stored.get_tensor(name) for name in stored.keys() if not name.startswith(_CLASSIFIERS)}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise CxrError(f"{path} is not a safetensors file of float weights: {error}.") from None
    copy.write_bytes(safetensors.numpy.save(tensors))


def _download(repository: str, name: str) -> Path:
    import huggingface_hub

    huggingface_hub.logging.set_verbosity_error()
    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # Its HTTP client's errors share no base class with its own.
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise CxrError(
            f"The weights of {name} could not be downloaded from {repository} on Hugging Face: {cause}. "
            "Get that model's model.safetensors another way, and name it with --set weights=FILE."
        ) from None
