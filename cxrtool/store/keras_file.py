"""The content of a `.keras` file, read without Keras."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np


class LayerWeights(NamedTuple):
    own: list[np.ndarray]
    layers: dict[str, LayerWeights]  # By their names, if it is a model.


def read_keras_file(path: Path) -> tuple[Any, LayerWeights]:
    """The model's configuration as Keras wrote it, and its weights."""
    with zipfile.ZipFile(path) as archive:
        configuration, weights = json.loads(archive.read("config.json")), archive.read("model.weights.h5")
    with h5py.File(io.BytesIO(weights)) as stored:
        return configuration, _weights(stored)


def _weights(group: h5py.Group) -> LayerWeights:
    variables = _member(group, "vars")
    own = [_member(variables, str(at))[()] for at in range(len(variables))]
    listed = _member(group, "layers") if "layers" in group else {}
    layers = (_member(listed, name) for name in listed)
    return LayerWeights(own, {_member(layer, "vars").attrs["name"]: _weights(layer) for layer in layers})


def _member(group: h5py.Group, name: str) -> Any:
    """An export may come from anyone, and HDF5 can point at other files."""
    if isinstance(group.get(name, getlink=True), h5py.HardLink):
        member = group[name]
        if not (isinstance(member, h5py.Dataset) and (member.external or member.is_virtual)):
            return member
    raise ValueError(f"its weights lack {name}")
