"""Overlays that show where a model looked, and how much each mode counted."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cxrtool import parallel
from cxrtool.backends.gradcam import GradCam
from cxrtool.backends.network import Graph
from cxrtool.inference.model import TrainedModel
from cxrtool.inference.predictor import Predictor
from cxrtool.ingestion.decoding import Facts
from cxrtool.own_files import OVERLAY_SUFFIX
from cxrtool.store.outputs import publish
from cxrtool.tabular import Sheet

_SIDE = 64
_TABLE = "explanations.csv"


@dataclass(frozen=True)
class _Explained:
    file: str
    predicted: str
    overlay: str
    shares: dict[int, float]  # By mode.


class Explainer:
    def __init__(self, model: TrainedModel) -> None:
        self.model = model
        self._cams: dict[Graph, GradCam] = {}

    def maps(
        self, components: np.ndarray, labels: np.ndarray, predictors: Sequence[Predictor]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The evidence for each image's label in 0..1, and each mode's share of it where modes have branches."""
        heat = np.zeros((len(components), _SIDE, _SIDE), np.float32)
        shares: dict[int, np.ndarray] = {}
        for group in self.model.by_network(predictors):
            preprocessor, networks = group[0].preprocessor, group[0].networks()
            images = preprocessor.network_input(components)
            outputs = [network(images) for network in networks]
            slopes = sum(predictor.slopes(np.hstack(outputs), labels) for predictor in group)
            own = np.split(slopes, np.cumsum([output.shape[1] for output in outputs])[:-1], axis=1)
            for network, mix in zip(networks, own):
                if network.graph not in self._cams:
                    self._cams[network.graph] = GradCam(network.graph)
                maps = self._cams[network.graph](network, images, mix)
                for each in maps:
                    heat += np.stack([cv2.resize(plane, (_SIDE, _SIDE)) for plane in each]) * each[0].size
                if self.model.record.recipe.spec.branch_per_mode:
                    for mode, each in zip(preprocessor.modes, maps):
                        shares[mode] = shares.get(mode, 0) + np.abs(each).sum((1, 2))
        total = np.maximum(sum(shares.values()), 1e-12)
        heat = heat.clip(0)
        heat /= np.maximum(heat.max((1, 2), keepdims=True), 1e-12)
        return heat, {mode: shares[mode] / total for mode in sorted(shares)}


class OverlayWriter:
    """Draws into a scratch folder, so that the user's gets all of the files or none."""

    def __init__(self, model: TrainedModel, predictors: Sequence[Predictor], scratch: Path) -> None:
        self.model, self.predictors, self.scratch = model, predictors, scratch
        self._explainer = Explainer(model)
        self._written: dict[str, _Explained] = {}

    def write(
        self,
        names: Sequence[str],
        images: Sequence[np.ndarray],
        facts: Sequence[Facts],
        components: np.ndarray,
        labels: np.ndarray,
    ) -> None:
        heat, shares = self._explainer.maps(components, labels, self.predictors)
        drawn = parallel.thread_map(
            lambda at: overlay(images[at], heat[at], (facts[at].height, facts[at].width)), range(len(names))
        )
        for at, (name, picture) in enumerate(zip(names, drawn)):
            stem = name.replace("/", "_").lstrip("._")[-60:]
            file = stem + OVERLAY_SUFFIX
            file = f"{stem}.{len(self._written)}{OVERLAY_SUFFIX}" if file.casefold() in self._written else file
            (self.scratch / file).write_bytes(picture)
            own = {mode: float(share[at]) for mode, share in shares.items()}
            self._written[file.casefold()] = _Explained(name, self.model.target.name(labels[at]), file, own)

    def finish(self, out: Path, left_out: Container[str]) -> Sheet:
        kept = [each for each in self._written.values() if each.file not in left_out]
        header = ["file", "predicted", "overlay", *(f"mode_{mode}" for each in kept[:1] for mode in each.shares)]
        sheet = Sheet(header, [[each.file, each.predicted, each.overlay, *each.shares.values()] for each in kept])
        if kept:
            sheet.to_csv(self.scratch / _TABLE)
            names = [_TABLE, *(each.overlay for each in kept)]
            publish({name: self.scratch / name for name in names}, out, "predict", remove_earlier=False)
        return sheet


def overlay(image: np.ndarray, heat: np.ndarray, shape: tuple[int, int], longest: int = 384) -> bytes:
    """A PNG of a map in 0..1 over an image, in the file's own proportions."""
    size = tuple(max(1, round(longest * side / max(shape))) for side in shape[::-1])
    grey, heat = cv2.resize(image, size)[..., None], cv2.resize(heat, size, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colour = cv2.applyColorMap(np.rint(255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)
    opacity = 0.55 * heat[..., None]
    return bytes(cv2.imencode(".png", np.rint(255 * grey * (1 - opacity) + colour * opacity).astype(np.uint8))[1])
