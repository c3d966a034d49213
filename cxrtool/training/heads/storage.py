from pathlib import Path

import numpy as np

from cxrtool.training.heads.deep_svm import SvmHead
from cxrtool.training.heads.head import Head, Standardiser
from cxrtool.training.heads.logistic import LogisticHead
from cxrtool.training.heads.spots import SpotHead


def save_head(head: Head, path: Path) -> None:
    np.savez(path, allow_pickle=False, **head.arrays())


def load_head(path: Path) -> Head:
    with np.load(path) as stored:
        arrays = dict(stored)
    if "detectors" in arrays:
        return SpotHead.from_arrays(arrays)
    kind = LogisticHead if "weights" in arrays else SvmHead
    return kind.from_arrays(Standardiser(arrays["mean"], arrays["scale"]), arrays)
