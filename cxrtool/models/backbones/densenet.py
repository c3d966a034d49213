"""DenseNet-121 (Huang et al., 2017)."""

from typing import Any

from cxrtool.models.backbones.parts import Parts


def maps(x: Any, parts: Parts, middle: bool = False) -> Any:
    x = parts.max_pool(parts.norm(parts.conv(x, "features.conv0", 64, 7, 2), "features.norm0", "relu"))
    for block, depth in enumerate((6, 12, 24, 16), 1):
        if block > 1:
            name = f"features.transition{block - 1}"
            x = parts.norm(x, f"{name}.norm", "relu")
            if middle and block == 4:
                return x
            x = parts.layer("AveragePooling2D", parts.conv(x, f"{name}.conv", x.shape[-1] // 2, 1), pool_size=2)
        for layer in range(1, depth + 1):
            name = f"features.denseblock{block}.denselayer{layer}"
            y = parts.conv(parts.norm(x, f"{name}.norm1", "relu"), f"{name}.conv1", 128, 1)
            y = parts.conv(parts.norm(y, f"{name}.norm2", "relu"), f"{name}.conv2", 32, 3)
            x = parts.layer("Concatenate", [x, y])
    return parts.norm(x, "features.norm5", "relu")
