"""DINOv2's vision transformer (Oquab et al., 2023). Its patch tokens are the feature map."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from cxrtool.models.backbones.parts import Parts

_ATTENTION_GAIN = 8.0  # It then varies as much in all as the perceptron's layer, which is wider and livelier.
_MIDDLE = 7 / 12  # Of the blocks.


def maps(
    x: Any,
    parts: Parts,
    width: int,
    hidden: int = 0,
    depth: int = 12,
    head_width: int = 64,
    patch: int = 14,
    epsilon: float = 1e-6,
    antialias: bool = True,
    middle: bool = False,
    inner: bool = False,
    chosen: Any = None,
) -> Any:
    """With `inner`, the map is what the last block computes on its way, and not its output.

    With `chosen`, which is a `formulas.selection`, it looks at those patches alone.
    """
    side = x.shape[1] // patch
    x = parts.conv(x, "patch_embed.proj", width, patch, patch, bias=True)
    x = parts.layer("Reshape", x, target_shape=(side * side, width))
    positions = parts.tensor("pos_embed", 1, -1, width)
    token = parts.tensor("cls_token", 1, 1, width) + positions[:, :1]
    x = parts.layer("cxrtool>LearnedTokens", x, [token, _resized(positions[0, 1:], side, antialias)], name="tokens")
    x = x if chosen is None else parts.formula("picked", x, chosen, back=False)
    *earlier, last = (
        _Block(parts, f"blocks.{at}", hidden or 4 * width, head_width, epsilon)
        for at in range(round(_MIDDLE * depth) if middle else depth)
    )
    for block in earlier:
        x = block.output(x)
    x = last.inside(x) if inner else last.output(x)
    x = x if middle else parts.layer_norm(x, "norm", epsilon)
    x = x if chosen is None else parts.formula("picked", x, chosen, back=True)
    return parts.layer("Reshape", parts.layer("Cropping1D", x, cropping=(1, 0)), target_shape=(side, side, x.shape[-1]))


@dataclass(frozen=True)
class _Block:
    parts: Parts
    name: str
    hidden: int
    head_width: int
    epsilon: float

    def output(self, x: Any) -> Any:
        parts, name, width = self.parts, self.name, x.shape[-1]
        x = parts.layer("Add", [x, parts.dense(self._attend(x), f"{name}.attn.proj", width, gain=f"{name}.ls1.gamma")])
        return parts.layer("Add", [x, parts.dense(self._widen(x), f"{name}.mlp.fc2", width, gain=f"{name}.ls2.gamma")])

    def inside(self, x: Any) -> Any:
        """The perceptron's hidden layer, beside the attention's output."""
        parts, width = self.parts, x.shape[-1]
        attended = parts.dense(self._attend(x), f"{self.name}.attn.proj", width)
        gains = parts.tensor(f"{self.name}.ls1.gamma", width).tolist()
        x = parts.layer("Add", [x, parts.layer("Rescaling", attended, scale=gains)])
        return parts.layer("Concatenate", [self._widen(x), parts.layer("Rescaling", attended, scale=_ATTENTION_GAIN)])

    def _attend(self, x: Any) -> Any:
        x = self.parts.layer_norm(x, f"{self.name}.norm1", self.epsilon)
        joined = self.parts.dense(x, f"{self.name}.attn.qkv", 3 * x.shape[-1])
        return self.parts.layer("cxrtool>Attention", joined, head_width=self.head_width)

    def _widen(self, x: Any) -> Any:
        x = self.parts.layer_norm(x, f"{self.name}.norm2", self.epsilon)
        return self.parts.dense(x, f"{self.name}.mlp.fc1", self.hidden, "gelu")


def _resized(positions: np.ndarray, side: int, antialias: bool) -> np.ndarray:
    """timm's bicubic filter is the antialiased one of Pillow, and that of transformers is OpenCV's."""
    learned = math.isqrt(len(positions))
    identity = np.eye(learned, dtype=np.float32)
    if antialias:
        from PIL import Image

        weights = np.asarray(Image.fromarray(identity).resize((learned, side), Image.Resampling.BICUBIC))
    else:
        weights = cv2.resize(identity, (learned, side), interpolation=cv2.INTER_CUBIC)
    rows = (weights @ positions.reshape(learned, -1)).reshape(side, learned, -1)
    return (weights @ rows).reshape(1, side * side, -1)
