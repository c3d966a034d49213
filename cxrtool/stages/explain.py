"""Overlays that show where a model looked, and how much each mode counted."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cxrtool import parallel
from cxrtool.own_files import OVERLAY_SUFFIX
from cxrtool.report.pictures import overlay
from cxrtool.report.text import to_csv
from cxrtool.stages.decoding import Facts
from cxrtool.stages.model import Model
from cxrtool.store.outputs import publish
from cxrtool.training import heads
from cxrtool.training.gradcam import GradCam

_SIDE = 64
_TABLE = "explanations.csv"


class Explainer:
    """Draws into a scratch folder, so that the user's gets all of the files or none."""

    def __init__(self, model: Model, folds: Sequence[int], scratch: Path) -> None:
        self.model, self.folds, self.scratch = model, folds, scratch
        self._cams: dict[Any, GradCam] = {}
        self._written: dict[str, dict[str, Any]] = {}

    def maps(self, components: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The evidence for each image's class in 0..1, and each mode's share of it where modes have branches."""
        model = self.model
        heat = np.zeros((len(components), _SIDE, _SIDE), np.float32)
        shares: dict[int, np.ndarray] = {}
        for folds in [self.folds] if model.frozen else [[fold] for fold in self.folds]:
            networks, prepared = model.networks(folds[0]), model.prepared(components, folds[0])
            outputs = [network(prepared) for network in networks]
            slopes = sum(self._slopes(np.hstack(outputs), classes, fold) for fold in folds)
            own = np.split(slopes, np.cumsum([output.shape[1] for output in outputs])[:-1], axis=1)
            for network, weights in zip(networks, own):
                if network not in self._cams:
                    self._cams[network] = GradCam(network)
                maps = self._cams[network](prepared, weights)
                for each in maps:
                    heat += np.stack([cv2.resize(plane, (_SIDE, _SIDE)) for plane in each]) * each[0].size
                if model.record["recipe"]["model"] == "multiscale":
                    for mode, each in zip(model.record["folds"][folds[0] - 1]["modes"], maps):
                        shares[mode] = shares.get(mode, 0) + np.abs(each).sum((1, 2))
        total = np.maximum(sum(shares.values()), 1e-12)
        heat = heat.clip(0)
        return heat / np.maximum(heat.max((1, 2), keepdims=True), 1e-12), {
            mode: shares[mode] / total for mode in sorted(shares)
        }

    def write(
        self,
        names: Sequence[str],
        images: Sequence[np.ndarray],
        facts: Sequence[Facts],
        components: np.ndarray,
        classes: np.ndarray,
    ) -> None:
        heat, shares = self.maps(components, classes)
        drawn = parallel.thread_map(
            lambda at: overlay(images[at], heat[at], (facts[at].height, facts[at].width)), range(len(names))
        )
        for at, (name, picture) in enumerate(zip(names, drawn)):
            stem = name.replace("/", "_").lstrip("._")[-60:]
            file = stem + OVERLAY_SUFFIX
            file = f"{stem}.{len(self._written)}{OVERLAY_SUFFIX}" if file.casefold() in self._written else file
            (self.scratch / file).write_bytes(picture)
            modes = {f"mode_{mode}": float(share[at]) for mode, share in shares.items()}
            self._written[file.casefold()] = {
                "file": name,
                "predicted": self.model.classes[classes[at]],
                "overlay": file,
                **modes,
            }

    def finish(self, out: Path, left_out: Container[str]) -> list[dict[str, Any]]:
        rows = [row for row in self._written.values() if row["file"] not in left_out]
        if rows:
            (self.scratch / _TABLE).write_text(to_csv(list(rows[0]), (list(row.values()) for row in rows)), "utf-8")
            names = [_TABLE, *(row["overlay"] for row in rows)]
            publish({name: self.scratch / name for name in names}, out, "predict", remove_earlier=False)
        return rows

    def _slopes(self, outputs: np.ndarray, classes: np.ndarray, fold: int) -> np.ndarray:
        """How a class's lead over the others changes with each output."""
        lead = np.eye(len(self.model.classes))[classes] - 1 / len(self.model.classes)
        head = self.model.head(fold)
        return heads.slopes(head, outputs, lead) if head else lead
