"""Random weights under timm's names, so that pretrained models are tested without a download."""

import numpy as np
import safetensors.numpy

from cxrtool.models.frozen import names_in
from cxrtool.models.registry import BACKBONES


def invent(spec, seed=0):
    random, tensors = np.random.default_rng(seed), {}

    def tensor(key, *shape):
        shape = [26 if length == -1 else length for length in shape]
        if len(shape) > 1:
            values = random.standard_normal(shape, np.float32) * np.sqrt(2 / np.prod(shape[1:]))
        else:
            values = np.full(shape, 0 if key.endswith(("bias", "mean")) else 0.8 if key.endswith("weight") else 1)
        return tensors.setdefault(key, values.astype(np.float32))

    names_in(spec, tensor)
    return tensors


def generate(name, path):
    safetensors.numpy.save_file(invent(BACKBONES[name]), path)
    return path
