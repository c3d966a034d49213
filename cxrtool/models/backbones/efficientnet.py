"""EfficientNet-B0 (Tan and Le, 2019)."""

from typing import Any

from cxrtool.models.backbones.parts import Parts

# Blocks, kernel, stride and width.
_STAGES = [(1, 3, 1, 16), (2, 3, 2, 24), (2, 5, 2, 40), (3, 3, 2, 80), (3, 5, 1, 112), (4, 5, 2, 192), (1, 3, 1, 320)]


def maps(x: Any, parts: Parts, middle: bool = False) -> Any:
    x = parts.norm(parts.conv(x, "conv_stem", 32, 3, 2), "bn1", "silu")
    for stage, (depth, kernel, strides, width) in enumerate(_STAGES):
        for block in range(depth):
            name, y = f"blocks.{stage}.{block}", x
            norms = (f"{name}.bn{at}" for at in (1, 2, 3))
            if stage > 0:
                y = parts.norm(parts.conv(y, f"{name}.conv_pw", 6 * x.shape[-1], 1), next(norms), "silu")
            if middle and stage == 5:
                return y
            y = parts.norm(parts.depthwise(y, f"{name}.conv_dw", kernel, 1 if block else strides), next(norms), "silu")
            gate = parts.layer("GlobalAveragePooling2D", y, keepdims=True)
            gate = parts.conv(gate, f"{name}.se.conv_reduce", x.shape[-1] // 4, 1, bias=True, activation="silu")
            gate = parts.conv(gate, f"{name}.se.conv_expand", y.shape[-1], 1, bias=True, activation="sigmoid")
            y = parts.conv(parts.layer("Multiply", [y, gate]), f"{name}.conv_pw{'l' if stage else ''}", width, 1)
            y = parts.norm(y, next(norms))
            x = parts.layer("Add", [x, y]) if block else y
    return parts.norm(parts.conv(x, "conv_head", 1280, 1), "bn2", "silu")
