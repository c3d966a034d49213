"""ResNet (He et al., 2016), with the stride on the 3x3 convolution."""

from collections.abc import Sequence
from typing import Any

from cxrtool.models.backbones.parts import Parts


def maps(x: Any, parts: Parts, depths: Sequence[int], bottleneck: bool) -> Any:
    x = parts.max_pool(parts.norm(parts.conv(x, "conv1", 64, 7, 2), "bn1", "relu"))
    for stage, (width, depth) in enumerate(zip((64, 128, 256, 512), depths), 1):
        for block in range(depth):
            name, strides = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            steps = (
                [(width, 1, 1), (width, 3, strides), (4 * width, 1, 1)]
                if bottleneck
                else [(width, 3, strides), (width, 3, 1)]
            )
            y = x
            for at, step in enumerate(steps, 1):
                y = parts.norm(
                    parts.conv(y, f"{name}.conv{at}", *step), f"{name}.bn{at}", "relu" if at < len(steps) else None
                )
            if x.shape[-1] != y.shape[-1]:
                x = parts.norm(parts.conv(x, f"{name}.downsample.0", y.shape[-1], 1, strides), f"{name}.downsample.1")
            x = parts.layer("ReLU", parts.layer("Add", [x, y]))
    return x
