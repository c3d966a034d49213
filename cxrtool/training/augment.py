"""Random changes to a batch: drawn in NumPy, so that they follow the seed, and applied inside the compiled step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from cxrtool.training.schedule import Schedule


def draw(schedule: Schedule, count: int, size: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Only the changes that are switched on."""
    changes = {}
    if schedule.contrast:
        changes["gain"] = 1 + schedule.contrast * random.uniform(-1, 1, (count, 1, 1, 1))
    if schedule.shift or schedule.zoom or schedule.rotate or schedule.flip:
        angle = np.radians(schedule.rotate) * random.uniform(-1, 1, count)
        scale = 1 + schedule.zoom * random.uniform(-1, 1, (count, 2, 1))
        if schedule.flip:
            scale[:, 0, 0] *= random.choice([-1, 1], count)
        linear = scale * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]).T
        middle = (size - 1) / 2
        offset = middle * (1 - linear.sum(2)) + size * schedule.shift * random.uniform(-1, 1, (count, 2))
        changes["transform"] = np.pad(np.dstack([linear, offset]).reshape(count, 6), ((0, 0), (0, 2)))
    return {name: values.astype(np.float32) for name, values in changes.items()}


def apply(images: Any, changes: Mapping[str, Any]) -> Any:
    if "transform" in changes:
        # Interpolating would dull the fine modes in training, and not in testing.
        moved = ops.image.affine_transform(images, changes["transform"], "nearest", "nearest")
        images = ops.reshape(moved, images.shape)
    return images * changes["gain"] if "gain" in changes else images
