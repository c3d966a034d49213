"""A file of weights, with timm's names."""

import re
from collections.abc import Mapping
from pathlib import Path

import ml_dtypes  # noqa: F401 (Teaches NumPy bfloat16, in which some weights are published.)
import numpy as np
import safetensors

from cxrtool.errors import CxrError

# A classifier on top, and what only pretraining needed.
_UNUSED = re.compile(r"(head|fc|classifier|pre_logits)\..*|.*\.num_batches_tracked|(.*\.)?mask_token")
_FROM_TRANSFORMERS = {
    r"^dinov2\.": "",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.": "",
    r"^layernorm\.": "norm.",
    r"^encoder\.layer\.": "blocks.",
    r"\.attention\.attention\.": ".attn.",
    r"\.attention\.q_proj\.": ".attn.query.",
    r"\.attention\.k_proj\.": ".attn.key.",
    r"\.attention\.v_proj\.": ".attn.value.",
    r"\.attention\.(output\.dense|o_proj)\.": ".attn.proj.",
    r"\.layer_scale(\d)\.lambda1": r".ls\1.gamma",
}


class Tensors:
    """Each is read when it is asked for."""

    def __init__(self, path: Path, backbone: str) -> None:
        self._stored, self._backbone = safetensors.safe_open(path, "numpy"), backbone
        self.names = set(self._stored.keys())

    def __call__(self, name: str, *shape: int) -> np.ndarray:
        """A length of -1 accepts any."""
        if name not in self.names:
            raise self.misfit(f"{name} is missing")
        found = self._stored.get_tensor(name)
        if len(shape) != found.ndim or any(want not in (-1, has) for want, has in zip(shape, found.shape)):
            raise self.misfit(f"{name} has the shape {found.shape}, not {shape}")
        return found.astype(np.float32, copy=False)

    def misfit(self, fault: str) -> CxrError:
        return CxrError(f"These are not weights of {self._backbone}: {fault}.")


def is_unused(name: str) -> bool:
    return bool(_UNUSED.fullmatch(name))


def read_backbone(path: Path) -> dict[str, np.ndarray]:
    """The tensors of a published file that a backbone has a use for."""
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            return _as_timm({name: stored.get_tensor(name) for name in stored.keys() if not is_unused(name)})  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise CxrError(f"{path} is not a safetensors file of float weights: {error}.") from None


def _as_timm(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """transformers has other names for DINOv2's weights, and keeps queries, keys and values apart."""
    renamed = {}
    for name, values in tensors.items():
        for pattern, replacement in _FROM_TRANSFORMERS.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = values
    for name in [name for name in renamed if ".attn.query." in name]:
        three = [name.replace("query", part) for part in ("query", "key", "value")]
        if all(each in renamed for each in three):
            renamed[name.replace("query", "qkv")] = np.concatenate([renamed.pop(each) for each in three])
    return renamed
