"""From what the user wrote for `backbone` and `weights` to a backbone."""

from pathlib import Path
from typing import NamedTuple

from cxrtool.errors import CxrError, UsageError
from cxrtool.models import hub
from cxrtool.models.configurations import MODEL_FILE, PREPROCESSOR_FILE, dinov2_spec
from cxrtool.models.registry import BACKBONES, CUTS
from cxrtool.models.weights import Backbone
from cxrtool.store.keys import current_digest


class Found(NamedTuple):
    backbone: Backbone
    file: Path | None  # Its weights, unless they are on Hugging Face.


def find_backbone(given: str, weights: str, size: int | None) -> Found:
    """`size` is the user's, if they gave one."""
    letters = "".join(filter(str.isalnum, given.lower()))
    if "/" not in given and (name := next((name for name in BACKBONES if name.replace("_", "") == letters), "")):
        return _with_weights(Backbone(name, BACKBONES[name].hub), weights)
    source, _, cut = given.rpartition(":") if given.rpartition(":")[2] in CUTS else (given, "", "")
    path = Path(source).expanduser().absolute()
    if path.suffix.lower() == ".onnx" and path.is_file():
        if cut or weights:
            raise UsageError(f"backbone={given}: an ONNX file is used whole, with its own weights.")
        from cxrtool.models.onnx_encoders import describe

        spec, digest = describe(path, size)
        return Found(Backbone("onnx", digest, spec), path)
    if source and path.is_dir():
        files = [path / name for name in (MODEL_FILE, PREPROCESSOR_FILE)]
        weights = weights or str(path / hub.WEIGHTS_FILE)
    elif hub.is_model_name(source):
        files = _download_configuration(source)
    else:
        raise UsageError(
            f"backbone={given}: there is no such backbone, folder or ONNX file. Choose one of {', '.join(BACKBONES)}, "
            "or name a DINOv2 model on Hugging Face as owner/model."
        )
    spec = dinov2_spec(source, *files)
    return _with_weights(Backbone("dinov2", source, spec.cut(cut) if cut else spec), weights)


def _with_weights(backbone: Backbone, weights: str) -> Found:
    path = Path(weights).expanduser().absolute()
    if weights and path.is_file():
        return Found(Backbone(backbone.name, current_digest(path), backbone.own_spec), path)
    if weights and not hub.is_model_name(weights):
        raise UsageError(f"weights={weights}: there is no such file. Name a safetensors file, or a hub's owner/model.")
    return Found(Backbone(backbone.name, weights or backbone.weights, backbone.own_spec), None)


def _download_configuration(model: str) -> list[Path]:
    try:
        configuration = hub.download(model, MODEL_FILE)
        if "model_type" not in configuration.read_text("utf-8"):
            raise UsageError(
                f"backbone={model} is not in the format of transformers. For weights in timm's format, name the "
                f"architecture too, as in --set backbone=resnet50 --set weights={model}."
            )
        return [configuration, hub.download(model, PREPROCESSOR_FILE)]
    except hub.NotDownloaded as error:
        raise CxrError(f"backbone={model} is not a folder here, and {error}") from None
