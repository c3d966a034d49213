"""DINOv2's vision transformer (Oquab et al., 2023). Its patch tokens are the feature map."""

import math
from typing import Any

import numpy as np
from keras import layers
from PIL import Image

from cxrtool.models.backbones.parts import Parts, loaded
from cxrtool.models.layers import Attention, LearnedTokens


def maps(x: Any, parts: Parts, width: int, middle: bool = False) -> Any:
    side = x.shape[1] // 14
    x = layers.Reshape((side * side, width))(parts.conv(x, "patch_embed.proj", width, 14, 14, bias=True))
    positions = parts.tensor("pos_embed", 1, -1, width)
    token = parts.tensor("cls_token", 1, 1, width) + positions[:, :1]
    x = loaded(LearnedTokens(name="tokens"), x, [token, _resized(positions[0, 1:], side)])
    for block in range(7 if middle else 12):
        name = f"blocks.{block}"
        y = Attention()(parts.dense(parts.layer_norm(x, f"{name}.norm1"), f"{name}.attn.qkv", 3 * width))
        x = layers.Add()([x, parts.dense(y, f"{name}.attn.proj", width, gain=f"{name}.ls1.gamma")])
        y = parts.dense(parts.layer_norm(x, f"{name}.norm2"), f"{name}.mlp.fc1", 4 * width, "gelu")
        x = layers.Add()([x, parts.dense(y, f"{name}.mlp.fc2", width, gain=f"{name}.ls2.gamma")])
    x = x if middle else parts.layer_norm(x, "norm")
    return layers.Reshape((side, side, width))(layers.Cropping1D((1, 0))(x))


def _resized(positions: np.ndarray, side: int) -> np.ndarray:
    """Pillow's bicubic filter is the antialiased one that timm uses."""
    planes = positions.T.reshape(-1, math.isqrt(len(positions)), math.isqrt(len(positions)))
    resized = [np.asarray(Image.fromarray(plane).resize((side, side), Image.Resampling.BICUBIC)) for plane in planes]
    return np.stack(resized, -1).reshape(1, side * side, -1)
