"""VGG (Simonyan and Zisserman, 2015)."""

from collections.abc import Sequence
from typing import Any

from cxrtool.models.backbones.parts import Parts


def maps(x: Any, parts: Parts, depths: Sequence[int]) -> Any:
    index = 0
    for block, (width, depth) in enumerate(zip((64, 128, 256, 512, 512), depths), 1):
        for _ in range(depth):
            x = parts.conv(x, f"features.{index}", width, 3, bias=True, activation="relu")
            index += 2
        x = parts.layer("MaxPooling2D", x, name=f"pool{block}")
        index += 1
    return x
