"""Random weights under timm's names, so that pretrained models are tested without a download."""

from unittest import mock

import numpy as np
import safetensors.numpy

from cxrtool.backends import loading


def generate(name, path, size):
    loading.backend()
    from cxrtool.models import pretrained
    from cxrtool.models.backbones.parts import Parts

    random, tensors = np.random.default_rng(0), {}

    def invent(self, key, *shape):
        shape = [26 if length == -1 else length for length in shape]
        if len(shape) > 1:
            values = random.standard_normal(shape, np.float32) * np.sqrt(2 / np.prod(shape[1:]))
        else:
            values = np.full(shape, 0 if key.endswith(("bias", "mean")) else 0.8 if key.endswith("weight") else 1)
        return tensors.setdefault(key, values.astype(np.float32))

    with mock.patch.object(Parts, "tensor", invent), mock.patch.object(safetensors.numpy, "load_file"):
        pretrained.extractor(name, path, size, 1)
    safetensors.numpy.save_file(tensors, path)
    return path
