"""The lungs of a frontal chest X-ray, and whether they look like lungs."""

from typing import NamedTuple

import cv2
import numpy as np

from cxrtool.anatomy.shipped import ShippedNetwork

NETWORK = ShippedNetwork("segmenter.onnx", 160)
VERSION = 1  # Raise it whenever a mask, or the picture of a region, changes.
SIDE = 256  # Of every mask, whatever its image's size.
THRESHOLD = -0.5  # Of the logit: a little generous, as losing lung is the worse mistake.
LEAST_PART = 0.1  # Of the largest piece. A smaller one is a speck.
_LEAST_AREA, _MOST_AREA = 0.08, 0.85
_LEAST_BALANCE = 0.35
_MOST_UNSURE = 0.3


class Lungs(NamedTuple):
    mask: np.ndarray  # Booleans `(SIDE, SIDE)`. It includes the lung behind the heart.
    unsure: float  # How much of the picture the network could not decide on, as a share of the lungs' area.

    @property
    def doubt(self) -> str:
        """Why the mask is implausible, or nothing."""
        area = self.mask.mean()
        if not area:
            return "no lungs were found"
        if not _LEAST_AREA <= area <= _MOST_AREA:
            return f"the lungs would fill {area:.0%} of the picture"
        pieces = _pieces(self.mask)[1]
        _, _, width, height = cv2.boundingRect(self.mask.view(np.uint8))
        if len(pieces) == 1 and width < 0.75 * height:
            return "only one lung was found"
        if len(pieces) > 1 and pieces[1].area < _LEAST_BALANCE * pieces[0].area:
            return "one lung would be far smaller than the other"
        if len(pieces) > 1 and abs(pieces[0].column - pieces[1].column) < width / 4:
            return "the lungs would not lie side by side"
        return "the lungs' outline is uncertain" if self.unsure > _MOST_UNSURE else ""

    def resized(self, height: int, width: int) -> np.ndarray:
        smooth = cv2.INTER_AREA if max(height, width) < SIDE else cv2.INTER_LINEAR
        return cv2.resize(self.mask * np.uint8(255), (width, height), interpolation=smooth) > 127


class _Piece(NamedTuple):
    area: int
    column: float
    label: int


def find_lungs(image: np.ndarray) -> Lungs:
    logits = cv2.resize(NETWORK.logits(image)[0], (SIDE, SIDE))
    labels, pieces = _pieces(logits > THRESHOLD)
    mask = np.zeros((SIDE, SIDE), np.uint8)
    for piece in pieces[:2]:
        if piece.area >= LEAST_PART * pieces[0].area:
            outline, _ = cv2.findContours(
                (labels == piece.label).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
            )
            cv2.drawContours(mask, outline, -1, 1, cv2.FILLED)  # An opacity leaves no hole.
    undecided = np.count_nonzero(np.abs(logits) < 2)  # Probabilities from 12% to 88%.
    return Lungs(mask.view(bool), undecided / max(1, int(mask.sum())))


def _pieces(mask: np.ndarray) -> tuple[np.ndarray, list[_Piece]]:
    """Each pixel's label, and the connected pieces, the largest first."""
    number, labels, statistics, centres = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    pieces = (_Piece(statistics[label, cv2.CC_STAT_AREA], centres[label, 0], label) for label in range(1, number))
    return labels, sorted(pieces, reverse=True)
