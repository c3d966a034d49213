"""A few images beside their components."""

from pathlib import Path

import numpy as np

from cxrtool.decompositions.ewt import pseudo_polar_spectrum
from cxrtool.errors import UsageError
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.reporting import pictures
from cxrtool.store.dataset import Dataset
from cxrtool.store.disk import replacing
from cxrtool.store.outputs import require_replaceable

_SPECTRUM_IMAGES = 96


def draw(dataset: Dataset, preprocessor: Preprocessor, path: Path) -> None:
    format = path.suffix.lower()[1:] or "png"
    if format not in ("png", "pdf", "svg", "jpg"):
        raise UsageError(f"--preview {path}: the name must end in .png, .jpg, .pdf or .svg.")
    if any(path.resolve().is_relative_to(origin) for origin in dataset.origins):
        raise UsageError(f"--preview {path}: the picture would lie among the dataset's images. Name a place outside.")
    require_replaceable(path, "decompose", lambda earlier: pictures.PREVIEW_MARK.encode() in earlier.read_bytes())
    method = preprocessor.method
    # The first shard deals the classes in turn, so its first images show each.
    sample = preprocessor.resized(dataset.images(slice(_SPECTRUM_IMAGES)))
    images = sample[: int(np.clip(len(dataset.classes), 3, 6))]
    with preprocessor.decomposing() as decompose:
        components = decompose(images)
    titles = [f"{method.name.rpartition(':')[2]} {mode + 1}" for mode in range(components.shape[-1])]
    if method.spec.residue:
        titles[-1] = f"residue ({len(titles)})"
        titles.append("without residue")
        components = np.concatenate([components, components[..., :-1].sum(-1, keepdims=True)], -1)
    spectrum = (*pseudo_polar_spectrum(sample), method.parameters["boundaries"]) if method.name == "ewt" else None
    with replacing(path) as handle:
        handle.write(pictures.preview(images, components, dataset.samples["label"], titles, spectrum, format))
