"""What a model's own configuration files say of it, in the format of Hugging Face's `transformers`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from cxrtool.errors import CxrError
from cxrtool.models.registry import BackboneSpec
from cxrtool.records import Record

MODEL_FILE, PREPROCESSOR_FILE = "config.json", "preprocessor_config.json"


class Preprocessing(Record, frozen=True):
    """Images are stretched to the size that the model would crop them to, so that no edge is lost."""

    image_mean: float | list[float] = 0.0
    image_std: float | list[float] = 1.0
    do_normalize: bool = True
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_center_crop: bool = True
    crop_size: int | dict[str, int | None] | None = None
    size: int | dict[str, int | None] | None = None

    @property
    def side(self) -> int | None:
        size = (self.do_center_crop and self.crop_size) or self.size
        return size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size

    def statistics(self, channels: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each channel's mean and deviation, for images in 0..1."""
        white = 255 * (self.rescale_factor if self.do_rescale else 1)
        given = (self.image_mean, self.image_std) if self.do_normalize else (0.0, 1.0)
        mean, deviation = (_per_channel(own, channels) for own in given)
        if white <= 0 or min(deviation) <= 0:
            raise CxrError(f"{PREPROCESSOR_FILE} must have an image_std and a rescale_factor above 0.")
        return tuple(each / white for each in mean), tuple(each / white for each in deviation)


class _Dinov2(Record, frozen=True):
    """With the defaults of `transformers`, which may leave them out."""

    model_type: str = "unnamed"
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = 4
    patch_size: int | list[int] = 14
    image_size: int | list[int] = 224
    num_channels: int = 3
    layer_norm_eps: float = 1e-6
    hidden_act: str = "gelu"
    qkv_bias: bool = True
    use_swiglu_ffn: bool = False


def dinov2_spec(source: str, model_file: Path, preprocessor_file: Path) -> BackboneSpec:
    model = read_json(model_file, _Dinov2)
    wanted: dict[str, Any] = {"model_type": "dinov2", "hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False}
    for key, value in wanted.items():
        if getattr(model, key) != value:
            raise CxrError(
                f"backbone={source}: its {key} is {getattr(model, key)}, and cxrtool builds only {value}. "
                "Export the model to ONNX, and name that file as the backbone."
            )
    preprocessing, patch = read_json(preprocessor_file, Preprocessing), _first(model.patch_size)
    arguments = {
        "width": model.hidden_size,
        "hidden": int(model.hidden_size * model.mlp_ratio),
        "depth": model.num_hidden_layers,
        "head_width": model.hidden_size // model.num_attention_heads,
        "patch": patch,
        "epsilon": model.layer_norm_eps,
        "antialias": False,
    }
    mean, deviation = preprocessing.statistics(model.num_channels)
    size = (preprocessing.side or _first(model.image_size)) // patch * patch
    return BackboneSpec("DINOv2", "dinov2", "", arguments, patch, size, mean, deviation)


def read_json[Shape](path: Path, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=shape)
    except FileNotFoundError:
        raise CxrError(f"{path} is missing. cxrtool needs it to build the model and to prepare its images.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CxrError(f"{path} is not a model's configuration: {error}.") from None


def _per_channel(values: float | Sequence[float], channels: int) -> Sequence[float]:
    values = values if isinstance(values, Sequence) else [values]
    if len(values) not in (1, channels):
        raise CxrError(
            f"{PREPROCESSOR_FILE} has statistics for {len(values)} channels, but the model takes {channels}."
        )
    return list(values) * (channels // len(values))


def _first(size: int | Sequence[int]) -> int:
    return size if isinstance(size, int) else size[0]
