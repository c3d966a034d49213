"""Files of a model on Hugging Face."""

from functools import cache
from pathlib import Path

from cxrtool.errors import CxrError

WEIGHTS_FILE = "model.safetensors"


class NotDownloaded(CxrError):
    pass


def is_model_name(text: str) -> bool:
    """As in owner/model or owner/model@revision."""
    name = text.partition("@")[0]
    is_path = name.startswith(("/", ".", "~")) or name.endswith((".safetensors", ".onnx"))
    return name.count("/") == 1 and not is_path


@cache
def download(model: str, file: str) -> Path:
    """The file's folder is named for its revision. Without a network, an earlier download serves."""
    import huggingface_hub

    huggingface_hub.logging.set_verbosity_error()
    name, _, revision = model.partition("@")
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision or None))
    except Exception as error:  # Its HTTP client's errors share no base class with its own.
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise NotDownloaded(f"{file} could not be downloaded from {model} on Hugging Face: {cause}.") from None
