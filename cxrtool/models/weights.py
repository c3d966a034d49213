"""Pretrained weights, copied into the workspace so that cluster jobs and exports need no network."""

from collections.abc import Mapping
from pathlib import Path

from cxrtool.errors import CxrError
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of
from cxrtool.store.workspace import Workspace

FILE = "weights.safetensors"
_CLASSIFIERS = ("head.", "fc.", "classifier.", "pre_logits.")


def entry(workspace: Workspace, backbone: Mapping[str, str]) -> Entry:
    return workspace.entry("backbones", key_of(backbone))


def obtain(workspace: Workspace, backbone: Mapping[str, str], files: Mapping[str, Path]) -> None:
    def write(folder: Path) -> None:
        import safetensors.numpy

        path = files.get(backbone["weights"]) or _download(backbone["weights"], backbone["name"])
        try:
            with safetensors.safe_open(path, "numpy") as stored:
                tensors = {name: stored.get_tensor(name) for name in stored.keys() if not name.startswith(_CLASSIFIERS)}  # noqa: SIM118
        except (safetensors.SafetensorError, TypeError) as error:
            raise CxrError(f"{path} is not a safetensors file of float weights: {error}.") from None
        (folder / FILE).write_bytes(safetensors.numpy.save(tensors))

    entry(workspace, backbone).build(write)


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
