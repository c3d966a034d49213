"""Overlays that show where a model looked, how much of that lies in the lungs, and how much each mode counted."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cxrtool import parallel
from cxrtool.anatomy.kinds import Kind
from cxrtool.anatomy.lungs import SIDE, Lungs, find_lungs
from cxrtool.anatomy.recogniser import refusal
from cxrtool.inference.model import TrainedModel
from cxrtool.inference.predictor import Predictor
from cxrtool.ingestion.decoding import Facts
from cxrtool.networks import Trace
from cxrtool.own_files import OVERLAY_SUFFIX
from cxrtool.preprocessing.preprocessor import Prepared
from cxrtool.store.outputs import publish
from cxrtool.tabular import Sheet

_SIDE = 64
_TABLE = "explanations.csv"


@dataclass(frozen=True)
class Explanation:
    heat: np.ndarray  # The evidence for the call in 0..1, over the whole image.
    in_lungs: float | None  # The share of the heat inside the lungs, if the image is a frontal X-ray.
    lung_area: float | None  # The share of the image that they fill, which is what aimless heat would get.
    shares: dict[int, float]  # Of the evidence by mode, where modes have branches.


@dataclass(frozen=True)
class _Explained:
    file: str
    predicted: str
    overlay: str
    figures: dict[str, str | float | None]


class _Pass(NamedTuple):
    predictors: Sequence[Predictor]  # Those that share the networks.
    traces: list[Trace]
    outputs: np.ndarray


class Explainer:
    """Scores some images, and can then explain any of them without running the whole networks again."""

    def __init__(
        self, model: TrainedModel, images: Sequence[np.ndarray], prepared: Prepared, predictors: Sequence[Predictor]
    ) -> None:
        self.model, self.images, self._views = model, images, prepared.views
        self._passes = []
        with model.reading_files():
            for group in model.by_network(predictors):
                network_input = group[0].preprocessor.network_input(prepared)
                traces = [network.traced(network_input) for network in group[0].networks()]
                self._passes.append(_Pass(group, traces, np.hstack([trace.outputs for trace in traces])))
            scores = [each.probabilities(own.outputs) for own in self._passes for each in own.predictors]
        self.by_fold = np.stack(scores, 1)

    def explain(self, rows: np.ndarray, labels: np.ndarray) -> list[Explanation]:
        """For the images at `rows`. `labels` are indices among the classes that the networks were trained for."""
        heat, shares = self._maps(rows, labels)

        def explanation(at: int) -> Explanation:
            lungs: Lungs | None
            if self._views:
                view = self._views[rows[at]]
                whole, lungs = view.placed(heat[at]), view.lungs
            else:
                image = self.images[rows[at]]
                whole = cv2.resize(heat[at], (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).clip(0)
                lungs = None if refusal(image, [Kind.FRONTAL]) else find_lungs(image)
            return Explanation(
                whole / max(whole.max(), 1e-12),
                float(whole[lungs.mask].sum() / whole.sum()) if lungs and whole.any() else None,
                float(lungs.mask.mean()) if lungs else None,
                {mode: float(share[at]) for mode, share in shares.items()},
            )

        return list(parallel.thread_map(explanation, range(len(rows))))

    def _maps(self, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        by_shape: dict[tuple[int, ...], np.ndarray] = {}
        shares: dict[int, np.ndarray] = {}
        for predictors, traces, outputs in self._passes:
            slopes = sum(predictor.slopes(outputs[rows], labels) for predictor in predictors)
            own = np.split(slopes, np.cumsum([trace.outputs.shape[1] for trace in traces])[:-1], axis=1)
            for trace, mix in zip(traces, own):
                maps = trace.contributions(rows, mix)
                for each in maps:
                    by_shape[each.shape] = by_shape.get(each.shape, 0) + each * each[0].size
                if self.model.record.recipe.spec.branch_per_mode:
                    for mode, each in zip(predictors[0].preprocessor.modes, maps):
                        shares[mode] = shares.get(mode, 0) + np.abs(each).sum((1, 2))
        heat = np.sum([[cv2.resize(plane, (_SIDE, _SIDE)) for plane in each] for each in by_shape.values()], 0)
        if self.model.preprocessor.zones:  # A channel's peak credits a single patch, which leaves the map speckled.
            heat = np.stack([cv2.GaussianBlur(plane, (0, 0), _SIDE / 20) for plane in heat])
        total = np.maximum(sum(shares.values()), 1e-12)
        return heat.clip(0), {mode: shares[mode] / total for mode in sorted(shares)}


class OverlayWriter:
    """Draws into a scratch folder, so that the user's gets all of the files or none."""

    def __init__(self, model: TrainedModel, scratch: Path) -> None:
        self.model, self.scratch = model, scratch
        self._written: dict[str, _Explained] = {}

    def write(self, names: Sequence[str], facts: Sequence[Facts], explainer: Explainer) -> None:
        images, as_trained = explainer.images, explainer.by_fold.mean(1)
        target = self.model.target
        probabilities = self.model.recalibrated(as_trained)
        called = target.decide(probabilities)
        # Each class that was called gets an overlay. Where no finding was, the likeliest does.
        places, about = np.nonzero(
            target.has(called) | (probabilities.argmax(1)[:, None] == range(len(target.classes)))
        )
        classes = self.model.trained_classes(as_trained[places], about, target)
        found = explainer.explain(places, classes)

        def draw(at: int, each: Explanation) -> bytes:
            return overlay(images[at], each.heat, (facts[at].height, facts[at].width))

        drawn = parallel.thread_map(lambda pair: draw(*pair), zip(places, found))
        for at, column, each, picture in zip(places, about, found, drawn):
            name, finding = names[at], {"finding": target.classes[column]} if target.is_multi_label else {}
            stem = name.replace("/", "_").lstrip("._")[-60:]
            stem += "".join(f".{re.sub(r'\W+', '_', own)[:40]}" for own in finding.values())
            file = stem + OVERLAY_SUFFIX
            file = f"{stem}.{len(self._written)}{OVERLAY_SUFFIX}" if file.casefold() in self._written else file
            (self.scratch / file).write_bytes(picture)
            modes = {f"mode_{mode}": share for mode, share in each.shares.items()}
            figures = {**finding, **modes, "heat_in_lungs": each.in_lungs, "lung_area": each.lung_area}
            self._written[file.casefold()] = _Explained(name, target.name(called[at]), file, figures)

    def finish(self, out: Path, left_out: Container[str]) -> Sheet:
        kept = [each for each in self._written.values() if each.file not in left_out]
        header = ["file", "predicted", "overlay", *(kept[0].figures if kept else ())]
        sheet = Sheet(header, [[each.file, each.predicted, each.overlay, *each.figures.values()] for each in kept])
        if kept:
            sheet.to_csv(self.scratch / _TABLE)
            names = [_TABLE, *(each.overlay for each in kept)]
            publish({name: self.scratch / name for name in names}, out, "predict", remove_earlier=False)
        return sheet


def overlay(image: np.ndarray, heat: np.ndarray, shape: tuple[int, int], longest: int = 384) -> bytes:
    """A PNG of a map in 0..1 over an image, in the file's own proportions."""
    import imagecodecs

    size = tuple(max(1, round(longest * side / max(shape))) for side in shape[::-1])
    grey, heat = cv2.convertScaleAbs(cv2.resize(image, size), alpha=255), cv2.resize(heat, size)
    colour = cv2.cvtColor(
        cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=255), cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB
    )
    opacity = np.float32(0.55) * heat
    blended = cv2.blendLinear(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), colour, 1 - opacity, opacity)
    return bytes(
        imagecodecs.png_encode(blended, level=1, filter=imagecodecs.PNG.FILTER.UP)
    )  # In a third of OpenCV's time.
