"""The content of a `.keras` file, read without Keras."""

import io
import json
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np

# By a layer's name, after those of the nested models that it lies in. A layer without weights is left out.
type Weights = dict[tuple[str, ...], list[np.ndarray]]
_VARIABLE = re.compile(r"(layers/[^/]+(?:/layers/[^/]+)*)/vars/(\d+)")


def read_keras_file(path: Path) -> tuple[Any, Weights]:
    """The model's configuration as Keras wrote it, and its weights."""
    with zipfile.ZipFile(path) as archive:
        configuration, content = json.loads(archive.read("config.json")), archive.read("model.weights.h5")
    with h5py.File(io.BytesIO(content)) as stored:
        names: list[bytes] = []
        by_layer: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        stored.id.links.visit(
            lambda name, link: names.append(name) if link.type == h5py.h5l.TYPE_HARD else None, info=True
        )
        for name in names:
            if found := _VARIABLE.fullmatch(name.decode()):
                by_layer[found[1]][int(found[2])] = _array(h5py.h5d.open(stored.id, name), content)
        weights = {_names(stored, layer): [own[at] for at in range(len(own))] for layer, own in by_layer.items()}
    return configuration, weights


def _names(stored: h5py.File, layer: str) -> tuple[str, ...]:
    """Keras names each group for its layer's class, as in layers/sequential/layers/dense_1."""
    steps = layer.split("/")
    return tuple(stored["/".join([*steps[:end], "vars"])].attrs["name"] for end in range(2, len(steps) + 1, 2))


def _array(dataset: h5py.h5d.DatasetID, content: bytes) -> np.ndarray:
    """In place, which is several times as fast. Nor can a stranger's file then point HDF5 at other files."""
    return np.ndarray(dataset.shape, dataset.dtype, content, dataset.get_offset() or len(content))
